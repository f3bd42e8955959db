# shellcheck shell=sh
# Finds and signals a job's processes, its family. They have DIFFERENTLY_JOB=ID in their environment,
# or have a parent, a group leader or a session leader in the family. grep searches /proc, since the
# shell would read it byte by byte. BusyBox's grep -F would stop at the first NUL.

# dfs_is_running PID sets dfs_group. A zombie does not count, nor a process that we may not signal.
dfs_is_running() {
  read -r dfs_line <"/proc/$1/stat" && kill -0 "$1" || return
  dfs_line=${dfs_line##*) }
  dfs_group=${dfs_line#* * }
  dfs_group=${dfs_group%% *}
  [ "${dfs_line%% *}" != Z ]
}

# dfs_adopt "PID..." adds those that run to $dfs_family, and makes $dfs_new a pattern for them. Each
# may also be a file in /proc/PID.
dfs_adopt() {
  dfs_pids=$1 dfs_new=
  for dfs_pid in $dfs_pids; do
    dfs_pid=${dfs_pid#/proc/}
    dfs_pid=${dfs_pid%/*}
    case "$dfs_family " in *" $dfs_pid "*) continue ;; esac
    dfs_is_running "$dfs_pid" && dfs_family="$dfs_family $dfs_pid" dfs_new="$dfs_new|$dfs_pid"
  done
}

# Adds the children, groups and sessions of those that were added last.
dfs_adopt_relatives() {
  [ -n "$dfs_new" ] &&
    dfs_adopt "$(grep -lsE "\) . ([0-9]+ ){0,2}(${dfs_new#|}) " /proc/[0-9]*/stat)"
}

# dfs_find_family ID [PID] renews $dfs_family; with no PID, by the environment alone. $dfs_commands
# is the family without the supervisor and its helpers, which end when the others have.
dfs_find_family() {
  dfs_pids="${dfs_family:-$2} $(grep -ls "DIFFERENTLY_JOB=$1" /proc/[0-9]*/environ)"
  dfs_family='' dfs_commands=''
  dfs_adopt "$dfs_pids"
  [ -z "$2" ] || for _ in 1 2 3 4 5 6 7 8; do dfs_adopt_relatives || break; done
  set --
  for dfs_pid in $dfs_family; do set -- "$@" "/proc/$dfs_pid/environ"; done
  dfs_helpers=$(grep -ls dfs_supervisor= /dev/null "$@")
  for dfs_pid in $dfs_family; do
    case $dfs_helpers in */$dfs_pid/*) ;; *) dfs_commands="$dfs_commands $dfs_pid" ;; esac
  done
}

# dfs_signal_family SIGNAL. Signalling a whole group also reaches a child that is being forked.
dfs_signal_family() {
  dfs_signalled=
  for dfs_pid in $dfs_family; do
    dfs_is_running "$dfs_pid" || continue
    case "$dfs_family " in *" $dfs_group "*) dfs_pid=-$dfs_group ;; esac
    case "$dfs_signalled " in *" $dfs_pid "*) continue ;; esac
    dfs_signalled="$dfs_signalled $dfs_pid"
    kill "-$1" "$dfs_pid" && kill -CONT "$dfs_pid"
  done
}

# dfs_signal_marked SIGNAL ID
dfs_signal_marked() {
  dfs_family=
  dfs_find_family "$2" ''
  dfs_signal_family "$1"
}

# Waits for $dfs_commands to end. It fails once $dfs_slept, in hundredths of a second, is 10 s.
dfs_await_commands() {
  for dfs_pid in $dfs_commands; do
    while [ "$dfs_slept" -lt 1000 ] && dfs_is_running "$dfs_pid"; do
      dfs_delay=$((dfs_slept < 200 ? dfs_slept / 10 + 2 : 25))
      sleep "0.$((dfs_delay / 10))$((dfs_delay % 10))" || { sleep 1; dfs_delay=100; }
      dfs_slept=$((dfs_slept + dfs_delay))
    done
  done
  [ $((dfs_slept += 2)) -lt 1000 ]
}

# dfs_end_processes ID [PID [now]] sends SIGTERM, and SIGKILL after 10 s or now.
dfs_end_processes() {
  dfs_family='' dfs_slept=0
  [ -d /proc/self ] || kill -TERM "-$2"
  while [ -z "$3" ]; do
    dfs_find_family "$1" "$2"
    dfs_signal_family TERM
    [ -n "$dfs_commands" ] || return 0
    dfs_await_commands || break
  done
  for _ in 1 2 3 4 5; do
    dfs_find_family "$1" "$2"
    [ -n "$dfs_commands" ] || break
    for dfs_pid in $dfs_commands; do kill -KILL "$dfs_pid"; done
  done
}
