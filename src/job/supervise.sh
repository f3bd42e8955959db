# shellcheck shell=sh
# Runs in the spool, as the leader of the job's session, and may outlive the request. Descriptor 5 is
# the FIFO that wakes polls, and 6 and 7 are the output files. It outlives signals too, so as to
# record the exit code, and it waits for all its children, since process 1 may reap nothing.
. src/job/become.sh
. src/job/log.sh
. src/job/processes.sh
. src/job/sleep.sh

# A pump copies stdout or stderr from descriptor 8 to the spool. This one stores a block more than is
# kept, so that the file's size shows whether output was dropped.
dfs_pump() {
  ulimit -f $((dfs_keep / 512 + 1))
  cat <&8 &
  true >"pump.$1.$!"
  wait $! && return
  true >"cut.$1"
  cat <&8 >/dev/null
}

# dfs_start_pump STREAM FILE_DESCRIPTOR leaves the writing end of its pipe on descriptor 4. The
# command writes to pipes, because one that opens /dev/stderr would truncate a file.
dfs_start_pump() {
  exec 9<>"pipe.$1"
  exec 8<"pipe.$1"
  exec 4>"pipe.$1" 9>&-
  {
    trap '' XFSZ
    exec 1>&"$2" 3>&- 4>&- 6>&- 7>&-
    if [ "$dfs_part_bytes" = 0 ]; then dfs_pump "$1"; else dfs_log_pump "$1"; fi
  } &
  exec 8<&-
}

# A piece is emptied once it has been read. This deletes 64 of those files, and records in "fed"
# that every piece before that number has been read.
dfs_forget_input() {
  echo "$dfs_n" 1<>fed || return
  set --
  while [ $# -lt 64 ]; do set -- "$@" "in.$((dfs_n - $# - 1))"; done
  rm -f "$@"
}

dfs_feed() {
  exec 3>&- 4>&- 5>&- 8<>./more
  dfs_n=0
  until dfs_has_exited || [ -e "end.$dfs_n" ] || [ ! -p more ]; do
    if [ -e "in.$dfs_n" ]; then
      cat "in.$dfs_n" || return
      true >"in.$dfs_n"
      [ $(((dfs_n += 1) % 64)) != 0 ] || dfs_forget_input
    else
      read -r _ <&8
    fi
  done
}

# A tied job's time is up once its reader has sent no heartbeat for $dfs_reader_timeout seconds.
dfs_await_silence() {
  dfs_silent=0 dfs_last_heartbeat=
  while [ $((dfs_silent += 5)) -le "$dfs_reader_timeout" ]; do
    dfs_sleep 5 || return
    read -r dfs_heartbeat <beat
    [ "$dfs_heartbeat" = "$dfs_last_heartbeat" ] || dfs_last_heartbeat=$dfs_heartbeat dfs_silent=0
  done
}

dfs_watch() {
  exec 3>&- 4>&- 5>&-
  case $dfs_timeout in
  tied) dfs_await_silence && set -- '' ;;
  *) dfs_sleep "$dfs_timeout" && set -- $$ ;;
  esac || return
  trap '' USR1
  true >timed_out
  dfs_end_processes "$DIFFERENTLY_JOB" "$1"
}

dfs_run() {
  dfs_watcher=
  [ "$dfs_timeout" = 0 ] || { dfs_watch & dfs_watcher=$!; }
  trap : HUP INT QUIT TERM
  (
    # From here on, a signal reaches the command. An earlier rmdir has taken "stop" with it.
    true >"pid.$$"
    [ ! -e stop ] && [ -p bell ] || exit 143
    exec >&3 2>&4 3>&- 4>&- 5>&-
    dfs_become "${dfs_command?}" "${dfs_setup?}" "$dfs_cwd"
  )
  dfs_code=$?
  trap '' HUP INT QUIT TERM
  [ ! -e timed_out ] || { wait "$dfs_watcher"; dfs_watcher=; }
  true >"exit.$dfs_code"
  # The line reaches the request that waits even if the command has deleted the spool.
  echo "$dfs_code" >&5
  [ ! -p more ] || echo 1<>./more
  if [ -e in.0 ] || [ -e fed ] || [ -e setup ]; then rm -f in.* setup; fi
  [ -z "$dfs_watcher" ] || { kill -USR1 "$dfs_watcher"; wait "$dfs_watcher"; }
}

# dfs_supervise CWD SCRATCH TIMEOUT READER_TIMEOUT, and the pump's WINDOW PART_BYTES KEEP LEAST MOST.
# TIMEOUT is seconds, 0 or "tied". With no PART_BYTES, KEEP limits the output. It prints its pid.
dfs_supervise() {
  dfs_cwd=$1 dfs_scratch=$2 dfs_timeout=$3 dfs_reader_timeout=$4
  dfs_window=$5 dfs_part_bytes=$6 dfs_keep=$7 dfs_least=$8 dfs_most=$9
  trap '' HUP INT QUIT TERM
  echo $$
  exec >/dev/null
  dfs_start_pump out 6
  exec 3>&4
  dfs_start_pump err 7
  exec 6>&- 7>&-
  if [ -p more ]; then
    dfs_feed | dfs_run
  elif [ -f in.0 ]; then
    dfs_run <in.0
  else
    dfs_run
  fi
  exec 3>&- 4>&-
  wait
  [ "$dfs_timeout" != tied ] || [ ! -e timed_out ] || rm -rf "$PWD"
}
