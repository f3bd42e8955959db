# shellcheck shell=sh
# Sends a list of modes and a tar for the working directory, and then for $HOME. Each comes as
# pieces of at most 8 MiB, an empty piece, and an error text that is empty if all went well, each
# ended by the mark, which is its argument.

mark=$1
newline='
'

# Adds what is in the folder $1 to $members, as words for eval. Volumes, such as secrets, are not
# the sandbox's own, and some builds of BusyBox's tar have no option to leave them out.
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

# Runs $1 in the folder $2, on what is in it. Not on ".", which the copy's user may not own.
on_members() {
  [ -n "$2" ] || return 0
  cd -P "$2" || return
  if [ "$PWD" = / ]; then
    echo 'its working directory is /' >&2
    return 1
  fi
  volumes=$(sed 's/^[^ ]* //; s/ .*//; s/\\040/ /g' /proc/self/mounts) || return
  members='' total=0
  add_members . || return
  [ "$total" = 0 ] || eval "$1 $members"
}

# What tar may get wrong; see unpack.sh. tar reports the files that cannot be read.
list_modes() {
  printf '%s\0' "$@" | xargs -0 sh -c "find \"\$@\" ! -path '*$newline*' \
    '(' -type d -o -perm -4000 -o -perm -2000 ')' -exec stat -c '%A %a %n' {} +" sh || :
}

archive() {
  case $(tar --version 2>&1) in
  *GNU*)
    # Status 1 is a file that changed.
    printf '%s\0' "$@" | tar -cf - --format=posix --sparse --numeric-owner --null -T - || [ $? = 1 ]
    ;;
  *) tar -cf - "$@" ;;
  esac
}

# Before 0.6, uutils' dd drops the rest of a partial write and exits 0, unless it has fullblock.
in_pieces() {
  fullblock=iflag=fullblock
  dd if=/dev/null $fullblock 2>/dev/null || fullblock=
  while count=$(LC_ALL=C dd bs=65536 count=128 $fullblock 2>&1 >&3); do
    printf %s "$mark" >&3
    case $count in
    0+0*) return ;;
    *"$newline${count%% *} records out"*) ;;
    *) count='dd wrote less than it read' && break ;;
    esac
  done
  printf %s "$mark" >&3
  echo "$count" >&2
  echo "$mark" >&2
}

send() {
  said=$({ { on_members "$@" || echo "$mark" >&2; } | in_pieces; } 2>&1)
  case $said in
  *"$mark"*) printf '%s\n' "${said%%"$mark"*}" | tail -n 3 ;;
  esac
  printf %s "$mark"
}

exec 3>&1
if [ "${HOME:-/}" = / ] || [ ! -w "$HOME" ]; then HOME=; fi
for folder in "$PWD" "$HOME"; do
  send list_modes "$folder"
  send archive "$folder"
done
