# shellcheck shell=sh
# A running job's input and heartbeats. It is safe to repeat.
. src/job/spool.sh

# dfs_job_beat NAME HEARTBEAT
dfs_job_beat() { dfs_job_enter "$1" && echo "$2" 1<>beat; }

dfs_job_has_piece() { [ -e "in.$1" ] || { read -r dfs_fed <fed && [ "$1" -lt "$dfs_fed" ]; }; }

# dfs_job_feed NAME N LAST adds what dfs_unpack writes as piece N, if that is not there yet.
dfs_job_feed() {
  if ! dfs_job_enter "$1" || dfs_job_recorded exit; then
    echo gone
    return
  fi
  if ! dfs_job_has_piece "$2"; then
    dfs_unpack "$dfs_dir/in.$$.new" && ln "in.$$.new" "in.$2"
    dfs_code=$?
    rm -f "in.$$.new"
    if ! dfs_job_has_piece "$2"; then
      if [ $dfs_code = 1 ]; then echo full; else echo damaged; fi
      return
    fi
  fi
  [ "$3" = 0 ] || true >"end.$(($2 + 1))"
  [ ! -p more ] || echo 1<>./more
  if [ "$3" = 0 ] && [ -s "in.$(($2 - 2))" ]; then echo busy; else echo ok; fi
}

# dfs_job_feed for input that is sent with a poll. It prints nothing unless it fails.
dfs_job_feed_first() {
  dfs_line=$(dfs_job_feed "$@")
  case $dfs_line in full | damaged) ! echo "$dfs_line" ;; esac
}
