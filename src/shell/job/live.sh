# shellcheck shell=sh disable=SC2154
# The pump of a job whose output is followed over a stream. It wakes the poll at each write, and
# holds the command back while the reader is far behind. Each poll says in the file "reader" which
# kept shell it came through and how much has arrived, and sets "listening" before it naps.

dfs_has_exited() {
  set -- exit.*
  [ -e "$1" ]
}

# dfs_is_ahead STREAM SIZE. With no mount, the kept shell is gone and the job runs on freely.
dfs_is_ahead() {
  read -r dfs_reader dfs_at dfs_err_at <reader && [ -e "/proc/$dfs_reader/cwd" ] || return
  [ "$1" = out ] || dfs_at=$dfs_err_at
  [ $(($2 - dfs_at)) -gt 16777216 ]
}

dfs_hold() {
  dfs_size=$(stat -c %s "$1") dfs_naps=0
  while ! dfs_has_exited && dfs_is_ahead "$1" "$dfs_size"; do
    if [ $((dfs_naps += 1)) -lt 25 ]; then sleep 0.02; else sleep 0.25; fi || sleep 1
  done
}

# dd writes what each read gives at once. It takes one read, or many after one that was full.
dfs_live_pump() {
  trap '' HUP INT TERM XFSZ
  ulimit -f "$dfs_blocks"
  exec 8<&0 9>&1
  dfs_reads=1 dfs_unchecked=0
  until dfs_has_exited; do
    if ! dfs_said=$(
      LC_ALL=C dd bs=65536 count=$dfs_reads <&8 2>&1 >&9 &
      echo $! 1<>"live.$1"
      wait $!
    ); then
      true >"cut.$1"
      true >"pump.$1.0"
      cat >/dev/null
      return
    fi
    dfs_unchecked=$((dfs_unchecked + dfs_reads))
    case $dfs_said in
    0+0*) true >"pump.$1.0" && return ;;
    0+*) dfs_reads=1 ;;
    *) dfs_reads=64 ;;
    esac
    [ ! -s listening ] || { true >listening && echo >&5; }
    [ $dfs_unchecked -lt 64 ] || { dfs_unchecked=0 && dfs_hold "$1"; }
  done
  dfs_pump "$1"
}
