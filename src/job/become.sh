# shellcheck shell=sh disable=SC2154
# Replaces this shell with the user's command, with its variables and in its directory.

# shellcheck disable=SC1090
dfs_stored_variables() { [ ! -f "$dfs_variables" ] || . "$dfs_variables"; }

# What `command -v` prints, without the process that capturing it would take.
dfs_locate() {
  dfs_rest=$PATH:
  while [ -n "$dfs_rest" ]; do
    dfs_program=${dfs_rest%%:*}/$1 dfs_rest=${dfs_rest#*:}
    [ -f "$dfs_program" ] && [ -x "$dfs_program" ] && return
  done
  return 1
}

dfs_exec_command() {
  dfs_locate bash || dfs_locate sh || dfs_program='sh'
  set -- "$dfs_program" "$dfs_command" "$dfs_setup" "$dfs_cwd"
  unset dfs_command dfs_setup dfs_supervisor
  eval "$3"
  cd "$4" || exit 126
  unset OLDPWD
  exec "$1" -c "$2" "${1##*/}"
}
