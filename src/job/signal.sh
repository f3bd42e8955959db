# shellcheck shell=sh
# dfs_job_signal SIGNAL PID ID. A job that could not get a process group has its id in its
# environment instead.
dfs_job_signal() {
  kill "-$1" "-$2" && return
  read -r dfs_self dfs_file </proc/self/stat
  # shellcheck disable=SC2013
  for dfs_file in $(grep -l "DIFFERENTLY_JOB=$3" /proc/[0-9]*/environ); do
    dfs_file=${dfs_file%/*}
    [ "$dfs_file" = "/proc/$dfs_self" ] || kill "-$1" "${dfs_file##*/}"
  done
}
