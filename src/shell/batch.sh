# shellcheck shell=sh disable=SC2154
# Runs a batch at most once. Batch N takes its turn by renaming turn.N-1 to turn.N, so a repeat or
# a straggler finds that done. Its records are empty files, which fit on a full disk. The notes:
#   P SEQ    every change up to SEQ has landed
#   F TEXT   the step after those failed
#   D, W TEXT   its data was damaged on the way, or could not be written
#   R WORD   the outcome: finished, busy, interrupted or unrecorded

step() {
  if complaint=$(run 2>&1); then
    printf 'P %s\0' "$1"
    true >"$record.done.$1"
    return 0
  fi
  printf 'F %.2000s\0' "$complaint"
  return 1
}

# dfs_from_blob POSITION: the steps follow the data.
dfs_from_blob() {
  complaint=$(umask 77 && dfs_unpack "$blob" 2>&1)
  case $? in
  0) eval "$(tail -c +$(($1 + 1)) "$blob")" ;;
  1) printf 'W %.2000s\0' "$complaint" ;;
  *) printf 'D\0' ;;
  esac
}

dfs_is_running() {
  for file in "$record".pid.*; do kill -0 "${file##*.}" && return; done
  return 1
}

dfs_report_earlier_run() {
  rm -f "$record.pid.$$"
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    if [ -e "$record.end" ] || ! dfs_is_running; then break; fi
    sleep 0.1
  done
  outcome=interrupted
  ! dfs_is_running || outcome=busy
  [ ! -e "$record.end" ] || outcome=finished
  for file in "$record".done.*; do [ ! -e "$file" ] || printf 'P %s\0' "${file##*.}"; done
  printf 'N\0'
  dfs_find "$record.end" -maxdepth 0
  printf 'R %s\0' $outcome
}

# dfs_batch SESSION NUMBER [unrecorded] runs dfs_steps.
dfs_batch() {
  record=$1/batch.$2
  blob=$record.blob
  umask 22
  true >"$record.pid.$$"
  if mv "$1/turn.$(($2 - 1))" "$1/turn.$2" || [ -n "$3" ]; then
    dfs_steps
    rm -f "$blob" "$1/batch.$(($2 - 1))".*
    dfs_clock "$record.end"
    printf 'R finished\0'
  elif [ -e "$1/turn.$2" ]; then
    dfs_report_earlier_run
  else
    rm -f "$record.pid.$$"
    printf 'R unrecorded\0'
  fi
}
