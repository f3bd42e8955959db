# shellcheck shell=sh
# Waits for a job's output or its end, and prints "STATE CODE FLAGS OUT_SIZE ERR_SIZE OUT_BYTES
# ERR_BYTES" and the bytes. The job's processes keep the FIFO "bell" open, so their exit wakes the
# poll at once.
. src/job/feed.sh
. src/job/parts.sh
. src/job/sleep.sh

dfs_job_open() {
  exec 4<>bell
  exec 3<bell 4>&- 6<out 7<err
}

# It rings until it is stopped, since another poll may take its line.
dfs_job_ring_after() {
  while dfs_sleep "$1" || dfs_sleep 1 && kill -0 $$; do
    if [ -p bell ]; then echo 1<>bell; else echo 1<>/proc/self/fd/3; fi
  done
}

# dfs_job_sleep HUNDREDTHS sleeps until the FIFO wakes it, and fails if that has no writers left.
dfs_job_sleep() {
  set -- "$(($1 / 100)).$(($1 / 10 % 10))$(($1 % 10))"
  case ${BASH_VERSION-} in
  [4-9].*)
    # bash's read has a timeout of its own. If that cuts a line short, exit.N has the same code.
    eval 'read -r -t "$1" dfs_line' <&3 || { [ $? -gt 128 ] && dfs_line=; }
    dfs_hung_up=$?
    ;;
  *)
    dfs_job_ring_after "$1" >/dev/null &
    read -r dfs_line <&3
    dfs_hung_up=$?
    kill -USR1 $!
    wait $!
    ;;
  esac
  dfs_code=${dfs_code:-$dfs_line}
  return "$dfs_hung_up"
}

dfs_job_measure() {
  dfs_find_part out
  dfs_out=$dfs_base dfs_out_part=$dfs_part dfs_sizes='0 0'
  dfs_find_part err
  if [ ! -e out ] || [ ! -e err ]; then
    dfs_sizes=$(stat -Lc %s /proc/self/fd/6 /proc/self/fd/7)
  elif [ -s "$dfs_out_part" ] || [ -s "$dfs_part" ]; then
    dfs_sizes=$(stat -c %s "$dfs_out_part" "$dfs_part")
  fi
  set --
  for dfs_size in $dfs_sizes 0 0; do set -- "$@" "$dfs_size"; done
  dfs_out=$((dfs_out + $1)) dfs_err=$((dfs_base + $2))
  dfs_new_out=$(((dfs_out < dfs_limit ? dfs_out : dfs_limit) - dfs_out_at))
  dfs_new_err=$(((dfs_err < dfs_limit ? dfs_err : dfs_limit) - dfs_err_at))
}

# What the command left in the background may keep the pipes open for ever.
dfs_job_drain() {
  dfs_tries=0
  while dfs_job_sleep 5 && [ $((dfs_tries += 1)) -lt $((dfs_heartbeat ? 100 : 20)) ]; do
    [ $dfs_tries -ge 2 ] && dfs_pump_is_idle out && dfs_pump_is_idle err && break
  done
}

# dfs_job_wait LINGER MAX_WAIT WAITER
dfs_job_wait() {
  dfs_waited=0 dfs_delay=$1 dfs_state=ended dfs_code=
  while :; do
    dfs_job_recorded exit && dfs_code=$dfs_recorded
    if [ -n "$dfs_code" ]; then
      dfs_job_drain
      return
    fi
    if [ "$dfs_waited" -ge "$1" ]; then
      [ "$dfs_heartbeat" = 0 ] || echo >listening
      dfs_new_out=0 dfs_new_err=0
      [ -n "$3" ] || dfs_job_measure
      if [ $((dfs_new_out + dfs_new_err)) -gt 0 ] || [ "$dfs_waited" -ge "$2" ] ||
        { [ -e "left.$3" ] && rm "left.$3"; }; then
        dfs_state=running dfs_code=0
        return
      fi
      dfs_delay=$((dfs_waited < 200 ? dfs_waited / 4 + 3 : 50))
    fi
    if ! dfs_job_sleep "$dfs_delay"; then
      # Only SIGKILL, or a restart of the sandbox, leaves no exit code.
      dfs_job_recorded exit && dfs_code=$dfs_recorded
      dfs_code=${dfs_code:-137}
      return
    fi
    dfs_waited=$((dfs_waited + dfs_delay))
  done
}

# dfs_job_report LINGER MAX_WAIT OUT_AT ERR_AT LIMIT ROOM HEARTBEAT [WAITER]. New output ends the
# wait only after LINGER, and MAX_WAIT ends it anyway; both are hundredths of a second. Bytes past
# LIMIT are not sent. HEARTBEAT differs in each poll, or is 0 if the job has no reader. A WAITER
# wants only the job's end, and can be dismissed.
dfs_job_report() {
  dfs_out_at=$3 dfs_err_at=$4 dfs_limit=$5 dfs_heartbeat=$7 dfs_flags=-
  [ "$7" = 0 ] || { echo "${dfs_server:-$PPID} $3 $4" 1<>reader && echo "$7" 1<>beat; }
  dfs_job_wait "$1" "$2" "$8"
  [ "$dfs_state$8" = running ] || dfs_job_measure
  [ -e timed_out ] && dfs_flags=${dfs_flags}t
  [ -e cut.out ] && dfs_flags=${dfs_flags}o
  [ -e cut.err ] && dfs_flags=${dfs_flags}e
  dfs_most=$((dfs_new_out < $6 / 2 ? $6 - dfs_new_out : $6 / 2))
  dfs_new_err=$((dfs_new_err < dfs_most ? dfs_new_err : dfs_most))
  dfs_new_out=$((dfs_new_out < $6 - dfs_new_err ? dfs_new_out : $6 - dfs_new_err))
  echo "$dfs_state $dfs_code $dfs_flags $dfs_out $dfs_err $dfs_new_out $dfs_new_err"
  dfs_job_copy out "$3" $dfs_new_out <&6
  dfs_job_copy err "$4" $dfs_new_err <&7
}

# dfs_job_poll NAME, and the arguments of dfs_job_report
dfs_job_poll() {
  if ! dfs_job_enter "$1"; then
    echo gone
  elif ! dfs_job_recorded pid; then
    echo claimed
  elif [ -p bell ] && [ -f out ] && [ -f err ]; then
    shift
    dfs_job_open
    dfs_job_report "$@"
  else
    echo gone
  fi
}
