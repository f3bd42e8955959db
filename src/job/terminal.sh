# shellcheck shell=sh
# The holder opens a pty, runs the script $dfs_file on it, and relays it to our stdin and stdout.
. src/job/tied.sh
. src/job/spool.sh
. src/job/keys.sh
. src/job/sleep.sh

# Only some shells pass a hang-up on to their jobs.
dfs_hang_up() {
  read -r _ dfs_holder _ dfs_leader <"$dfs_record" || return
  read -r _ _ _ _ dfs_our_group _ </proc/self/stat
  for dfs_process in /proc/[0-9]*; do
    read -r dfs_line <"$dfs_process/stat" || continue
    dfs_line=${dfs_line##*) ? }
    case ${dfs_line#* } in "$dfs_our_group "*) continue ;; esac
    case ${dfs_line#* * } in
    "$dfs_leader "*) kill -HUP "${dfs_process##*/}" && kill -CONT "${dfs_process##*/}" ;;
    esac
  done
  return 0
}

dfs_hold_with_script() {
  export dfs_shell="${SHELL-}"
  SHELL=/bin/sh script -qefc "exec sh \"\$dfs_file\"" /dev/null
}

# The end of stdin means that the user has gone, which script would take for Ctrl-D.
dfs_hold_until_hangup() {
  mkfifo "$dfs_record.keys" || return
  exec 8<&0 9<>"$dfs_record.keys"
  rm -f "$dfs_record.keys"
  {
    dfs_copy_keys
    [ -e "$dfs_record" ] || dfs_sleep 2
    dfs_hang_up && dfs_sleep 2 && kill -KILL "$dfs_holder"
  } >&9 &
  dfs_hold_with_script <&9 8<&- 9<&-
  set -- $?
  kill -USR1 $!
  wait $!
  return "$1"
}

# dfs_hold ID LINK HOLDER PYTHON. LINK is a named shell's, and otherwise empty.
dfs_hold() {
  export dfs_file="$dfs_scratch/u.$1.sh" dfs_record="$dfs_scratch/y.$1"
  [ -z "$2" ] || { dfs_job_enter "$2" && dfs_record=$dfs_dir/terminal && exec <>keys; } || return
  trap : HUP TERM
  case $3$2 in
  python3*) python3 -ISc "$4" "$dfs_file" ;;
  script) dfs_hold_until_hangup ;;
  script*) dfs_hold_with_script ;;
  # The adapter's own terminal. An interactive shell in it would never give it back to us.
  *) trap : INT QUIT && sh "$dfs_file" 2>&1 ;;
  esac
  set -- $?
  dfs_hang_up
  rm -f "$dfs_record"
  return "$1"
}

# dfs_guard ID. Engines leave a terminal's programs running when its client dies. So this waits on a
# stream of its own for the end of stdin, and hangs up on the terminal's session.
dfs_guard() {
  unset DIFFERENTLY_JOB
  dfs_record=$dfs_scratch/y.$1
  cat >/dev/null
  dfs_hang_up && kill -HUP "$dfs_holder"
  rm -f "$dfs_record"
}
