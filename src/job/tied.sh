# shellcheck shell=sh
# dfs_tied_begin ID SCRATCH SPOOLS is the first call in a tied job's script.
dfs_tied_begin() {
  exec 2>/dev/null
  dfs_id=$1 dfs_scratch=$2 dfs_spools=$3
  export DIFFERENTLY_JOB="$dfs_id"
  : "$dfs_scratch" "$dfs_spools"
}
