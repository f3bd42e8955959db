# shellcheck shell=sh disable=SC2154
# A job's spool is a directory. State is recorded in the names of empty files, which can be created
# even on a full disk: pid.N, exit.N, pump.STREAM.N, cut.STREAM, timed_out and stop. Every variable
# starts with dfs_, or it could overwrite one that the user's command inherits.
dfs_fallback=/dev/shm/.differently~

# dfs_job_enter NAME
dfs_job_enter() {
  for dfs_dir in "$dfs_scratch/$1" "$dfs_fallback$1"; do
    [ -d "$dfs_dir" ] && cd "$dfs_dir" && return
  done
  return 1
}

# dfs_job_recorded KIND sets dfs_recorded to the N of KIND.N.
dfs_job_recorded() {
  for dfs_recorded in "$1".*; do
    [ -e "$dfs_recorded" ] && dfs_recorded=${dfs_recorded##*.} && return
  done
  return 1
}

# The recorded pid may have been reused, so that it exists does not prove that the job runs.
dfs_job_alive() {
  dfs_job_recorded pid && kill -0 "$dfs_recorded" || return
  [ ! -d /proc/self ] || grep -q "${dfs_dir##*.}" "/proc/$dfs_recorded/cmdline"
}

dfs_job_remove() {
  for dfs_name; do
    set -- "$@" "$dfs_scratch/$dfs_name" "$dfs_fallback$dfs_name"
    shift
  done
  rm -rf "$@"
}

# Prints why the user's command cannot start. Returns non-zero if it can start.
dfs_command_refusal() {
  if ! cd "$dfs_cwd"; then
    echo nocwd
  else
    [ -f "$dfs_variables" ] && read -r dfs_line <"$dfs_variables" &&
      [ "$dfs_line" != "$dfs_format" ] && echo newer
  fi
}
