# shellcheck shell=sh disable=SC2154,SC2034
# Jobs that have a name: a link from it to the spool. All of this is safe to repeat.

# dfs_first_kept STREAM sets dfs_first to the offset before which all has been dropped.
dfs_first_kept() {
  dfs_first=0
  set -- "$1" "$1".1*
  [ -s "$1" ] || ! dfs_is_part "$2" || dfs_first=$((${2#*.} - dfs_part_bias))
}

# Waits for the pumps, so that a job is not listed as ended before all its output is stored.
dfs_started_await_output() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    dfs_job_pump_idle out && dfs_job_pump_idle err && return
    dfs_job_alive && sleep 0.05 || return
  done
}

dfs_started_status() {
  dfs_status=running dfs_code=0
  # Check for the process before the exit code, since a job writes the code before it exits.
  dfs_job_recorded pid && ! dfs_job_alive && dfs_status=killed dfs_code=137
  dfs_job_recorded exit || return
  dfs_status=exited dfs_code=$dfs_recorded
  [ ! -e stop ] || dfs_status=killed
  [ ! -e timed_out ] || dfs_status=timed_out
  dfs_started_await_output
}

# dfs_started_list PREFIX prints, for each, "NAME ID STATUS CODE CUT OUT_FIRST OUT_SIZE ERR_FIRST
# ERR_SIZE", and then its meta file.
dfs_started_list() {
  dfs_limit=0 dfs_out_at=0 dfs_err_at=0
  for dfs_link in "$dfs_scratch/$1"*; do
    cd -P "$dfs_link" || continue
    dfs_dir=$PWD dfs_meta='' dfs_cut=0
    dfs_started_status
    dfs_first_kept out
    dfs_out_first=$dfs_first
    dfs_first_kept err
    dfs_job_measure
    [ ! -e cut.out ] && [ ! -e cut.err ] || dfs_cut=1
    read -r dfs_meta <meta
    echo "${dfs_link##*/"$1"} ${dfs_dir##*.} $dfs_status $dfs_code $dfs_cut" \
      "$dfs_out_first $dfs_out $dfs_first $dfs_err $dfs_meta"
  done
}

# dfs_started_read SPOOL STREAM OFFSET COUNT prints the offset that it starts at, and some bytes.
dfs_started_read() {
  dfs_job_enter "$1" || { echo gone && return; }
  dfs_first_kept "$2"
  dfs_at=$(($3 > dfs_first ? $3 : dfs_first)) dfs_part=$2 dfs_base=0
  for dfs_next in "$2".1*; do
    dfs_is_part "$dfs_next" || break
    [ $((${dfs_next#*.} - dfs_part_bias)) -le $dfs_at ] || break
    dfs_part=$dfs_next dfs_base=$((${dfs_next#*.} - dfs_part_bias))
  done
  echo $dfs_at
  dfs_job_copy_part $((dfs_at - dfs_base)) "$4" <"$dfs_part"
}

# dfs_started_remove SPOOL LINK. By now the name may be another job's.
dfs_started_remove() {
  dfs_job_kill "$1"
  dfs_job_remove "$1"
  [ -d "$dfs_scratch/$2" ] || rm -f "$dfs_scratch/$2"
}
