# shellcheck shell=sh
# Sends the files whose paths are on stdin. The host notices one that is missing.
. src/cli/transfer/carry.sh

dfs_fetch() { dfs_tolerate_missing dfs_send_paths; }
