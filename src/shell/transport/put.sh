# shellcheck shell=sh
# Writes a piece of an upload, from stdin, at its place in the upload's file. It is safe to repeat.

dfs_has_size() { [ "$(stat -c %s "$1")" -ge "$2" ]; }

# BusyBox's head copies byte by byte.
dfs_write_at() {
  if [ -n "$4" ]; then
    dd of="$1" bs=262144 iflag=fullblock,count_bytes oflag=seek_bytes conv=notrunc seek="$2" count="$3"
  else
    { dd bs=1 seek="$2" count=0 conv=notrunc && head -c "$3"; } 1<>"$1"
  fi
}

# dfs_put EARLIER FILE OFFSET SIZE [bytes], with that word if dd counts in bytes. EARLIER is how many
# bytes must be there already.
dfs_put() {
  dfs_earlier=$1
  shift
  umask 77
  dfs_need_scratch && true >>"$1" || return
  if [ "$dfs_earlier" = 0 ] || dfs_has_size "$1" "$dfs_earlier"; then
    dfs_write_at "$@" && dfs_has_size "$1" $(($2 + $3))
  else
    # The earlier pieces were wiped. Joining finds the file too short, and all is sent again.
    dfs_write_at /dev/null 0 "$3" "$4"
  fi
}
