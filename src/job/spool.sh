# shellcheck shell=sh disable=SC2154
# A job's spool is a directory. Facts are the names of empty files, which a full disk still takes:
# pid.N, exit.N, pump.STREAM.N, cut.STREAM, timed_out and stop.
# Every variable starts with dfs_, or it could overwrite one that the user's command inherits.
dfs_spare=/dev/shm/.differently~

# dfs_job_enter NAME
dfs_job_enter() {
  for dfs_dir in "$dfs_scratch/$1" "$dfs_spare$1"; do
    [ -d "$dfs_dir" ] && cd "$dfs_dir" && return
  done
  return 1
}

# dfs_job_fact KIND sets dfs_fact to the N of KIND.N.
dfs_job_fact() {
  for dfs_fact in "$1".*; do
    [ -e "$dfs_fact" ] && dfs_fact=${dfs_fact##*.} && return
  done
  return 1
}

# The recorded pid may have been reused, so that it exists does not prove that the job runs.
dfs_job_alive() {
  dfs_job_fact pid && kill -0 "$dfs_fact" || return
  [ ! -d /proc/self ] || grep -q "${dfs_dir##*.}" "/proc/$dfs_fact/cmdline"
}

dfs_job_remove() {
  for dfs_name; do
    set -- "$@" "$dfs_scratch/$dfs_name" "$dfs_spare$dfs_name"
    shift
  done
  rm -rf "$@"
}

# Says why the user's command could not start, and fails if nothing is in its way.
dfs_command_obstacle() {
  if ! cd "$dfs_cwd"; then
    echo nocwd
  else
    [ -f "$dfs_variables" ] && read -r dfs_line <"$dfs_variables" &&
      [ "$dfs_line" != "$dfs_format" ] && echo newer
  fi
}
