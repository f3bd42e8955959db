# shellcheck shell=sh
# A job's spool is a directory. State is recorded in the names of empty files, which can be created
# even on a full disk: pid.N, exit.N, pump.STREAM.N, cut.STREAM, timed_out and stop. Every variable
# starts with dfs_, or it could overwrite one that the user's command inherits.
dfs_fallback=/dev/shm/.differently~

# dfs_job_cd PATH. Anyone can write to /dev/shm, where we make no links. POSIX has no -O.
dfs_job_cd() {
  case $1 in "$dfs_fallback"[!v]*) [ ! -L "$1" ] || return ;; esac
  eval '[ -O "$1" ]' && cd -P "$1" && dfs_dir=$PWD
}

# dfs_job_enter NAME, of a spool or a link to one. Earlier releases kept them in $dfs_scratch.
dfs_job_enter() {
  for dfs_dir in "${dfs_spools:?}/$1" "${dfs_scratch:?}/$1" "$dfs_fallback$1"; do
    dfs_job_cd "$dfs_dir" && return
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
  dfs_line=
  read -r dfs_line <"/proc/$dfs_recorded/cmdline"
  case $dfs_line in *"${dfs_dir##*.}"*) ;; *) [ ! -d /proc/self ] ;; esac
}

# dfs_job_remove NAME
dfs_job_remove() { ! dfs_job_enter "$1" || rm -rf "$dfs_dir"; }
