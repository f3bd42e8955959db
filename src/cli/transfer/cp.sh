# shellcheck shell=sh
# The sandbox's side of `differently cp`. A path is absolute, or starts with "./".
. src/cli/transfer/carry.sh

# dfs_copy_out PATH sends a folder as ".", and anything else under its own name. It prints a word if
# something was left out.
dfs_copy_out() {
  if dfs_is_folder "$1"; then
    cd "$1" && set -- . || return
  elif [ -e "$1" ] || [ -L "$1" ]; then
    cd "${1%/*}/" && set -- "./${1##*/}" || return
  else
    printf 'cannot find %s\n' "${1#./}" >&2
    return 1
  fi
  dfs_send_tree "$1"
  case $? in 1) printf incomplete ;; 2) return 1 ;; esac
}

dfs_copy_in() { dfs_receive "$1" && dfs_place; }
