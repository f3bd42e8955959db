# shellcheck shell=sh disable=SC2154
# Sends a tar of the working directory, and then one of $HOME. Each comes as pieces of at most
# 8 MiB, an empty piece, and a complaint that is empty if all went well, each ended by $mark.

newline='
'

# Adds what is in the folder $1 to $members, as words for eval. Volumes, such as secrets, are not the
# sandbox's own, and some builds of BusyBox's tar have no option to leave them out.
add_members() {
  ls "$1" >/dev/null || return
  for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    [ -e "$entry" ] || [ -h "$entry" ] || continue
    case $entry in ./.differently~v1.*) continue ;; esac
    case $newline$volumes$newline in
    *"$newline$PWD${entry#.}$newline"*) ;;
    *"$newline$PWD${entry#.}/"*) add_members "$entry" || return ;;
    *)
      total=$((total + 1))
      eval "member$total=\$entry"
      members="$members \"\$member$total\""
      ;;
    esac
  done
}

# It leaves out "." itself, which the copy's user may not own. An empty folder gives no bytes.
archive() {
  cd -P "$1" || return
  if [ "$PWD" = / ]; then
    echo 'its working directory is /' >&2
    return 1
  fi
  volumes=$(sed 's/^[^ ]* //; s/ .*//; s/\\040/ /g' /proc/self/mounts) || return
  members='' total=0
  add_members . || return
  eval "set -- $members"
  [ $# -gt 0 ] || return 0
  case $(tar --version 2>&1) in
  *GNU*)
    # Status 1 is a file that changed.
    printf '%s\0' "$@" | tar -cf - --format=posix --sparse --numeric-owner --null -T - || [ $? = 1 ]
    ;;
  *) tar -cf - "$@" ;;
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
