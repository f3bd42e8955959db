# shellcheck shell=sh
# Overrides two functions of the pump of log.sh for a named shell: its output also goes to the
# client that entered it last, through a FIFO that the file "knock" names. See dfs_enter_shell in
# terminal.sh.
. src/job/supervise.sh

# Before 0.6, uutils' dd drops part of what it writes to a pipe on stdout. iflag=fullblock would cure
# that but hold a prompt back, so dd opens the pipe by name where it can.
dfs_dd_output=of=/proc/self/fd/1
[ "$(printf x | dd "$dfs_dd_output" 2>/dev/null)" = x ] || dfs_dd_output=

dfs_before_pass() {
  [ "$1" = out ] && [ -s knock ] && read -r dfs_tap <knock || return 0
  true >knock
  [ -p "$dfs_tap" ] || return 0
  exec 4<>"$dfs_tap"
  exec 3>"$dfs_tap" 4>&-
  dfs_tapped=1
  rm -f "$dfs_tap"
  cat out out.1* | tail -c 32768 >&3
}

# tee goes on with the log after the FIFO has lost its reader.
dfs_pass() {
  [ -n "${dfs_tapped-}" ] || exec 3>/dev/null
  {
    {
      LC_ALL=C dd bs=65536 count="$dfs_reads" ${dfs_dd_output:+"$dfs_dd_output"} <&8 2>&4 &
      echo $! 1<>"live.$1"
      wait $!
    } | tee -a "$dfs_part" >&3
  } 4>&1
  return 0
}
