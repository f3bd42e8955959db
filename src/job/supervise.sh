# shellcheck shell=sh disable=SC2154
# Runs in the spool, as the leader of the job's process group, and outlives the request.
# Arguments: ID TIMEOUT BLOCKS CWD VARIABLES. Descriptor 5 is the FIFO that wakes polls, and 6 and 7
# are the output files. It outlives SIGTERM too, so as to record the exit code.

# The command writes to pipes, because one that opens /dev/stderr would truncate a file.
dfs_pump() {
  trap '' HUP INT TERM XFSZ
  ulimit -f "$dfs_blocks"
  exec 8<&0
  cat <&8 &
  true >"pump.$1.$!"
  wait $! && return
  true >"cut.$1"
  cat >/dev/null
}

# A piece is emptied once it has been read. This deletes 64 of those files, and records in "fed"
# that every piece before that number has been read.
dfs_forget_input() {
  echo "$dfs_n" 1<>fed || return
  set --
  while [ $# -lt 64 ]; do set -- "$@" "in.$((dfs_n - $# - 1))"; done
  rm -f "$@"
}

# shellcheck disable=SC2034
dfs_feed() {
  exec 8<>./more
  dfs_n=0
  while :; do
    set -- exit.*
    [ -e "$1" ] || [ -e "end.$dfs_n" ] || [ ! -p more ] && return
    if [ -e "in.$dfs_n" ]; then
      cat "in.$dfs_n" || return
      true >"in.$dfs_n"
      dfs_n=$((dfs_n + 1))
      [ $((dfs_n % 64)) != 0 ] || dfs_forget_input
    else
      read -r dfs_wakeup <&8
    fi
  done
}

dfs_watch_timeout() {
  trap '' HUP INT TERM
  trap 'kill -KILL $!; exit' USR1
  sleep "$dfs_timeout" &
  wait $! || return
  trap '' USR1
  true >timed_out
  dfs_job_signal TERM $$ "$dfs_id"
  sleep 2
  dfs_job_signal KILL $$ "$dfs_id"
}

# Ends a tied job once its reader has sent no heartbeat for $dfs_reader_timeout seconds.
dfs_watch_reader() {
  trap '' HUP INT TERM
  trap 'kill -KILL $!; exit' USR1
  dfs_silent=0 dfs_last_heartbeat=
  while [ $((dfs_silent += 5)) -le "$dfs_reader_timeout" ]; do
    sleep 5 &
    wait $! || return
    read -r dfs_heartbeat <beat
    [ "$dfs_heartbeat" = "$dfs_last_heartbeat" ] || dfs_last_heartbeat=$dfs_heartbeat dfs_silent=0
  done
  trap '' USR1
  dfs_job_signal TERM $$ "$dfs_id"
  sleep 2
  rm -rf "$PWD"
  dfs_job_signal KILL $$ "$dfs_id"
}

dfs_run() {
  trap : HUP INT TERM
  (
    exec 2>&1 >&3 3>&- 5>&- 6>&- 7>&-
    dfs_exec_command
  )
  dfs_code=$?
  true >"exit.$dfs_code"
  # The line reaches the request that waits even if the command has deleted the spool.
  echo "$dfs_code" >&5
  [ -z "$dfs_watcher" ] || kill -USR1 "$dfs_watcher"
  [ ! -p more ] || echo 1<>./more
}

dfs_pipeline() { { dfs_run | $dfs_pumper err >&7 3>&-; } 3>&1 | $dfs_pumper out >&6; }

# shellcheck disable=SC2034
dfs_id=$1 dfs_timeout=$2 dfs_blocks=$3 dfs_cwd=$4 dfs_variables=$5 dfs_watcher=
trap : HUP INT TERM
true >"pid.$$"
[ ! -e stop ] || exit
if [ "$dfs_timeout" != 0 ]; then
  dfs_watch_timeout 5>&- 6>&- 7>&- &
  dfs_watcher=$!
elif [ -n "$dfs_tied" ]; then
  dfs_watch_reader 5>&- 6>&- 7>&- &
  dfs_watcher=$!
fi
if [ -p more ]; then
  dfs_feed 5>&- | dfs_pipeline
elif [ -f in.0 ]; then
  dfs_pipeline <in.0
else
  dfs_pipeline
fi
