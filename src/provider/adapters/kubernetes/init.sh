# shellcheck shell=sh
# A pod's first process, which runs again at each restart. $1 is "copy" if its files are yet to
# come. Kubernetes would expand a doubled dollar, or one before a bracket, so there are none.
mkdir -p /differently/work /differently/home || exit
if ! command -v sleep >/dev/null; then
  echo 'the image has no sleep'
  exit 127
fi
chmod 1777 /tmp 2>/dev/null

# Whether a volume is mounted at the path $1, or with a second argument below it.
has_volume() {
  while read -r _ point _; do
    while :; do
      case $point in
      *'\040'*) point="${point%%\\040*} ${point#*\\040}" ;;
      *) break ;;
      esac
    done
    case $#:$point in 1:"$1" | 2:"$1"/*) return 0 ;; esac
  done </proc/self/mounts
  return 1
}

is_on_volume() {
  case $1 in
  /?*) has_volume "$1" || is_on_volume "${1%/*}" ;;
  *) return 1 ;;
  esac
}

# Copies what is in the folder $1 to $2. What is on a volume gets a link, so no snapshot holds it.
copy_home() {
  for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    [ -e "$entry" ] || [ -h "$entry" ] || continue
    if is_on_volume "$entry"; then
      ln -s "$entry" "$2/"
    elif has_volume "$entry" below; then
      mkdir -p "$2/${entry##*/}" && copy_home "$entry" "$2/${entry##*/}"
    else
      cp -a "$entry" "$2/"
    fi
  done
}

if [ ! -e /differently/filled ]; then
  if [ "$1" = copy ]; then
    [ ! -e /differently/started ] || : >/differently/cut
    : >/differently/started
  elif [ -n "${DIFFERENTLY_HOME-}" ] && cd -P "${HOME:-/}" 2>/dev/null; then
    [ "$PWD" = / ] || [ "$PWD" = "$DIFFERENTLY_HOME" ] || copy_home "$PWD" "$DIFFERENTLY_HOME"
  fi
fi

waited=
while [ "$1" = copy ] && [ ! -e /differently/filled ]; do
  [ -e /differently/filling ] || waited=x$waited
  if [ -e /differently/cut ] || [ ${#waited} -gt 300 ]; then
    echo 'the copy of its files was interrupted'
    exit 1
  fi
  sleep 1
done
[ -e /differently/filled ] || : >/differently/filled

# Waiting reaps every orphan. With no trap, no signal from inside the pod ends process 1.
while :; do
  sleep 2147483647 &
  wait $!
done
