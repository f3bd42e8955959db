# shellcheck shell=sh disable=SC2154
# dfs_enter ENTRY makes this shell one of a sandbox's processes.
dfs_enter() {
  # Before marking this shell, or finishing a restore of ENTRY would kill it.
  dfs_finish_restore "${1%/*}"
  # Linux passes on the limit on file locks and does not enforce it, so it marks even a process
  # that clears its environment. Marking comes first: a delete or a restore is either seen
  # below or finds us.
  dfs_own_mark=${1##*[/.]}
  # shellcheck disable=SC3045 # dash calls it -w
  { ulimit -S -x $((0x1$dfs_own_mark)) || ulimit -S -w $((0x1$dfs_own_mark)); } 2>/dev/null
  dfs_need_entry "$1"
  dfs_refuse_if_newer "$dfs_entry"
  for dfs_part in work home tmp; do
    [ -d "$dfs_entry/$dfs_part" ] || mkdir "$dfs_entry/$dfs_part"
  done
  cd "$dfs_entry/work" || dfs_refuse closed "$dfs_entry/work"
  export HOME="$dfs_entry/home" TMPDIR="$dfs_entry/tmp" DIFFERENTLY_SSH_SANDBOX="$dfs_own_mark"
}
