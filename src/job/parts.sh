# shellcheck shell=sh
# Output starts in the file STREAM, and may go on in parts STREAM.N. N is the part's offset plus
# this, so that the names sort.
dfs_part_bias=1000000000000000

# Whether a glob has matched. The pump may have dropped the part since, but its offset still counts.
dfs_is_part() { [ "${1%[0-9]}" != "$1" ]; }

# dfs_find_part STREAM [OFFSET] sets dfs_part and its offset, dfs_base, to the part that holds OFFSET
# or to the last one.
dfs_find_part() {
  dfs_part=$1 dfs_base=0
  for dfs_next in "$1".1*; do
    dfs_is_part "$dfs_next" && [ $((${dfs_next#*.} - dfs_part_bias)) -le "${2:-$dfs_part_bias}" ] &&
      dfs_part=$dfs_next dfs_base=$((${dfs_next#*.} - dfs_part_bias))
  done
}

# dfs_copy_part SKIP COUNT
dfs_copy_part() {
  [ "$1" = 0 ] || dd bs=1 skip="$1" count=0
  head -c "$2"
}

# dfs_job_copy STREAM OFFSET COUNT, with the first part as stdin
dfs_job_copy() {
  dfs_at=$2 dfs_end=$(($2 + $3)) dfs_part='' dfs_base=0
  for dfs_next in "$1".1* ''; do
    dfs_stop=$dfs_end
    ! dfs_is_part "$dfs_next" || dfs_stop=$((${dfs_next#*.} - dfs_part_bias))
    set -- $((dfs_at - dfs_base)) $(((dfs_stop < dfs_end ? dfs_stop : dfs_end) - dfs_at))
    if [ "$2" -gt 0 ]; then
      if [ -z "$dfs_part" ]; then dfs_copy_part "$@"; else dfs_copy_part "$@" <"$dfs_part"; fi
      dfs_at=$((dfs_at + $2))
    fi
    dfs_part=$dfs_next dfs_base=$dfs_stop
  done
}

# A pump that is blocked has emptied its pipe. The pump of log.sh runs one dd after another, so a dd
# that has exited does not show that the pipe is empty.
dfs_pump_is_idle() {
  dfs_if_dead=0
  dfs_job_recorded "pump.$1" || { dfs_if_dead=1 && read -r dfs_recorded <"live.$1"; } || return
  read -r _ _ dfs_run_state _ <"/proc/$dfs_recorded/stat" || return "$dfs_if_dead"
  [ "$dfs_run_state" != R ] && [ "$dfs_run_state" != D ] && [ "$dfs_if_dead$dfs_run_state" != 1Z ]
}
