# shellcheck shell=sh disable=SC2154
# Kills and lists jobs, and stores variables. Each function is safe to repeat.

# dfs_job_kill NAME
dfs_job_kill() {
  if ! dfs_job_enter "$1"; then
    echo gone
    return
  fi
  dfs_job_recorded exit || true >stop
  if dfs_job_alive; then
    set -- "$dfs_recorded" "${1##*.}"
    dfs_job_signal TERM "$@"
    for dfs_delay in 0.05 0.05 0.1 0.2 0.3 0.3; do
      sleep $dfs_delay || sleep 1
      dfs_job_recorded exit && break
    done
    dfs_job_signal KILL "$@"
  fi
  echo ok
}

# dfs_job_list PREFIX prints "ID VERSION STARTED COMMAND" for each job that runs.
dfs_job_list() {
  for dfs_dir in "$dfs_scratch/$1"* "$dfs_fallback$1"*; do
    if cd "$dfs_dir" && ! dfs_job_recorded exit && dfs_job_alive; then
      dfs_line=
      read -r dfs_line <meta
      echo "${dfs_dir##*.} $dfs_line"
    fi
  done
}

# Appends to the stored variables. The last assignment wins.
dfs_store_variables() {
  dfs_new=$dfs_variables.$$
  dfs_line=$dfs_format
  [ ! -f "$dfs_variables" ] || read -r dfs_line <"$dfs_variables"
  if [ "$dfs_line" != "$dfs_format" ]; then
    echo newer
    return
  fi
  umask 77
  dfs_unpack "$dfs_new.in" &&
    { cat "$dfs_variables" || echo "$dfs_format" && cat "$dfs_new.in"; } >"$dfs_new" &&
    mv -f "$dfs_new" "$dfs_variables"
  case $? in
  0) echo ok ;;
  1) echo full ;;
  *) echo damaged ;;
  esac
  rm -f "$dfs_new" "$dfs_new.in"
}
