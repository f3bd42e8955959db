# shellcheck shell=sh
# What the probe found that the sandbox's programs can do: "printf" for find's option, "bytes" for
# dd's flags, and "nano" for touch's fractions of a second.

dfs_use_tools() { dfs_tools=$1; }

dfs_has() { [ "${dfs_tools#*"$1"}" != "$dfs_tools" ]; }
