# shellcheck shell=sh
# The steps of a batch. Each runs in a subshell, works on the path $p, and reads its data from
# $blob. checks.sh has what they make sure of first.
. src/shell/tools.sh
. src/shell/write/checks.sh

short_copy='dd wrote fewer bytes than it was asked to'

# read_blob POSITION LENGTH [OPERAND...]. Before 0.6, uutils' dd drops the rest of a partial write
# and exits 0, unless it has fullblock. So this also checks the byte count, where dd reports one.
read_blob() {
  dd_skip=$1 dd_count=$2
  shift 2
  {
    dd_report=$(exec dd if="$blob" bs=1048576 iflag=fullblock,skip_bytes,count_bytes conv=notrunc \
      "$@" skip="$dd_skip" count="$dd_count" 2>&1 >&4)
  } 4>&1 || fail "$dd_report" || return
  case $dd_report in
  *"records out"?"$dd_count byte"*) ;;
  *"records out"?[0-9]*" byte"*) fail "$short_copy" ;;
  esac
}

# slice POSITION LENGTH
slice() {
  if dfs_has bytes; then
    read_blob "$1" "$2"
  else
    tail -c +$(($1 + 1)) "$blob" | head -c "$2"
  fi
}

# copy FILE [OFFSET POSITION LENGTH]...
copy() {
  file=$1
  shift
  while [ $# != 0 ]; do
    if dfs_has bytes; then
      read_blob "$2" "$3" of="$file" oflag=seek_bytes seek="$1"
    else
      { dd bs=1 seek="$1" count=0 conv=notrunc && slice "$2" "$3"; } 1<>"$file"
    fi || return
    shift 3
  done
}

resize() { dd if=/dev/null of="$1" bs=1 seek="$2"; }

stamp() { touch -c -h -d "@$2" "$1"; }

# Gives a write the time that the mount showed for it, which keeps writes in their order. The
# file keeps the present if someone else changed it later, or if whole seconds would date it back.
stamp_write() { ! dfs_has nano || [ -n "$theirs" ] || stamp "$p" "$1" || true; }

# stamp_now SECONDS NANOSECONDS does the same for a touch.
stamp_now() {
  exists "$p" || return 0
  dfs_has nano && look "$p" && [ "$mtime" -le "$2" ] && stamp "$p" "$1" && return
  ! dfs_has nano || [ ! -f "$p" ] || note C
  touch -c -h "$p"
}

move_unless_taken() {
  absent "$2" && mv -nT "$1" "$2" && ! exists "$1" && return
  absent "$2" && false
}

# fill FILE SIZE [OFFSET POSITION LENGTH]... for a file that is empty.
fill() {
  file=$1 length=$2
  shift 2
  copy "$file" "$@" && { [ "$#:$1:$3" = "3:0:$length" ] || [ "$length" = 0 ] || resize "$file" "$length"; }
}

# will_stage PATH...: the mount hides these, so if the batch is killed, its repeat must remove them.
# Outside a batch, $record is empty.
will_stage() { [ -z "$record" ] || printf '%s\0' "$@" 2>/dev/null >>"$record.staged" || true; }

# A new file is filled beside its place, so that a failure leaves nothing and the rename never
# crosses file systems. With $whole_blob, the blob itself becomes the file.
create() {
  staged=${p%/*}/.differently~$$
  trap 'rm -f "$staged"' EXIT
  umask 77
  will_stage "$staged"
  {
    { [ -n "$whole_blob" ] && resize "$blob" "$new_size" && mv -fT "$blob_name" "$staged" 2>/dev/null; } ||
      { true >"$staged" && fill "$staged" "$new_size" "$@"; }
  } && chmod "$mode" "$staged" && move_unless_taken "$staged" "$p" && trap - EXIT &&
    identify "$seq" "$p"
}

# reserve [OFFSET POSITION LENGTH]... allocates the blocks of these runs and changes no old byte. It
# writes what lies past the old end, and fills holes by copying the file onto itself.
reserve() {
  while [ $# != 0 ]; do
    inside=$((size < $1 ? 0 : size - $1 < $3 ? size - $1 : $3))
    [ $inside = 0 ] || [ $((blocks * 512)) -ge "$size" ] || (blob=$p && copy "$p" "$1" "$1" $inside) ||
      return
    [ $inside = "$3" ] || copy "$p" $(($1 + inside)) $(($2 + inside)) $(($3 - inside)) || return
    shift 3
  done
}

# write_in_place [OFFSET POSITION LENGTH]..., after the room was measured. On a disk that is nearly
# full, another writer could take the room halfway, so it is reserved first.
write_in_place() {
  ! is_nearly_full "$data_size" || reserve "$@" || { resize "$p" "$size" && false; } || return
  copy "$p" "$@"
}

# Whatever can be foreseen fails while the old bytes are still there. Emptying the file lets readers
# see only a start of the new bytes, as on a disk, but it also gives away the file's blocks.
overwrite() {
  measure_room "$p" && fits $((data_size - blocks * 512)) || return
  if [ "$data_size" = "$new_size" ] && [ $# != 0 ] && is_nearly_full "$data_size"; then
    write_in_place "$@" && { [ "$new_size" -ge "$size" ] || resize "$p" "$new_size"; }
  elif [ "$data_size" = "$new_size" ] && [ $# != 0 ]; then
    slice "$2" "$3" >"$p"
  else
    { [ "$new_size" -le "$size" ] || resize "$p" "$new_size"; } && true >"$p" &&
      fill "$p" "$new_size" "$@"
  fi
}

# put [OFFSET POSITION LENGTH]...
put() {
  if [ -z "$found" ]; then create "$@"; else [ -n "$spared" ] || overwrite "$@"; fi
}

# append POSITION LENGTH
append() {
  [ -n "$found" ] || { size=0 && true >>"$p" && chmod "$mode" "$p" && identify "$seq" "$p"; } || return
  [ "$2" = 0 ] || slice "$1" "$2" >>"$p" || { resize "$p" "$size" && false; }
}

make_dir() {
  if [ -d "$p" ] && [ ! -L "$p" ]; then note M; else mkdir -m "$1" "$p" && identify "$seq" "$p"; fi
}

make_fifo() { [ -p "$p" ] || mkfifo -m "$1" "$p"; }

make_symlink() { absent "$p" && ln -sT -- "$1" "$p"; }

make_symlink_again() { { [ -L "$p" ] && [ "$(readlink "$p")" = "$1" ]; } || make_symlink "$1"; }

# Where mv refuses what rename(2) allows, the old name goes first: GNU's will not replace a file by
# a link to it, and BusyBox's follows a link that is in the way and replaces no directory.
move() {
  mv -fT "$1" "$p" && return
  exists "$1" && [ -w "${1%/*}" ] || return
  if [ -d "$1" ] && [ ! -L "$1" ]; then
    rmdir "$p"
  else
    { [ -L "$p" ] || { [ -L "$1" ] && [ -f "$p" ]; }; } && rm -f "$p"
  fi && mv -fT "$1" "$p"
}

# On an overlay, mv copies a directory that came with the image. Its files count as the same.
move_dir() {
  before=$(stat -c %i "$2") && "$@" || return
  [ "$(stat -c %i "$p")" = "$before" ] || {
    true >"$record.copied"
    identify "$seq" "$p"
  }
}

# BusyBox's ln wants a symlink's target to exist.
make_link() { absent "$p" && { ln -T "$1" "$p" || { [ -L "$1" ] && cp -P "$1" "$p"; }; }; }

# A group that was killed may have left the start of the file under this name.
make_link_again() {
  if is_file && look "$p" && [ "$(md5sum <"$p")" = "$(head -c "$size" "$1" | md5sum)" ]; then
    rm -f "$p"
  fi
  make_link "$1"
}

remove_dir() { ! exists "$p" || rmdir "$p"; }

# keep SCRATCH_PATH, for those who still have the file open.
keep() { { is_file && look "$p" && is_same_file && { ln -T "$p" "$1" || cp "$p" "$1"; }; } || true; }

# unlocked FUNCTION PATH...: lends the owner write access while FUNCTION runs.
unlocked() {
  action=$1
  shift
  for lent; do
    shift
    if [ ! -L "$lent" ] && [ -e "$lent" ] && [ ! -w "$lent" ] && chmod u+w "$lent"; then
      set -- "$@" "$lent"
    fi
  done
  ($action)
  status=$?
  [ $# = 0 ] || chmod u-w "$@" 2>/dev/null
  return $status
}

# unpack POSITION LENGTH OPTION. BusyBox's tar heeds -p only for root.
unpack() {
  tar_said=$(umask 0 && { slice "$1" "$2" | tar "$3" -xpof -; } 2>&1) || return
  case $tar_said in *"$short_copy"*) false ;; esac
}

begin_stamps() { unstamped=; }

try_stamp() { stamp "$@" || unstamped=1; }

all_stamped() { [ -z "$unstamped" ]; }

# stamp_dirs POSITION LENGTH MODES TIMES DIR...: the archive holds just these, with those modes.
stamp_dirs() {
  position=$1 length=$2 modes=$3 times=$4
  shift 4
  [ "$(stat -c %f "$@")" = "$modes" ] && unpack "$position" "$length" --overwrite && return
  for time in $times; do
    try_stamp "$1" "$time"
    shift
  done
}

# Takes back the files of a group that failed, but for any that someone else made first.
take_back() {
  for file; do
    case $tar_said in
    *"${file##*/}"*exists*) ;;
    *) { [ -d "$file" ] && [ ! -L "$file" ]; } || printf '%s\0' "$file" ;;
    esac
  done | xargs -0 rm -f
}
