# shellcheck shell=sh
# Folders that are not the pool's. Each is printed as its real path and a NUL.
# Runs after src/provider/adapters/ssh/common.sh.

dfs_print_folder() {
  case $PWD/ in "$dfs_real_store"/*) return 1 ;; esac
  printf '%s\0' "$PWD"
}

dfs_real_store=$(cd -P "$dfs_store" 2>/dev/null && pwd) || dfs_real_store=$dfs_store

# dfs_find PATH
dfs_find() {
  case $1 in /*) dfs_enter_folder "$1" ;; *) dfs_enter_folder "$HOME/$1" ;; esac
  dfs_print_folder || dfs_refuse own "$PWD"
}

dfs_list_foreign() {
  for dfs_folder in "$HOME"/*/ "$dfs_directory"/*/*/sandboxes/*/*/work/; do
    cd -P "$dfs_folder" 2>/dev/null && dfs_print_folder
  done
}
