# shellcheck shell=sh
# Says which pod this is, between the marks $1, and once it is told to go on, runs the script $2.
printf '%s<%s>%s' "$1" "${DIFFERENTLY_POD_UID-}" "$1"
read -r _ || exit

home_is_on_a_volume() {
  devices=$(stat -c %d / "${HOME:-/}" 2>/dev/null)
  for device in $devices; do set -- "$@" "$device"; done
  [ "${2:-$1}" != "$1" ]
}

if [ -n "${DIFFERENTLY_WORKDIR-}" ]; then
  [ -d /differently/home ] || mkdir -p /differently/home
  [ -d "$DIFFERENTLY_WORKDIR" ] || mkdir -p "$DIFFERENTLY_WORKDIR"
  cd "$DIFFERENTLY_WORKDIR" || exit
  if [ -n "${DIFFERENTLY_HOME-}" ] && ! home_is_on_a_volume; then
    export HOME="$DIFFERENTLY_HOME"
  elif [ "${HOME:-/}" = / ] || [ ! -d "$HOME" ] || [ ! -w "$HOME" ]; then
    export HOME=/differently/home
  fi
fi
# This shell must stay: once no process holds stdout, containerd silently drops the rest of stdin.
trap : INT QUIT
sh -c "$2"
exit
