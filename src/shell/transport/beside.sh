# shellcheck shell=sh
# For a call on a stream that leaves a child running. The call's shell goes on waiting for that
# child, so one of its subshells ends the reply and serves the stream meanwhile, as serve.sh does.
. src/shell/transport/serve.sh

# dfs_prepare_to_serve TOKEN READER WORKDIR moves the stream's input to descriptor 8.
dfs_prepare_to_serve() {
  dfs_token=$1 dfs_reader=$2 dfs_workdir=$3
  export DFS_CALL="${dfs_mark:?}"
  exec 8<&0 </dev/null
}

# dfs_serve_beside PID exits at the end of the first call after which that process has gone.
dfs_serve_beside() {
  printf %s "${dfs_end_mark:?}"
  exec <&8 8<&-
  dfs_restore_locale
  unset DFS_CALL
  cd / || exit
  while [ -n "$1" ] && kill -0 "$1"; do dfs_serve_call "$dfs_token" "$dfs_reader"; done
  exit 0
}
