# shellcheck shell=sh
# The marker says what was pushed. It is outside the tree where it can be, so that neither
# "git clean" nor the loss of .git removes it. doc/formats.md has its format.

# Sets dfs_marker, in the root.
dfs_find_marker() {
  dfs_marker=$PWD/.differently~push
  [ -f "$dfs_marker" ] || [ ! -d "${HOME:-}" ] || [ ! -w "$HOME" ] ||
    dfs_marker=$HOME/.differently~push
}
