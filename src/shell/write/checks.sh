# shellcheck shell=sh
# Compares what a change assumed about the path $p with what is there now. Times are nanoseconds,
# and change.h says what the assumptions mean.

# subject PATH [MODE DATA_SIZE [NEW_SIZE [whole]]] names the file that checks and steps work on. The
# last word says that the blob holds just this file.
subject() { p=$1 mode=$2 data_size=$3 new_size=$4 whole_blob=$5; }

fail() {
  printf '%s\n' "$1" >&2
  return 1
}

conflict() { fail 'changed by someone else'; }

note() {
  theirs=1
  printf '%s %s\0' "$1" "$seq" >&3
}

# identify 'SEQ...' PATH... reports inodes. A file from an image can get a new one at its first change.
identify() {
  numbers=$1
  shift
  printf 'I %s=%s\0' "$numbers" "$(stat -c %i "$@" 2>/dev/null)" >&3
}

identify_found() { [ -z "$found" ] || identify "$seq" "$p"; }

exists() { [ -e "$1" ] || [ -L "$1" ]; }

absent() {
  for name; do ! exists "$name" || fail "$name: File exists" || return; done
}

are_dirs() {
  for name; do [ -d "$name" ] || return; done
}

are_links() {
  for name; do [ -L "$name" ] || return; done
}

are_writable() {
  for name; do [ -w "$name" ] || return; done
}

# Opening anything else could hang, or write through a link.
is_file() { [ -f "$p" ] && [ ! -L "$p" ]; }

# measure_room FILE sets $free_bytes. A file system that states no size is taken to have room.
measure_room() {
  facts=$(stat -f -c '%b %a %S' "$1")
  for fact in $facts; do set -- "$@" "$fact"; done
  free_bytes=
  [ "${2:-0}" = 0 ] || free_bytes=$(($3 * $4))
}

fits() { [ "${free_bytes:-$1}" -ge "$1" ] || fail 'No space left on device'; }

# is_nearly_full BYTES: another writer could use up the room while we write that much.
is_nearly_full() { [ -n "$free_bytes" ] && [ "$free_bytes" -lt $((4 * $1 + 256 * 1048576)) ]; }

# has_room BYTES FILE
has_room() { [ "$1" -le 0 ] || { measure_room "$2" && fits "$1"; }; }

has_ample_room() { measure_room "$2" && ! is_nearly_full "$1"; }

# to_nanoseconds SECONDS TIME_OF_DAY, as stat prints them.
to_nanoseconds() { nanoseconds=$((($1 - 1) * 1000000000 + 1${2#*.})); }

# Only GNU's stat knows when a file was born, and only on some file systems.
read_facts() { facts=$(stat -c '%i %s %b %Y %y %Z %z %X %x %W %w' "$@"); }

# In a series, $dfs_known is what stat has just said of $p.
dfs_known=
look() {
  { [ "$1" = "${dfs_known:+$p}" ] && facts=$dfs_known; } || read_facts "$1" || return
  set --
  for fact in $facts; do set -- "$@" "$fact"; done
  ino=$1 size=$2 blocks=$3 born=
  to_nanoseconds "$4" "$6" && mtime=$nanoseconds
  to_nanoseconds "$8" "${10}" && ctime=$nanoseconds
  to_nanoseconds "${12}" "${14}" && atime=$nanoseconds
  case ${16} in [1-9]*) to_nanoseconds "${16}" "${18}" && born=$nanoseconds ;; esac
}

folder_ctime() { look "$1/" && echo "$ctime"; }

# No name in the folder has changed since that time. $folder_before is from before the batch's own
# steps changed some.
folder_predates() {
  [ "${folder_before:-$1}" -lt "$1" ] || [ "$(folder_ctime "${p%/*}")" -lt "$1" ]
}

# have_inodes LINES PATH...
have_inodes() { [ "$(shift && stat -c %i "$@" 2>&1)" = "$1" ] || conflict; }

has_inode_or_is_gone() { ! exists "$2" || have_inodes "$@"; }

assume() { was_ino=$1 was_size=$2 was_mtime=$3 was_ctime=$4 born_by=$5 opened_at=$6 was_folder=$7; }

# Some sandboxes keep only the whole seconds of a time that we set.
is_intact() {
  [ "$size" = "$was_size" ] || return
  case $was_mtime in
  -) [ "$mtime" -le "$was_ctime" ] ;;
  *) [ "$mtime" = "$was_mtime" ] || [ "$mtime" = $((was_mtime / 1000000000 * 1000000000)) ] ;;
  esac
}

# A new file can get the number of one that was just removed, so its age counts too.
is_same_file() {
  [ ! -e "$record.copied" ] || return 0
  [ "$was_ino" = 0 ] || [ "$was_ino" = "$ino" ] || return
  [ "${born:-$ctime}" -le "$born_by" ] && return
  [ -z "$born" ] && { is_intact || [ "$atime" -le "$born_by" ] || folder_predates "$born_by"; }
}

# Whether the name led to what it does now when the program opened it, and only our view was old.
was_opened_so() {
  [ -z "$was_folder" ] || have_inodes "$was_folder" "${p%/*}" || return
  [ "$opened_at" = - ] || [ "${1:-$opened_at}" -lt "$opened_at" ] || folder_predates "$opened_at"
}

adopt() {
  found=1
  note M
}

find_file() {
  is_file && look "$p" || conflict || return
  if is_same_file; then
    found=1
    { is_intact && [ "$ctime" -le "$was_ctime" ]; } || note C
  else
    { was_opened_so "$ctime" || conflict; } && adopt
  fi
}

find_file_or_none() {
  if exists "$p"; then find_file; else { was_opened_so || conflict; } && note M; fi
}

# For a name that was free, as far as we knew.
find_any_file() { ! exists "$p" || { is_file && look "$p" && adopt; } || conflict; }

# For making an empty file, which leaves alone whatever is there.
spare_any_file() { ! exists "$p" || { [ -e "$p" ] && [ ! -d "$p" ] && look "$p" && adopt && spared=1; } || conflict; }

find_intact_file() { find_file && { is_intact || conflict; }; }

intact_or_gone() { ! exists "$p" || { look "$p" && is_intact; } || conflict; }

# accept_if_our_killed_write STATUS COMMAND... follows a check that ended with STATUS. What it took for someone else's
# work is a killed step's if COMMAND says so. The file must then get our time, which the next
# change expects.
accept_if_our_killed_write() {
  checked=$1
  shift
  [ "$checked$theirs" != 0 ] && "$@" && theirs= && return
  return "$checked"
}

# is_our_attempt POSITION: the file holds the start of the data, as a step that was killed leaves it.
is_our_attempt() {
  is_file && look "$p" && [ "$size" -le "$new_size" ] &&
    [ "$(md5sum <"$p")" = "$(slice "$1" "$size" | md5sum)" ] && { [ -n "$found" ] || adopt; }
}

# has_our_patch SIZE [OFFSET POSITION LENGTH]...: a step that was killed has written it all.
has_our_patch() {
  [ -n "$found" ] && [ "$size" = "$1" ] && shift || return
  while [ $# != 0 ]; do
    [ "$(tail -c +$(($1 + 1)) "$p" | head -c "$3" | md5sum)" = "$(slice "$2" "$3" | md5sum)" ] || return
    shift 3
  done
}
