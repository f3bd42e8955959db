# shellcheck shell=sh
# Applies a push. Beside the files, its archive has these, whose lists have a NUL after each path:
#
#   .differently~remove     what is removed first
#   .differently~prune      folders that go if they are empty then
#   .differently~unwatched  present if git is to make the index: what it should not look at
#   .differently~push       the marker, which comes last, so that a broken push is repeated
. src/cli/transfer/carry.sh
. src/cli/project/marker.sh

dfs_git() { git --git-dir=.git -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"; }

dfs_make_index() {
  dfs_git read-tree --reset HEAD 2>/dev/null ||
    { rm -f .git/index .git/index.lock && dfs_git read-tree HEAD; } || return
  [ ! -s "$dfs_stage/.differently~unwatched" ] ||
    dfs_git update-index --skip-worktree -z --stdin <"$dfs_stage/.differently~unwatched" || return
  dfs_git update-index -q --refresh >/dev/null
  # git refuses a work tree that belongs to another user, as an image's working directory may.
  [ "$1" = again ] || git rev-parse 2>/dev/null ||
    git config --global --add safe.directory "$PWD" 2>/dev/null || true
}

# dfs_push first|again
dfs_push() {
  dfs_receive . || return
  [ ! -s "$dfs_stage/.differently~remove" ] ||
    xargs -0 rm -rf -- <"$dfs_stage/.differently~remove" || return
  [ ! -s "$dfs_stage/.differently~prune" ] ||
    xargs -0 rmdir -p -- <"$dfs_stage/.differently~prune" 2>/dev/null
  # With its time from the host, a changed file could look older than what was built from it.
  [ "$1" = first ] || find "$dfs_stage" -type f -exec touch {} +
  dfs_place || return
  [ ! -f "$dfs_stage/.differently~unwatched" ] || dfs_make_index "$1" || return
  dfs_find_marker
  mv -f "$dfs_stage/.differently~push" "$dfs_marker"
}
