# shellcheck shell=dash
# Starts a job in the request that checks a probe from the sandbox's record.
. src/job/start.sh
. src/shell/probe.sh

# dfs_job_confirm_probe NAME REPLY, and the arguments of dfs_probe. REPLY is in base64. A job that
# has a spool passed this in an earlier try, and may since have changed what a probe finds.
dfs_job_confirm_probe() {
  (dfs_job_enter "$1") && return
  [ "$(shift 2 && dfs_require && dfs_probe "$@" | base64 -w0)" = "$2" ] && return
  echo wiped
  exit
}
