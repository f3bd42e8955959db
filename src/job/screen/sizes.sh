# shellcheck shell=sh
# In a named shell's spool, the file "sizes" has a line "OFFSET ROWS COLUMNS" for each size that its
# terminal has had.
. src/job/parts.sh

dfs_measure_output() {
  dfs_find_part out
  dfs_size=$((dfs_base + $(stat -c %s "$dfs_part" || echo 0)))
}

# dfs_resize_shell ROWS COLUMNS
dfs_resize_shell() {
  read -r _ _ dfs_tty _ <terminal && dfs_old_size=$(stty -F "$dfs_tty" size) || return
  [ "$dfs_old_size" != "$1 $2" ] || return 0
  [ -s sizes ] || echo "0 $dfs_old_size" >sizes
  dfs_measure_output
  echo "$dfs_size $1 $2" >>sizes
  stty -F "$dfs_tty" rows "$1" cols "$2"
}
