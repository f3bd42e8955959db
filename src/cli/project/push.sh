# shellcheck shell=sh
# Applies a push. Beside the files, its archive has these, whose lists have a NUL after each path:
#
#   .differently~remove     what is removed first
#   .differently~prune      folders that go if they are empty then
#   .differently~unwatched  present if git is to make the index: what it should not look at
#   .differently~git        if present, a repository with the lists for dfs_check_out
#   .differently~push       the marker, which comes last, so that a broken push is repeated
. src/cli/transfer/carry.sh
. src/cli/project/marker.sh

dfs_git_dir=.git
dfs_git() { git --git-dir="$dfs_git_dir" -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"; }

# Writes the files in "entries" from the pack that has come. git only warns of a path that it will
# not take, so they are counted. Each list in groups/ is named TIME.MODE.
dfs_check_out() (
  dfs_git_dir=.differently~git
  cd "$dfs_stage" && read -r dfs_count <$dfs_git_dir/count || exit
  export GIT_OBJECT_DIRECTORY="$PWD/.git/objects" GIT_WORK_TREE="$PWD"
  umask 22
  dfs_git update-index -z --index-info <$dfs_git_dir/entries &&
    [ "$(dfs_git ls-files | wc -l)" -eq "$dfs_count" ] &&
    dfs_git -c checkout.workers=0 checkout-index -a -f || exit
  for dfs_group in "$dfs_git_dir"/groups/*; do
    dfs_name=${dfs_group##*/}
    xargs -0 touch -d "@${dfs_name%.*}" <"$dfs_group" || exit
    [ "${dfs_name#*.}" = 644 ] || xargs -0 chmod "${dfs_name#*.}" <"$dfs_group" || exit
  done
)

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
  [ ! -d "$dfs_stage/.differently~git" ] || dfs_check_out || return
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
