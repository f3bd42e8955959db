# shellcheck shell=sh
# The file that holds the variables of `create`.
dfs_format='# variables 1'

dfs_find_variables() { dfs_variables=${HOME:-${dfs_scratch:?}}/.differently~env; }
dfs_stored_variables() { [ ! -f "$dfs_variables" ] || eval '. "$dfs_variables"'; }

dfs_variables_are_newer() {
  dfs_find_variables
  [ -f "$dfs_variables" ] && read -r dfs_line <"$dfs_variables" &&
    [ "$dfs_line" != "$dfs_format" ] && echo newer
}

# dfs_command_refusal CWD prints why the user's command cannot start, and fails if it can.
dfs_command_refusal() {
  if cd "$1"; then dfs_variables_are_newer; else echo nocwd; fi
}
