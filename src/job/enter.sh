# shellcheck shell=sh
# Connects a client to a named shell. It prints "ID OFFSET", and then the shell's output from there.
. src/job/tied.sh
. src/job/spool.sh
. src/job/keys.sh
. src/job/processes.sh
. src/job/screen/sizes.sh

dfs_show_until() {
  [ "$1" -gt "$dfs_shown" ] && [ -f out ] && exec <out && dfs_job_copy out "$dfs_shown" $(($1 - dfs_shown))
  dfs_idle=$(($1 > dfs_shown ? 0 : dfs_idle + 1)) dfs_shown=$1
}

dfs_pump_runs() { [ -p keys ] && [ ! -e pump.out.0 ] && { dfs_job_alive || ! dfs_job_recorded pid; }; }

# Offers the pump a FIFO, which it takes between two passes; see tap.sh. Until then we follow the log.
# The pump of release 0.1 never takes it.
dfs_show_output() {
  trap exit HUP TERM
  dfs_idle=0
  # The pump renames it as soon as it is offered, so it is opened first.
  mkfifo "new.$dfs_id" && exec 3<>"new.$dfs_id" && exec 4<"new.$dfs_id" &&
    mv "new.$dfs_id" "tap.$dfs_id" || return
  while :; do
    dfs_pump_runs
    dfs_has_ended=$?
    dfs_measure_output
    [ -p "tap.$dfs_id" ] || break
    dfs_show_until "$dfs_size"
    [ "$dfs_has_ended" = 0 ] || return
    sleep "0.$((dfs_idle < 100 ? 0 : dfs_idle < 700 ? 1 : 3))2" || sleep 1
  done
  [ -p keys ] && read -r dfs_size <&4 || return
  dfs_show_until "$dfs_size"
  exec cat <&4 3>&-
}

# dfs_enter_shell LINK ROWS COLUMNS RESET takes the shell over from any other client. RESET is printed
# at the end, for the client's terminal.
dfs_enter_shell() {
  dfs_job_enter "$1" || return 137
  trap : HUP TERM
  dfs_guest=
  read -r dfs_guest <guest
  echo "$dfs_id" 1<>guest
  [ -z "$dfs_guest" ] || dfs_signal_marked HUP "$dfs_guest"
  dfs_measure_output
  dfs_shown=$dfs_size
  dfs_resize_shell "$2" "$3"
  echo "$dfs_id $dfs_shown"

  exec 8<&0
  dfs_show_output 8<&- &
  dfs_viewer=$!
  { dfs_copy_keys && kill "$dfs_viewer"; } 1<>keys &
  wait "$dfs_viewer" || kill "$dfs_viewer"
  kill -USR1 $!
  wait
  rm -f "new.$dfs_id" "tap.$dfs_id"
  printf %s "$4"
  if read -r dfs_guest <guest && [ "$dfs_guest" != "$dfs_id" ]; then
    printf '\r\n[differently: the shell was entered from elsewhere]\r\n'
    return
  fi
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    dfs_job_recorded exit && return "$dfs_recorded"
    dfs_job_alive && sleep 0.1
  done
  return 137
}
