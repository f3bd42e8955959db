# shellcheck shell=sh
# In a subshell: copies the user's keys from descriptor 8 until they end. A signal ends the subshell,
# with no child left.
dfs_copy_keys() {
  dfs_earlier_child=$!
  trap '[ "$!" = "$dfs_earlier_child" ] || kill -KILL $!; wait; exit' USR1
  trap : HUP TERM
  cat <&8 &
  wait $! || { kill -KILL $!; wait; }
}
