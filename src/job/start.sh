# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# Claims a job's name and starts it. A refusal is one word, and means that this request ran nothing.
# The body sets the variables that are not set here, and defines dfs_job_unpack.

# dfs_job_make_spool DIR [anyway] fails with 2 if another request has the claim.
dfs_job_make_spool() {
  dfs_dir=$1
  if ! mkdir -m 700 "$1"; then
    [ -d "$1" ] && return 2
    return 1
  fi
  if cd "$1" && mkfifo bell && true >out && true >err; then
    echo "$dfs_meta" >meta || [ $# = 2 ] && return
  fi
  rm -rf "$1"
  return 1
}

# A full disk must not stop the command that frees it.
dfs_job_claim() {
  dfs_job_make_spool "$dfs_scratch/$1"
  case $? in 0) return ;; 2) return 2 ;; esac
  dfs_job_make_spool "$dfs_fallback$1"
  case $? in 0) return ;; 2) return 2 ;; esac
  dfs_job_make_spool "$dfs_scratch/$1" anyway
}

# The scripts are passed in the environment, where neither ps nor pkill -f sees it. A shell's &
# would make the command ignore SIGINT, so it comes last. A setsid forks if it already leads a
# group.
dfs_job_launch() (
  exec >/dev/null 3<&- 5<>bell 6>>out 7>>err
  dfs_restore_locale
  export dfs_supervisor dfs_command dfs_setup
  # shellcheck disable=SC2016
  set -- sh -c 'eval "$dfs_supervisor"' job "${1##*.}" "$dfs_timeout" "$dfs_blocks" "$dfs_cwd" \
    "$dfs_variables"
  if command -v setsid; then
    setsid -f "$@" || setsid setsid "$@"
  elif [ -n "${BASH_VERSION-}" ]; then
    set -m
    "$@" &
  else
    DIFFERENTLY_JOB=$5 "$@" &
  fi
)

dfs_job_refusal() {
  if [ -e "$dfs_session/$1" ]; then
    echo spent
  elif [ -n "$dfs_check_session" ] && [ ! -d "$dfs_session" ]; then
    echo wiped
  elif ! command -v mkfifo >/dev/null; then
    echo nofifo
  else
    dfs_command_refusal
  fi
}

# dfs_job_take_name LINK SPOOL fails with 3 if another job has that name.
dfs_job_take_name() {
  [ ! -L "$1" ] || [ -d "$1" ] || rm -f "$1"
  ln -sn "$2" "$1" && return
  [ -L "$1" ] && return 3
  return 1
}

# Removes the spools of jobs that ended and were not collected for a day.
dfs_job_sweep() {
  find "$dfs_scratch" -mindepth 1 -maxdepth 1 -name '[jt].*' -mtime +0 | while read -r dfs_dir; do
    cd "$dfs_dir" && ! dfs_job_alive && rm -rf "$dfs_dir"
  done
}

# dfs_job_start NAME, and the arguments of dfs_job_report
dfs_job_start() {
  dfs_job_enter "$1" && { dfs_job_poll "$@"; return; }
  dfs_job_refusal "$1" && return
  dfs_job_claim "$1"
  case $? in
  1) echo full && return ;;
  2) dfs_job_poll "$@"; return ;;
  esac

  dfs_job_unpack "$dfs_dir"
  case $? in
  0) dfs_line= ;;
  1) dfs_line=full ;;
  3) dfs_line=taken ;;
  *) dfs_line=damaged ;;
  esac
  # Checked after the claim: an earlier kill has made this file, and a later one finds the spool.
  [ -e "$dfs_session/$1" ] && dfs_line=spent
  if [ -n "$dfs_line" ]; then
    rm -rf "$dfs_dir"
    echo $dfs_line
    return
  fi

  dfs_job_open
  dfs_job_launch "$1"
  shift
  dfs_job_report "$@"
}
