# shellcheck shell=sh
# The supervisor of every job but a named shell.
. src/job/supervise.sh

dfs_before_pass() { :; }
dfs_before_drop() { :; }

# Runs in a subshell. dd writes what each read gives at once, and its report goes to stdout.
dfs_pass() {
  read -r dfs_pid _ </proc/self/stat && echo "$dfs_pid" 1<>"live.$1"
  export LC_ALL=C
  exec dd bs=65536 count="$dfs_reads" <&8 2>&1 >&9
}
