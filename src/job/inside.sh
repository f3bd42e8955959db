# shellcheck shell=sh disable=SC2154
# The start of the script that a new terminal runs. $0 is the script's own file.
. src/job/become.sh

dfs_has_terminfo() {
  for dfs_folder in /etc /lib /usr/lib /usr/share; do
    [ ! -e "$dfs_folder/terminfo/${1%"${1#?}"}/$1" ] || return 0
  done
  return 1
}

# dfs_init_terminal ROWS COLUMNS
# $dfs_record gets our pid, the holder's, the terminal and the session.
dfs_init_terminal() {
  rm -f "$0"
  stty sane rows "$1" cols "$2"
  stty iutf8 2>/dev/null
  # gVisor has no name for an engine's terminal.
  dfs_tty=$(tty) && [ -e "$dfs_tty" ] || dfs_tty=/proc/$$/fd/0
  read -r _ _ _ _ _ dfs_leader _ </proc/$$/stat
  echo "$$ $PPID $dfs_tty $dfs_leader" >"$dfs_record"
  [ -z "${dfs_shell+1}" ] || SHELL=$dfs_shell
  [ -n "${SHELL-}" ] || unset SHELL
  unset DIFFERENTLY_JOB dfs_shell dfs_file dfs_record
}

# Runs after the user's variables are set, since the sandbox may have no terminfo for their TERM.
dfs_set_term_variables() {
  dfs_has_terminfo "${TERM:-.}" || TERM=xterm-256color
  export TERM LANG="${LANG:-C.UTF-8}"
}
