# shellcheck shell=sh
# dfs_join FILE for pieces that went into one file. The proof is its size, and a "?" after that if a
# stream broke.
. src/shell/write/upload.sh

dfs_join() {
  set -- "$1" "$dfs_upload.0"
  [ "$dfs_count" = 0 ] || [ "$(stat -c %s "$2")" = "${dfs_proof%\?}" ] || return
  if [ -n "$dfs_packed" ]; then
    { { [ "$dfs_count" = 0 ] || cat "$2"; } && dfs_last_piece; } | "$dfs_packed" -d >"$1"
    return
  fi
  if [ "$dfs_count" = 0 ]; then
    true >"$1"
  elif [ "${dfs_proof%\?}" != "$dfs_proof" ]; then
    # A piece whose stream broke may still be written, and that must not reach the user's file.
    cat "$2" >"$1"
  else
    mv -f "$2" "$1"
  fi && dfs_last_piece >>"$1"
}
