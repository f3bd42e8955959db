# shellcheck shell=sh
# Lists, reads, signals and removes jobs. Each function is safe to repeat.
. src/job/spool.sh
. src/job/parts.sh
. src/job/processes.sh

# dfs_await TRIES COMMAND waits until the command succeeds or the supervisor has ended.
dfs_await() {
  dfs_tries=$1
  until "$2" || ! dfs_job_alive; do
    [ $((dfs_tries -= 1)) -gt 0 ] && sleep 0.05 || return
  done
}

dfs_pumps_are_idle() { dfs_pump_is_idle out && dfs_pump_is_idle err; }

# dfs_first_kept STREAM sets dfs_first to the offset before which all has been dropped.
dfs_first_kept() {
  dfs_first=0
  set -- "$1" "$1".1*
  [ -s "$1" ] || ! dfs_is_part "$2" || dfs_first=$((${2#*.} - dfs_part_bias))
}

dfs_job_status() {
  dfs_status='running 0'
  # Check for the process before the exit code, since a job writes the code before it exits.
  dfs_job_recorded pid && ! dfs_job_alive && dfs_status='killed 137'
  dfs_job_recorded exit || return
  dfs_status="exited $dfs_recorded"
  [ ! -e stop ] || dfs_status="killed $dfs_recorded"
  [ ! -e timed_out ] || dfs_status="timed_out $dfs_recorded"
  # A job is not listed as ended before all its output is stored.
  dfs_await 10 dfs_pumps_are_idle
}

# dfs_job_describe NAME prints its line on descriptor 3, and the paths of its last parts on stdout.
dfs_job_describe() {
  dfs_job_status
  dfs_meta='' dfs_cut=0 dfs_ranges=''
  for dfs_stream in out err; do
    dfs_first_kept $dfs_stream
    dfs_find_part $dfs_stream
    dfs_ranges="$dfs_ranges $dfs_first $dfs_base"
    [ ! -s "$dfs_part" ] || printf '%s\0' "$dfs_dir/$dfs_part"
    [ ! -e cut.$dfs_stream ] || dfs_cut=1
  done
  read -r dfs_meta <meta
  echo "$1 ${dfs_dir##*.} $dfs_status $dfs_cut$dfs_ranges $dfs_meta" >&3
}

dfs_job_describe_all() {
  for dfs_place in "$dfs_spools/" "$dfs_fallback" "$dfs_scratch/"; do
    for dfs_entry in "$dfs_place"[jn]."$1".*; do
      dfs_job_cd "$dfs_entry" || continue
      dfs_entry=${dfs_entry#"$dfs_place"}
      case $dfs_entry in
      n.*) dfs_job_describe "${dfs_entry#n.*.}" ;;
      *) ! dfs_job_recorded exit && dfs_job_alive && dfs_job_describe - ;;
      esac
    done
    [ "$dfs_place" != "$dfs_fallback" ] || [ "$dfs_spools" != "$dfs_scratch" ] || break
  done
}

# dfs_job_list TAG prints "NAME ID STATUS CODE CUT OUT_FIRST OUT_BASE ERR_FIRST ERR_BASE META" for
# each started job, and with the name "-" for each exec that runs. Then it prints "+ SIZE PATH" for
# each part that starts at a BASE, so that the number of processes does not grow with the list.
dfs_job_list() {
  exec 3>&1
  dfs_sizes=$(dfs_job_describe_all "$1" | xargs -0 -r stat -c '+ %s %n')
  printf '%s\n' "$dfs_sizes"
}

# dfs_job_read SPOOL STREAM OFFSET COUNT prints the offset that it starts at, and some bytes.
dfs_job_read() {
  dfs_job_enter "$1" || { echo gone && return; }
  dfs_first_kept "$2"
  dfs_at=$(($3 > dfs_first ? $3 : dfs_first))
  dfs_find_part "$2" $dfs_at
  echo $dfs_at
  dfs_copy_part $((dfs_at - dfs_base)) "$4" <"$dfs_part"
}

# dfs_job_end [now], in a spool. What a tied job's terminal leaves in the background is spared.
dfs_job_end() {
  dfs_job_recorded exit || true >stop
  dfs_job_alive || return 0
  set -- "$dfs_recorded" "$1"
  case ${dfs_dir##*[/~]} in
  t.*) dfs_end_processes "${dfs_dir##*.}" '' ;;
  *) dfs_end_processes "${dfs_dir##*.}" "$@" ;;
  esac
  # The supervisor goes on while a process that we may not signal holds its pipes.
  dfs_await 100 false || { dfs_signal_family KILL; kill -KILL "-$1"; }
}

# dfs_job_signal SIGNAL TAG NAME_OR_ID REQUEST. END is SIGTERM and then SIGKILL. Those two reach all
# descendants. Another signal reaches only the job's session, and a repeated request sends none.
dfs_job_signal() {
  dfs_signal=$1
  if ! { dfs_job_enter "j.$2.$3" || dfs_job_enter "n.$2.$3" || dfs_job_enter "k.$2.$3"; } ||
    { [ "$dfs_signal" != END ] && ! dfs_job_recorded pid; }; then
    echo gone
    return
  fi
  case $dfs_signal in
  END) dfs_job_end '' ;;
  KILL) dfs_job_end now ;;
  *)
    dfs_family=
    [ ! -e "sent.$4" ] && ! dfs_job_recorded exit && dfs_job_alive &&
      dfs_adopt "$dfs_recorded" && dfs_adopt_relatives
    true >"sent.$4"
    dfs_signal_family "$dfs_signal"
    ;;
  esac
  echo ok
}

# dfs_job_discard SPOOL [LINK] ends and removes a job. By now the name may be another job's.
dfs_job_discard() {
  ! dfs_job_enter "$1" || { dfs_job_end ''; rm -rf "$dfs_dir"; }
  [ -z "$2" ] || dfs_job_enter "$2" || rm -f "$dfs_spools/$2" "$dfs_scratch/$2"
}

# dfs_job_untie ID gives a terminal 2 s to hang up, since a SIGTERM makes script leave a zombie.
dfs_job_untie() {
  for _ in 0 1 2 3 4 5 6 7 8 9; do [ ! -e "$dfs_scratch/y.$1" ] || sleep 0.2; done
  dfs_signal_marked TERM "$1"
}

# dfs_job_spend SPOOL keeps a request that is still on its way from starting the job.
dfs_job_spend() { : "${dfs_session:?}" && true >"$dfs_spools/${dfs_session##*/}/$1"; }

# dfs_job_dismiss_waiter SPOOL WAITER ends that poll.
dfs_job_dismiss_waiter() { dfs_job_enter "$1" && true >"left.$2"; }
