# shellcheck shell=sh
# Claims a job's name and starts it. A refusal is one word, and means that this request ran nothing.
# The body defines `dfs_job_unpack SPOOL`, which stores the job's uploads.
. src/job/poll.sh
. src/job/variables.sh

# dfs_job_define SUPERVISOR SETUP COMMAND CWD META FIFOS LINK CHECK_SESSION PARENT. The first three
# are shell text; for PARENT see dfs_job_start.
dfs_job_define() {
  dfs_supervisor=$1 dfs_setup=$2 dfs_command=$3 dfs_cwd=$4 dfs_meta=$5 dfs_fifos=$6 dfs_link=$7
  dfs_check_session=$8 dfs_parent=$9 dfs_spent=${dfs_session:?}
  dfs_spent=$dfs_spools/${dfs_spent##*/}
}

# dfs_job_make_spool DIR [anyway] fails with 2 if another request has the claim.
dfs_job_make_spool() {
  dfs_dir=$1 dfs_anyway=$2
  if ! mkdir -m 700 "$1"; then
    [ -d "$1" ] && return 2
    return 1
  fi
  set -- bell pipe.out pipe.err
  for dfs_fifo in $dfs_fifos; do set -- "$@" "$dfs_fifo"; done
  cd "$dfs_dir" && mkfifo "$@" && true >out && true >err &&
    { echo "$dfs_meta" >meta || [ -n "$dfs_anyway" ]; } && return
  rm -rf "$dfs_dir"
  return 1
}

# A full disk must not stop the command that frees it.
dfs_job_claim() {
  dfs_job_make_spool "$dfs_spools/$1"
  case $? in 0) return ;; 2) return 2 ;; esac
  dfs_job_make_spool "$dfs_fallback$1"
  case $? in 0) return ;; 2) return 2 ;; esac
  dfs_job_make_spool "$dfs_spools/$1" anyway
}

# Runs in a subshell. The scripts are passed in the environment, where neither ps nor pkill -f sees
# them. A shell's & would make the command ignore SIGINT, so it comes last. A setsid forks if it
# already leads a group.
dfs_job_launch() {
  exec 3<&- 5<>bell 6>>out 7>>err 8<&-
  dfs_restore_locale
  unset DFS_CALL
  export dfs_supervisor dfs_command dfs_setup DIFFERENTLY_JOB="${1##*.}"
  if [ -e setup ] || [ -e command ]; then export dfs_spool="$dfs_dir"; fi
  set -- sh -c "eval \"\$dfs_supervisor\"" job "${1##*.}"
  [ -z "$dfs_parent" ] || exec setsid "$@"
  exec >/dev/null
  if command -v setsid; then
    setsid -f "$@" || setsid setsid "$@"
  else
    [ -z "${BASH_VERSION-}" ] || set -m
    "$@" &
  fi
}

dfs_job_refusal() {
  if [ -e "$dfs_spent/$1" ]; then
    echo spent
  elif [ -n "$dfs_check_session" ] && ! { [ -d "$dfs_session" ] && [ -d "$dfs_spent" ]; }; then
    echo wiped
  elif ! command -v mkfifo >/dev/null; then
    echo nofifo
  else
    dfs_command_refusal "$dfs_cwd"
  fi
}

# dfs_job_take_name LINK fails with 3 if another job has that name.
dfs_job_take_name() {
  [ ! -d "$dfs_scratch/$1" ] || return 3
  set -- "$dfs_spools/$1"
  [ ! -L "$1" ] || [ -d "$1" ] || rm -f "$1"
  ln -sn "$dfs_dir" "$1" && return
  [ -L "$1" ] && return 3
  return 1
}

# Removes the spools of jobs that ended and were not collected for a day.
dfs_job_sweep() {
  find "$dfs_spools" "$dfs_scratch" -mindepth 1 -maxdepth 1 -name '[jt].*' -mtime +0 |
    while read -r dfs_old; do
      dfs_job_enter "${dfs_old##*/}" && ! dfs_job_alive && rm -rf "$dfs_dir"
    done
}

# Runs in a pipeline with the supervisor, whose parent thus waits for both. If the job goes on, a
# stream is served from here until it ends. A one-shot request has to end, and so ends that parent.
dfs_job_attend() {
  read -r dfs_child
  read -r dfs_server _ </proc/self/stat
  echo "$dfs_server" >server
  dfs_hung_up=0
  dfs_job_report "$@"
  exec 3<&- 6<&- 7<&-
  [ "$dfs_hung_up" = 0 ] || dfs_child=
  if [ "$dfs_parent" = stream ]; then
    dfs_serve_beside "$dfs_child"
  elif [ -n "$dfs_child" ]; then
    kill -KILL "$dfs_self"
  fi
}

# dfs_job_start NAME, and the arguments of dfs_job_report. An orphan stays a zombie if process 1
# reaps nothing, so with a PARENT of "stream" or "request" this shell is the supervisor's parent.
dfs_job_start() {
  dfs_job_enter "$1" && { dfs_job_poll "$@"; return; }
  dfs_job_refusal "$1" && return
  dfs_job_claim "$1"
  case $? in
  1) echo full && return ;;
  2) dfs_job_poll "$@"; return ;;
  esac

  dfs_job_unpack "$dfs_dir" && { [ ! -p more ] || true >>in.0; } &&
    { [ -z "$dfs_link" ] || dfs_job_take_name "$dfs_link"; }
  case $? in 0) dfs_line= ;; 1) dfs_line=full ;; 3) dfs_line=taken ;; *) dfs_line=damaged ;; esac
  # Checked after the claim: an earlier kill has made this file, and a later one finds the spool.
  [ -e "$dfs_spent/$1" ] && dfs_line=spent
  if [ -n "$dfs_line" ]; then
    rm -rf "$dfs_dir"
    echo "$dfs_line"
    return
  fi

  dfs_job_open
  dfs_name=$1
  shift
  command -v setsid >/dev/null && read -r dfs_self _ </proc/self/stat || dfs_parent=
  if [ -n "$dfs_parent" ]; then
    dfs_job_launch "$dfs_name" | dfs_job_attend "$@"
    exit
  fi
  (dfs_job_launch "$dfs_name")
  dfs_job_report "$@"
}
