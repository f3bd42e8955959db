# shellcheck shell=sh
# A shell that is kept open. Each call is a line "TOKEN SIZE", and then SIZE bytes of shell text.
# reader.sh runs that in a shell of its own, so that $$ is the call's and nothing is carried over.
# Anything but the token where a call should start ends the loop, so that data never runs.

# dfs_serve_call TOKEN READER exits if no call comes, or if it breaks off.
dfs_serve_call() {
  dfs_shell=/bin/sh
  [ -x $dfs_shell ] || dfs_shell='sh'
  read -r dfs_word dfs_size || exit 0
  [ "$dfs_word" = "$1" ] && $dfs_shell -c "$2" sh "$dfs_size" "$dfs_workdir" || exit
}

# dfs_serve TOKEN READER
dfs_serve() {
  if ! command -v head >/dev/null; then
    echo head
    exit
  fi
  echo
  dfs_workdir=$PWD
  cd / || exit
  while :; do dfs_serve_call "$@"; done
}
