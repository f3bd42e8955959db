# shellcheck shell=sh disable=SC2154
# Sends a tar of the working directory, and then one of $HOME. Each comes as pieces of at most
# 8 MiB, an empty piece, and a complaint that is empty if all went well, each ended by $mark.

archive() {
  cd "$1" || return
  if [ "$PWD" = / ]; then
    echo 'its working directory is /' >&2
    return 1
  fi
  # Volumes below it, such as secrets, are not the sandbox's own.
  set -- '--exclude=./.differently~v1.*'
  while read -r _ point _; do
    case $point in "$PWD"/*) set -- "$@" "--exclude=.${point#"$PWD"}" ;; esac
  done </proc/self/mounts
  case $(tar --version 2>&1) in
  *GNU*)
    # Without "." itself, which the copy's user may not own. Status 1 is a file that changed.
    find . -mindepth 1 -maxdepth 1 -print0 |
      tar -cf - --format=posix --sparse --numeric-owner "$@" --null -T - || [ $? = 1 ]
    ;;
  *) tar -cf - "$@" . ;;
  esac
}

in_pieces() {
  while count=$(LC_ALL=C dd bs=65536 count=128 2>&1 >&3); do
    printf %s "$mark" >&3
    case $count in 0+0*) return ;; esac
  done
  printf %s "$mark" >&3
  echo "$count" >&2
  echo "$mark" >&2
}

send() {
  said=$({ { [ -z "$1" ] || archive "$1" || echo "$mark" >&2; } | in_pieces; } 2>&1)
  case $said in
  *"$mark"*) printf '%s\n' "${said%%"$mark"*}" | tail -n 3 ;;
  esac
  printf %s "$mark"
}

exec 3>&1
send "$PWD"
if [ "${HOME:-/}" != / ] && [ -w "$HOME" ]; then send "$HOME"; else send ''; fi
