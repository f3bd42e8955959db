# shellcheck shell=sh
# Wraps the output of dfs_main so that noise, loss and damage on the way are all noticed.
# The reply is a line "MARK KIND LENGTH MD5 PID", and for "text" and "twice" a line of base64.
# While a call runs, a process has its mark in DFS_CALL, by which we can tell that it is slow
# and not lost. That process is base64, since a job would inherit the variable and outlive the call.
. src/shell/transport/common.sh

dfs_raw() {
  (dfs_main) </dev/null 2>/dev/null
  printf %s "${dfs_mark:?}"
}

dfs_header() { printf '\n%s %s %s %.32s %s\n' "$dfs_mark" "$1" "$2" "$3" $$; }

# dfs_reply PRODUCER ROOM, where that function is dfs_raw or compresses its output. Text that exceeds
# ROOM waits in a file, to be fetched in pages. A checksum takes three processes, so a short text is
# sent twice instead.
dfs_reply() {
  dfs_text=$($1 | DFS_CALL=$dfs_mark base64 -w0)
  if [ ${#dfs_text} -le 1024 ]; then
    dfs_header twice $((2 * ${#dfs_text})) -
    printf '%s%s\n' "$dfs_text" "$dfs_text"
    return
  fi
  dfs_sum=$(printf %s "$dfs_text" | md5sum)
  if [ ${#dfs_text} -le "$2" ]; then
    dfs_header text ${#dfs_text} "$dfs_sum"
    printf '%s\n' "$dfs_text"
  elif dfs_need_scratch && printf %s "$dfs_text" >"$dfs_scratch/r.$dfs_mark.$$"; then
    dfs_header pages ${#dfs_text} "$dfs_sum"
  else
    rm -f "$dfs_scratch/r.$dfs_mark.$$"
    dfs_header full 0 "$dfs_sum"
  fi
}

# The same, for megabytes, which a shell's variable makes slow.
dfs_reply_long() {
  dfs_file=$dfs_scratch/r.$dfs_mark.$$
  if ! { dfs_need_scratch && $1 | DFS_CALL=$dfs_mark base64 -w0 >"$dfs_file"; }; then
    rm -f "$dfs_file"
    dfs_reply "$@"
    return
  fi
  dfs_size=$(($(wc -c <"$dfs_file")))
  if [ $dfs_size -gt "$2" ]; then
    dfs_header pages $dfs_size "$(md5sum <"$dfs_file")"
  else
    dfs_header text $dfs_size "$(md5sum <"$dfs_file")"
    cat "$dfs_file"
    rm -f "$dfs_file"
  fi
}

# The same, for a provider that can download a file. Such a call never starts a job.
dfs_reply_by_file() {
  dfs_file=$dfs_scratch/r.$dfs_mark.$$
  export DFS_CALL="$dfs_mark"
  if dfs_need_scratch && $1 >"$dfs_file"; then
    dfs_header file "$(($(wc -c <"$dfs_file")))" "$(md5sum <"$dfs_file")"
  else
    rm -f "$dfs_file"
    dfs_reply "$@"
  fi
}
