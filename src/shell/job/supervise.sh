# shellcheck shell=sh disable=SC2154
# Runs in the spool, as the leader of the job's process group, and outlives the request.
# Arguments: ID TIMEOUT BLOCKS CWD VARIABLES. Descriptor 5 is the bell, 6 and 7 the output files.
# It outlives SIGTERM too, so as to record the exit code.

# Pipes, because a command that opens /dev/stderr would truncate a file.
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
    else
      read -r dfs_bell <&8
    fi
  done
}

dfs_watch() {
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

# shellcheck disable=SC1090
dfs_stored_variables() { [ ! -f "$dfs_variables" ] || . "$dfs_variables"; }

# What `command -v` prints, without the process that capturing it would take.
dfs_locate() {
  dfs_rest=$PATH:
  while [ -n "$dfs_rest" ]; do
    dfs_program=${dfs_rest%%:*}/$1 dfs_rest=${dfs_rest#*:}
    [ -f "$dfs_program" ] && [ -x "$dfs_program" ] && return
  done
  return 1
}

dfs_become_command() {
  dfs_locate bash || dfs_locate sh || dfs_program='sh'
  set -- "$dfs_program" "$dfs_command" "$dfs_setup" "$dfs_cwd"
  unset dfs_command dfs_setup dfs_supervisor
  eval "$3"
  cd "$4" || exit 126
  unset OLDPWD
  exec "$1" -c "$2" "${1##*/}"
}

dfs_run() {
  trap : HUP INT TERM
  (
    exec 2>&1 >&3 3>&- 5>&- 6>&- 7>&-
    dfs_become_command
  )
  dfs_code=$?
  true >"exit.$dfs_code"
  # The line reaches the request that waits even if the command has deleted the spool.
  echo "$dfs_code" >&5
  [ -z "$dfs_watcher" ] || kill -USR1 "$dfs_watcher"
  [ ! -p more ] || echo 1<>./more
}

dfs_pipeline() { { dfs_run | $dfs_pumper err >&7 3>&-; } 3>&1 | $dfs_pumper out >&6; }

dfs_id=$1 dfs_timeout=$2 dfs_blocks=$3 dfs_cwd=$4 dfs_variables=$5 dfs_watcher=
trap : HUP INT TERM
true >"pid.$$"
[ ! -e stop ] || exit
if [ "$dfs_timeout" != 0 ]; then
  dfs_watch 5>&- 6>&- 7>&- &
  dfs_watcher=$!
fi
if [ -p more ]; then
  dfs_feed 5>&- | dfs_pipeline
elif [ -f in.0 ]; then
  dfs_pipeline <in.0
else
  dfs_pipeline
fi
