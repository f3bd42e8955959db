# shellcheck shell=sh
# dfs_sleep SECONDS, in a subshell that SIGUSR1 ends at once, with no child left.
dfs_sleep() {
  dfs_earlier_child=$!
  trap '[ "$!" = "$dfs_earlier_child" ] || kill -KILL $!; wait; exit' USR1
  sleep "$1" &
  wait $!
}
