# shellcheck shell=bash
# Sourced by the other scripts. It changes to the top of the source tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
top=$PWD
cores=$(nproc)

say() {
  printf '\n== %s\n' "$*"
}

durations=()
stage_title=

# stage TITLE: begins a stage, and tells how long the one before it took.
stage() {
  end_stage
  stage_title=$1 stage_began=$SECONDS
  say "$1"
}

end_stage() {
  [[ -n $stage_title ]] || return 0
  durations+=("$(minutes $((SECONDS - stage_began)))  $stage_title")
  echo "${durations[-1]}"
  stage_title=
}

minutes() {
  printf '%2d min %02d s' $(($1 / 60)) $(($1 % 60))
}

list_durations() {
  end_stage
  say Durations
  printf '%s\n' "${durations[@]}" "$(minutes "$SECONDS")  in all"
}

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Whether a package is there, or a program of its name that came from somewhere else.
is_installed() {
  case $1 in
    nodejs) command -v node >/dev/null && return ;;
    npm) command -v npm >/dev/null && return ;;
    emacs-nox) command -v emacs >/dev/null && return ;;
  esac
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

# install_packages LIST...: installs what is missing of these files in scripts/packages/.
install_packages() {
  local list package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu: scripts/packages/ names what you need to install."
    return
  fi
  for list; do
    while read -r package; do
      is_installed "$package" || missing+=("$package")
    done <"scripts/packages/$list"
  done
  ((${#missing[@]})) || return 0

  say "Installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq || echo "Going on with the package lists that are here."
  # Ubuntu 22.04 has no package of this name: its clang brings the runtime.
  if ! apt-cache show libclang-rt-dev >/dev/null 2>&1; then
    read -ra missing <<<"${missing[*]/libclang-rt-dev/}"
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
    die "could not install ${missing[*]}"
}

# download_packages DIRECTORY PACKAGE...
download_packages() {
  (cd "$1" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${@:2}")
}

# unpack_packages LIST: unpacks the packages of this file in scripts/packages/ into build-servers/.
# Installing them would start their services.
unpack_packages() {
  local list=scripts/packages/$1 stamp=build-servers/$1.list downloads=build-servers/downloads
  local packages package
  command -v apt-get >/dev/null || return 0
  cmp -s "$list" "$stamp" && return
  mapfile -t packages <"$list"
  say "Unpacking ${packages[*]}"
  rm -rf "$downloads" && mkdir -p "$downloads" || return
  if ! download_packages "$downloads" "${packages[@]}"; then
    echo "The package lists may be old or missing; as root, apt-get update renews them." >&2
    ((EUID == 0)) && apt-get update -qq && download_packages "$downloads" "${packages[@]}" || return
  fi
  for package in "$downloads"/*.deb; do
    dpkg-deb -x "$package" build-servers || return
  done
  rm -r "$downloads" && cp "$list" "$stamp"
}

# unpack_conda NAME VERSION ARGUMENT...: has micromamba put packages of conda-forge into
# build-servers/NAME/.
unpack_conda() {
  local name=$1 version=$2 prefix=$top/build-servers/$1
  shift 2
  [[ $(cat "$prefix.version" 2>/dev/null) == "$version" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "$name comes from conda-forge: put micromamba on PATH, then run this again." >&2
    return 1
  fi
  say "Unpacking $name $version"
  rm -rf "$prefix"
  MAMBA_ROOT_PREFIX=$prefix.cache micromamba create -y -q -p "$prefix" -c conda-forge "$@" || return
  rm -rf "$prefix.cache" && echo "$version" >"$prefix.version"
}

# Debian has no Kubernetes server.
unpack_kubernetes() {
  local version=1.34.3
  unpack_conda kubernetes $version "kubernetes-server=$version" "kubernetes-client=$version"
}

# unpack_libfuse VERSION. Its dependencies stay out, or they would replace the compiler's libraries.
unpack_libfuse() {
  unpack_conda libfuse "$1" --no-deps "libfuse3=$1"
}

# Docker, Podman, gVisor and OpenSSH, as tests/support/servers/ needs them.
unpack_engines() {
  install_packages engine-tools
  unpack_packages engines
}

# configure_in DIRECTORY [ARGUMENT...]: configures it, unless that is done with these arguments.
configure_in() {
  local directory=$1
  shift
  [[ -f configure && -f Makefile.in ]] || autoreconf -i || return
  mkdir -p "$directory"
  [[ -f $directory/Makefile && $(cat "$directory/arguments" 2>/dev/null) == "$*" ]] && return
  [[ ! -f $directory/Makefile ]] || make -s -C "$directory" clean >/dev/null
  (cd "$directory" && "$top/configure" -q "$@" && echo "$*" >arguments)
}

# build_in DIRECTORY [ARGUMENT...]
build_in() {
  configure_in "$@" && make -s -j"$cores" -C "$1"
}
