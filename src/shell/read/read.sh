# shellcheck shell=sh
. src/shell/record.sh

# dfs_read MARK DD_FLAG FILE FIRST COUNT BYTES [NEIGHBOUR...] prints five parts with MARK between
# them: records; COUNT chunks of FILE; what went wrong with that; the neighbours; and then a note B
# on FILE and its directory, and the neighbours' records, to show what changed meanwhile.
dfs_read() {
  mark=$1 flag=$2 file=$3 first=$4 count=$5 bytes=$6
  shift 6
  dfs_clock "$dfs_scratch/now"
  dfs_find "$file" "$@" -maxdepth 0
  printf %s "$mark"
  if [ -f "$file" ] && [ ! -L "$file" ]; then
    { complaint=$(dd if="$file" bs=65536 skip="$first" count="$count" ${flag:+"$flag"} 2>&1 >&3) && complaint=ok; } 3>&1
  else
    complaint=$(stat "$file" 2>&1 >/dev/null)
  fi
  printf %s "$mark" "$complaint" "$mark"
  [ $# = 0 ] || find "$@" -maxdepth 0 -type f -exec cat {} + | head -c "$bytes"
  printf %s "$mark"
  printf 'B %s\0' "$(stat -c '%i|%s|%Z %z|%W %w' "$file" "${file%/*}/")"
  [ $# = 0 ] || dfs_find "$@" -maxdepth 0
}
