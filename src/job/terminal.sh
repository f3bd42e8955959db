# shellcheck shell=sh disable=SC2154
# The pty holder: the program that opens a pty and relays it to our stdin and stdout. The terminal
# runs the script $dfs_file.
. src/job/tied.sh
. src/job/spool.sh
. src/job/processes.sh

dfs_hold_with_python3() { python3 -ISc "$dfs_python" "$dfs_file"; }

dfs_hold_with_script() {
  export dfs_file dfs_shell="${SHELL-}"
  # shellcheck disable=SC2016
  SHELL=/bin/sh script -qefc 'exec sh "$dfs_file"' /dev/null
}

# The end of stdin means that the user has gone, which script takes for Ctrl-D.
# shellcheck disable=SC2094
dfs_hold_until_hangup() {
  mkfifo "$dfs_record.keys" || return
  exec 8<&0
  {
    rm -f "$dfs_record.keys"
    cat <&8
    [ -e "$dfs_record" ] || [ ! -e "$dfs_file" ] || sleep 2
    read -r _ dfs_holder _ <"$dfs_record" && kill -KILL "$dfs_holder"
  } >"$dfs_record.keys" &
  dfs_hold_with_script <"$dfs_record.keys"
}

# Only some shells pass a hang-up on to their jobs.
dfs_hang_up() {
  read -r _ dfs_holder _ dfs_leader <"$dfs_record" || return
  rm -f "$dfs_record"
  read -r _ _ _ _ dfs_our_group _ </proc/self/stat
  for dfs_process in /proc/[0-9]*; do
    read -r dfs_line <"$dfs_process/stat" || continue
    # shellcheck disable=SC2086
    set -- ${dfs_line##*) }
    if [ "$4" != "$dfs_leader" ] || [ "$3" = "$dfs_our_group" ]; then continue; fi
    kill -HUP "${dfs_process##*/}" && kill -CONT "${dfs_process##*/}"
  done
  return 0
}

# dfs_hold HOLDER
dfs_hold() {
  trap : HUP TERM
  case $1 in
  python3 | named-python3) dfs_hold_with_python3 ;;
  script) dfs_hold_until_hangup ;;
  named-script) dfs_hold_with_script ;;
  # The adapter's own terminal. An interactive shell in it would never give it back to us.
  *) trap : INT QUIT && sh "$dfs_file" 2>&1 ;;
  esac
  set -- $?
  dfs_hang_up
  return "$1"
}

# Engines leave a terminal's programs running when its client dies. So this waits on a stream of its
# own for the end of stdin, and hangs up on the terminal's session.
dfs_guard() {
  cat >/dev/null
  dfs_hang_up && kill -HUP "$dfs_holder"
}

dfs_is_in_state() { read -r _ _ dfs_run_state _ <"/proc/$1/stat" && [ "$dfs_run_state" = "$2" ]; }

# Ends the pump's current dd. Stop the pty holder first. If dd is then blocked in read, it has no
# buffered data and can be killed.
dfs_end_pass() (
  trap '' HUP TERM
  read -r _ dfs_holder _ <terminal && read -r dfs_pid <live.out && kill -STOP "$dfs_holder" || exit
  sleep 0.01
  if dfs_is_in_state "$dfs_holder" T && dfs_is_in_state "$dfs_pid" S && kill -KILL "$dfs_pid"; then
    # Until it has died, its read can still take what the holder writes.
    while [ -e "/proc/$dfs_pid/cwd" ]; do sleep 0.01; done
  fi
  kill -CONT "$dfs_holder"
)

# dfs_enter_shell ROWS COLUMNS, in the spool of a named shell, takes it over from any other user.
dfs_enter_shell() {
  trap : HUP
  ! read -r dfs_other <guest || dfs_signal_marked HUP "$dfs_other"
  echo "$dfs_id" >guest
  mkfifo "tap.$dfs_id" || return
  # shellcheck disable=SC2094
  exec 3<>"tap.$dfs_id" 4<"tap.$dfs_id" 8<&0
  cat <&4 3>&- &
  dfs_cat_pid=$!
  echo "tap.$dfs_id" >knock
  while [ -p "tap.$dfs_id" ] && [ ! -e pump.out.0 ] && [ -p keys ]; do
    # The pump reads the file "knock" only between two runs of dd.
    [ ! -s knock ] || dfs_end_pass
    sleep 0.05
  done
  [ ! -p "tap.$dfs_id" ] || cat out out.1* | tail -c 32768 >&3
  exec 3>&- 4<&-
  # A change of size makes a full-screen program draw itself again.
  read -r _ _ dfs_tty _ <terminal && stty -F "$dfs_tty" rows "$1" cols $(($2 + 1)) &&
    stty -F "$dfs_tty" cols "$2"
  {
    cat <&8
    kill "$dfs_cat_pid"
  } 1<>keys &
  if ! wait "$dfs_cat_pid"; then
    printf '\r\n[differently: the shell was entered from elsewhere]\r\n'
    return
  fi
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    dfs_job_recorded exit && return "$dfs_recorded"
    sleep 0.1
  done
  return 137
}
