# shellcheck shell=sh
# Runs a batch at most once. Batch N takes its turn by renaming turn.N-1 to turn.N, so a repeat or
# a straggler finds that done. Its records are empty files, which fit on a full disk. The notes:
#   P SEQ       every change up to SEQ has landed, but for those with a K
#   K SEQ       the batch went past this change, which failed or depends on one that did
#   F SEQ TEXT  its step failed
#   C SEQ       someone else had changed its file
#   M SEQ       its name led to another file than it assumed, or to none
#   I SEQ...=INO...   the inodes of their files
#   D, W TEXT   the data was damaged on the way, or could not be written
#   G           the session is gone though there is room for one, so someone removed it
#   Q           the rest comes from the records of an earlier run, which keep only P and K
#   R WORD      the outcome: finished, busy, interrupted or unrecorded
. src/shell/record.sh
. src/shell/write/steps.sh

dfs_newline='
'

landed() {
  printf 'P %s\0' "$1"
  true >"$record.done.$1"
  return 0
}

attempt() { { complaint=$(set -f && run 2>&1); } 3>&1 && landed "$seq"; }

go_past() {
  true >"$record.left.$seq" || [ -n "$unrecorded" ] || return
  eval "left_$seq=1"
  printf 'K %s\0' "$seq"
}

# From here on, a step that fails holds up only those that depend on it.
go_on_after_failures() { dfs_go_on=1; }

# step SEQ [EARLIER_SEQ...] runs one change, unless one that it depends on has not landed. It fails
# if the batch must end here.
step() {
  seq=$1
  shift
  for earlier; do
    eval "[ -z \"\$left_$earlier\" ]" || {
      go_past
      return
    }
  done
  attempt && return
  printf 'F %s %.2000s\0' "$seq" "$complaint"
  [ -n "$dfs_go_on" ] && go_past
}

# group LAST_SEQ runs several changes at once. If it fails, they can all be sent again.
group() {
  seq=$1
  attempt
}

# A series is for changes that must not run twice, so it says itself when each has landed. If it
# fails, the rest can be sent again.
series() { (set -f && run) 3>&1; }

# look_at_all PATH... is for a series of changes to these files, each of which starts with next_file.
look_at_all() { read_facts "$@" && dfs_lines=$facts; }

# next_file SEQ
next_file() {
  seq=$1 theirs='' found='' folder_before=''
  dfs_known=${dfs_lines%%"$dfs_newline"*} dfs_lines=${dfs_lines#*"$dfs_newline"}
}

# The steps read $blob through a descriptor, so that a cleaner of /tmp cannot take it from them.
open_blob() {
  command exec 5<"$blob_name" || return
  blob=/proc/self/fd/5
  [ -f $blob ] || blob=$blob_name
}

# dfs_from_blob POSITION [FILE]: the steps follow the data.
dfs_from_blob() {
  blob_name=${2:-$blob_name}
  complaint=$(umask 77 && dfs_unpack "$blob_name" 2>&1)
  case $? in
  0) if open_blob; then eval "$(tail -c +$(($1 + 1)) "$blob")"; else printf 'D\0'; fi ;;
  1) printf 'W %.2000s\0' "$complaint" ;;
  *) printf 'D\0' ;;
  esac
}

# dfs_name_runner PID sets $runner to the record that says that this process runs the batch. The
# name has its start time, since a container that is restarted hands out the same pids again.
dfs_name_runner() {
  runner=$record.pid.$1
  read -r facts <"/proc/$1/stat" || return 0
  for fact in ${facts##*) }; do set -- "$@" "$fact"; done
  runner=$record.pid.${21}.$1
}

dfs_is_running() {
  for file in "$record".pid.*; do
    pid=${file##*.}
    dfs_name_runner "$pid"
    case $file in "$runner" | "$record.pid.$pid") kill -0 "$pid" && return ;; esac
  done
  return 1
}

dfs_report_earlier_run() {
  rm -f "$runner"
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    if [ -e "$record.end" ] || ! dfs_is_running; then break; fi
    sleep 0.1
  done
  outcome=interrupted
  ! dfs_is_running || outcome=busy
  [ ! -e "$record.end" ] || outcome=finished
  [ $outcome != interrupted ] || [ ! -s "$record.staged" ] || xargs -0 rm -f <"$record.staged"
  printf 'Q\0'
  for file in "$record".left.*; do [ ! -e "$file" ] || printf 'K %s\0' "${file##*.}"; done
  for file in "$record".done.*; do [ ! -e "$file" ] || printf 'P %s\0' "${file##*.}"; done
  printf 'N\0'
  dfs_find "$record.end" -maxdepth 0
  printf 'R %s\0' $outcome
}

# dfs_batch SESSION NUMBER [unrecorded] runs dfs_steps.
dfs_batch() {
  record=$1/batch.$2
  blob_name=$record.blob
  unrecorded=$3
  umask 22
  dfs_name_runner $$
  true >"$runner"
  if mv "$1/turn.$(($2 - 1))" "$1/turn.$2" || [ -n "$unrecorded" ]; then
    # A variable of the sandbox's own must not pass for one of the steps'.
    theirs='' found='' spared='' folder_before='' dfs_go_on=''
    dfs_steps
    exec 5<&-
    rm -f "$blob_name" "$1/batch.$(($2 - 1))".*
    dfs_clock "$record.end"
    printf 'R finished\0'
  elif [ -e "$1/turn.$2" ]; then
    dfs_report_earlier_run
  else
    rm -f "$runner"
    trial=$dfs_scratch/r.$dfs_mark.$$.trial
    # The cleaner may still be at work, and remove the trial too.
    complaint=$(umask 77 && mkdir -p "$trial" 2>&1 && { true >"$trial/turn"; } 2>&1)
    case $complaint in '' | *'No such file'* | *nonexistent*) printf 'G\0' ;; esac
    rm -rf "$trial"
    printf 'R unrecorded\0'
  fi
}
