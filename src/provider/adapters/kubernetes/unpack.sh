# shellcheck shell=sh
# Takes the four parts that pack.sh sent, and then a line that says that all were whole. Its
# arguments are a mark and their sizes. It answers each with any error message and the mark.

mark=$1
shift
modes=/differently/modes

# Runs a command on the paths that have the type and the mode in the pattern $1.
on_paths() {
  pattern=$1
  shift
  LC_ALL=C sed -n "s/^$pattern //p" $modes | tr '\n' '\0' | xargs -0 -r "$@"
}

# Except as root, BusyBox's tar applies the umask, drops set-ID bits, and cannot fill a read-only
# folder. So folders are made first, and get their modes last.
make_folders() {
  cat >$modes && on_paths 'd[^ ]* [0-7]*' mkdir -p && on_paths 'd[^ ]* [0-7]*' chmod u+w
}

extract() {
  (umask 0 && tar -xpf -) || return
  cut -d ' ' -f 2 $modes | sort -u | while read -r mode; do
    on_paths "[^ ]* $mode" chmod "$mode" || exit
  done
}

# The sender reads only after it has sent everything, so read all input even after a failure.
take_all() {
  cd "$2" && $1
  status=$?
  cat >/dev/null
  return $status
}

receive() {
  if [ "$3" != 0 ] && ! said=$({ head -c "$3" | take_all "$@"; } 2>&1); then
    printf 'In %s: %s\n' "$2" "$said" | tail -n 3
    printf %s "$mark"
    exit
  fi
  printf %s "$mark"
}

trap '[ -e /differently/filled ] || : >/differently/cut' EXIT
trap exit HUP PIPE TERM
: >/differently/filling
for folder in "$PWD" "$HOME"; do
  : >$modes
  receive make_folders "$folder" "$1"
  receive extract "$folder" "$2"
  shift 2
done
read -r _ && : >/differently/filled && printf %s "$mark"
