# shellcheck shell=sh
. src/job/variables.sh

# What `command -v` prints, without the process that capturing it would take.
dfs_locate() {
  dfs_rest=$PATH:
  while [ -n "$dfs_rest" ]; do
    dfs_program=${dfs_rest%%:*}/$1 dfs_rest=${dfs_rest#*:}
    [ -f "$dfs_program" ] && [ -x "$dfs_program" ] && return
  done
  return 1
}

# dfs_become COMMAND SETUP CWD replaces this shell with the user's command. SETUP is shell text that
# sets its variables.
dfs_become() {
  dfs_locate bash || dfs_locate sh || dfs_program='sh'
  dfs_find_variables
  unset dfs_command dfs_setup dfs_supervisor
  eval "$2"
  cd "$3" || exit 126
  unset OLDPWD
  exec "$dfs_program" -c "$1" "${dfs_program##*/}"
}
