# shellcheck shell=sh
# git's side of a fetch or a push, in the sandbox.
. src/cli/transfer/duplex.sh

# dfs_git_serve SERVICE PATH. Unless the repository says otherwise, a push to the branch that is
# checked out updates a clean work tree.
dfs_git_serve() {
  if ! command -v git >/dev/null; then
    echo "there is no git. Install it there, or use 'differently push' and 'pull', which need none" >&2
    return 1
  fi
  if [ "$1" = receive-pack ] && ! git -C "$2" config receive.denyCurrentBranch >/dev/null 2>&1; then
    git -c receive.denyCurrentBranch=updateInstead "$1" "$2"
  else
    git "$1" "$2"
  fi
}
