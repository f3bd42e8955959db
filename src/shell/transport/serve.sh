# shellcheck shell=sh
# A shell that is kept open. Each call is a line "TOKEN SIZE", and then SIZE bytes of shell text.
# reader.sh runs that in a shell of its own, so that $$ is the call's and nothing is carried over.
# Anything but the token where a call should start ends the loop, so that data never runs.

# dfs_serve TOKEN READER
dfs_serve() {
  if ! command -v head >/dev/null; then
    echo head
    exit
  fi
  echo
  dfs_shell=/bin/sh dfs_workdir=$PWD
  [ -x $dfs_shell ] || dfs_shell='sh'
  cd / || exit
  while read -r dfs_word dfs_size && [ "$dfs_word" = "$1" ]; do
    $dfs_shell -c "$2" sh "$dfs_size" "$dfs_workdir" || exit
  done
}
