# shellcheck shell=sh
# Gets a terminal ready, and resizes one. Both are safe to repeat.
. src/job/spool.sh
. src/job/variables.sh
. src/job/screen/sizes.sh

# dfs_prepare ID CWD LINK stores the script that the terminal is to run, and prints which program can
# hold the pty. It prints "running" or "taken" instead if a job has the name LINK, which may be empty.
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
  (umask 77 && dfs_need_scratch && dfs_unpack "$dfs_scratch/u.$1.sh")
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

# dfs_resize ID LINK ROWS COLUMNS gives a new terminal 2 s to write its record.
dfs_resize() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    if [ -n "$2" ]; then
      dfs_job_enter "$2" && dfs_resize_shell "$3" "$4"
    else
      read -r _ _ dfs_tty _ <"$dfs_scratch/y.$1" && stty -F "$dfs_tty" rows "$3" cols "$4"
    fi && return
    sleep 0.2
  done
}
