# shellcheck shell=sh disable=SC2154
# dfs_read MARK FILE FIRST COUNT BYTES [NEIGHBOUR...] prints five parts with MARK between them:
# records; COUNT chunks of FILE; what went wrong with that; the neighbours; and then a note
# "B INODE BIRTH" on FILE and the neighbours' records, to show what changed meanwhile.
dfs_read() {
  mark=$1 file=$2 first=$3 count=$4 bytes=$5
  shift 5
  dfs_clock "$dfs_scratch/now"
  dfs_find "$file" "$@" -maxdepth 0
  printf %s "$mark"
  if [ -f "$file" ] && [ ! -L "$file" ]; then
    { complaint=$(dd if="$file" bs=65536 skip="$first" count="$count" 2>&1 >&3) && complaint=ok; } 3>&1
  else
    complaint=$(stat "$file" 2>&1 >/dev/null)
  fi
  printf %s "$mark" "$complaint" "$mark"
  [ $# = 0 ] || find "$@" -maxdepth 0 -type f -exec cat {} + | head -c "$bytes"
  printf %s "$mark"
  printf 'B %s\0' "$(stat -c '%i %W %w' "$file")"
  [ $# = 0 ] || dfs_find "$@" -maxdepth 0
}
