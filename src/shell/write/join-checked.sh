# shellcheck shell=sh
# dfs_join FILE for pieces that are a file each, and may have been damaged on the way. The proof is
# the MD5 of them all.
. src/shell/write/upload.sh

dfs_pieces() {
  [ "$dfs_count" = 0 ] || printf '%s\0' "$dfs_upload".* | xargs -0 cat || return
  dfs_last_piece
}

# Compressed data has checksums of its own.
dfs_join() {
  if [ -n "$dfs_packed" ]; then
    dfs_pieces | "$dfs_packed" -d >"$1"
  else
    dfs_pieces >"$1" && [ "$(md5sum <"$1")" = "$dfs_proof  -" ]
  fi
}
