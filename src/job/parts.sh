# shellcheck shell=sh disable=SC2034
# Output starts in the file STREAM, and may go on in parts STREAM.N. N is the part's offset plus
# this, so that the names sort.
dfs_part_bias=1000000000000000

# Whether a glob has matched. The pump may have dropped the part since, but its offset still counts.
dfs_is_part() { [ "${1%[0-9]}" != "$1" ]; }

# dfs_last_part STREAM sets dfs_part and its offset, dfs_base.
dfs_last_part() {
  dfs_part=$1 dfs_base=0
  for dfs_next in "$1".1*; do
    [ ! -e "$dfs_next" ] || dfs_part=$dfs_next dfs_base=$((${dfs_next#*.} - dfs_part_bias))
  done
}
