# shellcheck shell=sh disable=SC2154
# Gets a terminal ready, and resizes one. Both are safe to repeat.

. src/job/spool.sh
. src/job/variables.sh

# dfs_prepare FILE CWD [LINK] stores the script that the terminal is to run, and prints which program
# can hold the pty. With LINK, it prints "running" or "taken" instead if a job has that name.
dfs_prepare() {
  if [ -n "$3" ] && dfs_job_enter "$3"; then
    [ -p keys ] || { echo taken && return; }
    if ! dfs_job_recorded pid || { ! dfs_job_recorded exit && dfs_job_alive; }; then
      echo running
      return
    fi
    rm -rf "$dfs_dir"
  fi
  dfs_command_refusal "$2" && return
  (umask 77 && dfs_need_scratch && dfs_unpack "$dfs_scratch/$1")
  case $? in 1) echo full && return ;; 2) echo damaged && return ;; esac
  find "$dfs_scratch" -mindepth 1 -maxdepth 1 -name 'y.*' -mtime +30 -exec rm -f {} +
  if command -v python3 >/dev/null && python3 -ISc 'import pty'; then
    echo python3
  elif script -V </dev/null >/dev/null; then
    # BusyBox's script, which has no -V, would lose the exit code.
    echo script
  else
    echo none
  fi
}

# dfs_resize RECORD ROWS COLUMNS
dfs_resize() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    { read -r _ _ dfs_tty _ <"$dfs_spools/$1" || read -r _ _ dfs_tty _ <"$dfs_scratch/$1"; } && break
    sleep 0.2
  done
  stty -F "$dfs_tty" rows "$2" cols "$3"
  echo ok
}
