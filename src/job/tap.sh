# shellcheck shell=sh
# The supervisor of a named shell. Its pump also copies the output to the client that entered last,
# through the FIFO that enter.sh offers. The first line there is the offset that the copy starts at.
. src/job/supervise.sh
. src/job/screen/history.sh

dfs_before_pass() {
  [ -p "copy.$1" ] || { mkfifo "copy.$1" && exec 3>/dev/null; }
  [ "$1" = out ] && read -r dfs_guest <guest && [ -p "tap.$dfs_guest" ] && mv "tap.$dfs_guest" tap || return 0
  exec 4<>tap
  exec 3>tap 4>&-
  echo "$dfs_size" >&3
}

# Before 0.6, uutils' dd drops part of what it writes to a pipe on stdout. iflag=fullblock would cure
# that but hold a prompt back, so dd opens its pipe by name.
dfs_read_pass() {
  read -r dfs_pid _ </proc/self/stat && echo "$dfs_pid" 1<>"live.$1"
  export LC_ALL=C
  exec dd bs=65536 count="$dfs_reads" of="copy.$1" <&8 2>&1
}

# tee goes on with the log after the client has gone, so its exit code says nothing. The pass fails if
# the log has grown by less than dd reports. If someone has deleted the spool, there is no log.
dfs_pass() {
  [ -p "copy.$1" ] || { cat <&8 >&3; echo 0+0; return; }
  tee -a "$dfs_part" <"copy.$1" >&3 &
  dfs_report=$(dfs_read_pass "$1")
  wait $!
  echo "$dfs_report"
  case $dfs_report in *" byte"*) dfs_report=${dfs_report%% byte*} ;; *) return 0 ;; esac
  dfs_expected=$((dfs_size + ${dfs_report##*[!0-9]}))
  dfs_measure && [ "$dfs_size" -ge "$dfs_expected" ]
}
