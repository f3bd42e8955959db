# shellcheck shell=sh
# What the transport has set for each call; see call.h.
: "${dfs_root:?}" "${dfs_scratch:?}" "${dfs_session:?}" "${dfs_mark:?}"
