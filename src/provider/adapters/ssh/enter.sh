# shellcheck shell=dash
# Runs after src/provider/adapters/ssh/common.sh.

# dfs_enter ENTRY makes this shell one of a sandbox's processes.
dfs_enter() {
  # Before marking this shell, or finishing a restore of ENTRY would kill it.
  dfs_finish_restore "${1%/*}"
  # Linux passes on the limit on file locks and does not enforce it, so it marks even a process
  # that clears its environment. Marking comes first: a delete or a restore is either seen
  # below or finds us.
  dfs_own_mark=${1##*[/.]}
  # dash calls the limit -w.
  for dfs_limit in -x -w; do ulimit -S $dfs_limit $((0x1$dfs_own_mark)) && break; done 2>/dev/null
  dfs_need_entry "$1"
  dfs_refuse_if_newer "$dfs_entry"
  for dfs_part in work home tmp; do
    [ -d "$dfs_entry/$dfs_part" ] || mkdir "$dfs_entry/$dfs_part"
  done
  cd "$dfs_entry/work" || dfs_refuse closed "$dfs_entry/work"
  export HOME="$dfs_entry/home" TMPDIR="$dfs_entry/tmp" DIFFERENTLY_SSH_SANDBOX="$dfs_own_mark"
}
