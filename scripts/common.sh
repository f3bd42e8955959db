# shellcheck shell=bash
# Sourced by the other scripts. It changes to the top of the source tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
top=$PWD
cores=$(nproc)

say() {
  printf '\n== %s\n' "$*"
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

# Unpacks the packages of scripts/packages/servers into build-servers/. Installing them would start
# their services.
unpack_servers() {
  local packages package
  command -v apt-get >/dev/null || return 0
  cmp -s scripts/packages/servers build-servers/list && return
  mapfile -t packages <scripts/packages/servers
  say "Unpacking ${packages[*]}"
  rm -rf build-servers && mkdir build-servers || return
  (cd build-servers && apt-get download -qq "${packages[@]}") || return
  for package in build-servers/*.deb; do
    dpkg-deb -x "$package" build-servers || return
  done
  cp scripts/packages/servers build-servers/list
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
