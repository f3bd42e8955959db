# shellcheck shell=sh
# The script that a new terminal runs. $0 is its own file, and the holder names the record.
. src/job/become.sh

dfs_has_terminfo() {
  for dfs_folder in /etc /lib /usr/lib /usr/share; do
    [ ! -e "$dfs_folder/terminfo/${1%"${1#?}"}/$1" ] || return 0
  done
  return 1
}

# Runs after the user's variables are set, since the sandbox may have no terminfo for their TERM.
dfs_set_term_variables() {
  dfs_has_terminfo "${TERM:-.}" || TERM=xterm-256color
  export TERM LANG="${LANG:-C.UTF-8}"
}

# dfs_run_inside COMMAND SETUP CWD SCRATCH ROWS COLUMNS. The record gets our pid, the holder's, the
# terminal and the session.
dfs_run_inside() {
  dfs_scratch=$4
  rm -f "$0"
  stty sane rows "$5" cols "$6"
  stty iutf8 2>/dev/null
  # gVisor has no name for an engine's terminal.
  dfs_tty=$(tty) && [ -e "$dfs_tty" ] || dfs_tty=/proc/$$/fd/0
  read -r _ _ _ _ _ dfs_leader _ </proc/$$/stat
  echo "$$ $PPID $dfs_tty $dfs_leader" >"${dfs_record:?}"
  [ -z "${dfs_shell+1}" ] || SHELL=$dfs_shell
  [ -n "${SHELL-}" ] || unset SHELL
  unset DIFFERENTLY_JOB dfs_shell dfs_file dfs_record
  dfs_become "$1" "$2 dfs_set_term_variables" "$3"
}
