# shellcheck shell=sh disable=SC2154
# Takes a tar of $work_bytes for the working directory, one of $home_bytes for $HOME, and then a
# line that says that both were whole. It answers each with any complaint and $mark.

# The sender listens only when it has sent all, so all is taken even after a failure.
extract() {
  tar -xpf - -C "$1"
  status=$?
  cat >/dev/null
  return $status
}

receive() {
  if [ "$2" != 0 ] && ! said=$({ head -c "$2" | extract "$1"; } 2>&1); then
    printf '%s\n' "$said" | tail -n 3
    printf %s "$mark"
    exit
  fi
  printf %s "$mark"
}

trap '[ -e /differently/filled ] || : >/differently/cut' EXIT
trap exit HUP PIPE TERM
: >/differently/filling
receive "$PWD" "$work_bytes"
receive "$HOME" "$home_bytes"
read -r _ && : >/differently/filled && printf %s "$mark"
