# shellcheck shell=sh disable=SC2154
# The steps of a batch. Each runs in a subshell, and reads its data from $blob.

fail() {
  printf '%s\n' "$1" >&2
  return 1
}

exists() { [ -e "$1" ] || [ -L "$1" ]; }

absent() {
  for p; do ! exists "$p" || fail "$p: File exists" || return; done
}

# same PATH SIGNATURE...
same() {
  now=$(stat -c '%s %y' "$1")
  shift
  for signature; do [ "$now" != "$signature" ] || return 0; done
  fail 'changed by someone else'
}

# slice POSITION LENGTH
slice() {
  if [ -n "$dfs_dd" ]; then
    dd if="$blob" bs=1048576 iflag=skip_bytes,count_bytes skip="$1" count="$2"
  else
    tail -c +$(($1 + 1)) "$blob" | head -c "$2"
  fi
}

# copy PATH [OFFSET POSITION LENGTH]...
copy() {
  p=$1
  shift
  while [ $# != 0 ]; do
    if [ -n "$dfs_dd" ]; then
      dd if="$blob" of="$p" bs=1048576 iflag=skip_bytes,count_bytes oflag=seek_bytes conv=notrunc \
        seek="$1" skip="$2" count="$3"
    else
      { dd bs=1 seek="$1" count=0 conv=notrunc && slice "$2" "$3"; } 1<>"$p"
    fi || return
    shift 3
  done
}

resize() { dd if=/dev/null of="$1" bs=1 seek="$2"; }

stamp() { touch -c -h -d "@$2" "$1"; }

# Opening anything else could hang, or write through a link.
writable() { ! exists "$1" || { [ -f "$1" ] && [ ! -L "$1" ]; } || fail 'changed by someone else'; }

# A rewrite is filled beside its file, so that the rename never crosses file systems.
stage() {
  staged=${1%/*}/.differently~$$
  trap 'rm -f "$staged"' EXIT
  umask 77
}

place() { chmod "$2" "$staged" && stamp "$staged" "$3" && mv -fT "$staged" "$1" && trap - EXIT; }

# append PATH MODE POSITION LENGTH
append() {
  exists "$1" || { true >"$1" && chmod "$2" "$1"; } || return
  [ "$4" != 0 ] || return 0
  size=$(stat -c %s "$1") && { slice "$3" "$4" >>"$1" || ! resize "$1" "$size"; }
}

unpack() { slice "$1" "$2" | tar -xpof -; }

make_dir() { { [ -d "$1" ] && [ ! -L "$1" ]; } || mkdir -m "$2" "$1"; }

make_fifo() { [ -p "$1" ] || mkfifo -m "$2" "$1"; }

make_symlink() { { [ -L "$1" ] && [ "$(readlink "$1")" = "$2" ]; } || ln -sT -- "$2" "$1"; }

# Where mv refuses what rename(2) allows, the old name goes first: GNU's will not replace a file by
# a link to it, and BusyBox's follows a link that is in the way and replaces no directory.
move() {
  mv -fT "$1" "$2" && return
  exists "$1" && [ -w "${1%/*}" ] || return
  if [ -L "$2" ] || { [ -L "$1" ] && [ -f "$2" ]; }; then
    rm -f "$2"
  else
    [ -d "$1" ] && [ ! -L "$1" ] && rmdir "$2"
  fi && mv -fT "$1" "$2"
}

# BusyBox's ln wants a symlink's target to exist.
make_link() { ln -T "$1" "$2" || { [ -L "$1" ] && ! exists "$2" && cp -P "$1" "$2"; }; }

remove_dir() { ! exists "$1" || rmdir "$1"; }

keep() { ln -T "$1" "$2" || cp "$1" "$2" || true; }

# unlocked FUNCTION PATH...: lends the owner write access while FUNCTION runs.
unlocked() {
  action=$1
  shift
  for p; do
    shift
    if [ ! -L "$p" ] && [ -e "$p" ] && [ ! -w "$p" ] && chmod u+w "$p"; then set -- "$@" "$p"; fi
  done
  ($action)
  status=$?
  [ $# = 0 ] || chmod u-w "$@" 2>/dev/null
  return $status
}
