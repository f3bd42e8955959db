# shellcheck shell=sh
# The pump for unbounded output, a part of supervise.sh.
# It writes STREAM in parts (see parts.sh), and deletes those that the reader has received or that
# lie more than $dfs_keep bytes back.
#
# If $dfs_window is not 0, there is a reader, and the command blocks once it is that many bytes
# ahead. Each poll writes its shell's pid and the bytes received to the file "reader", and writes to
# "listening" before it sleeps, to ask for a wake-up.
dfs_part_bias=1000000000000000

dfs_has_exited() {
  set -- exit.*
  [ -e "$1" ]
}

# dfs_is_ahead STREAM sets dfs_at to the bytes that the reader has received.
dfs_is_ahead() {
  read -r dfs_reader dfs_at dfs_err_at <reader || dfs_at=0 dfs_err_at=0
  [ "$1" = out ] || dfs_at=$dfs_err_at
  [ "$dfs_window" != 0 ] && [ $((dfs_size - dfs_at)) -gt "$dfs_window" ]
}

# Backpressure ends when the reader has gone. On a stream, the shell of its last poll has then
# exited, and so has the one that serves beside the job. Otherwise the heartbeat file "beat" has not
# changed for $dfs_reader_timeout seconds.
dfs_has_reader() {
  if [ "$dfs_reader_timeout" = 0 ]; then
    [ -z "$dfs_reader" ] || [ -e "/proc/$dfs_reader/cwd" ] ||
      { read -r dfs_reader <server && [ -e "/proc/$dfs_reader/cwd" ]; }
    return
  fi
  read -r dfs_heartbeat <beat
  [ "$dfs_heartbeat" = "$dfs_last_heartbeat" ] ||
    dfs_last_heartbeat=$dfs_heartbeat dfs_silent_sleeps=0
  [ $((dfs_silent_sleeps += 1)) -le $((4 * dfs_reader_timeout + 25)) ]
}

dfs_wait_for_reader() {
  dfs_sleeps=0
  while dfs_is_ahead "$1" && ! dfs_has_exited && dfs_has_reader; do
    if [ $((dfs_sleeps += 1)) -lt 25 ]; then sleep 0.02; else sleep 0.25; fi || sleep 1
  done
}

# dfs_drop STREAM OFFSET drops the parts that end before it. Polls open the first, so that stays.
dfs_drop() {
  dfs_old=$1
  for dfs_next in "$1".1*; do
    [ -e "$dfs_next" ] && [ $((${dfs_next#*.} - dfs_part_bias)) -le "$2" ] || return 0
    dfs_before_drop "$dfs_old"
    if [ "$dfs_old" = "$1" ]; then true >"$1"; else rm -f "$dfs_old"; fi
    dfs_old=$dfs_next
  done
}

dfs_begin_part() {
  [ "$dfs_size" != "$dfs_base" ] && true >"$1.$((dfs_part_bias + dfs_size))" || return
  dfs_base=$dfs_size dfs_part=$1.$((dfs_part_bias + dfs_size))
  exec 9>>"$dfs_part"
}

dfs_measure() { dfs_printed=$(stat -c %s "$dfs_part") && dfs_size=$((dfs_base + dfs_printed)); }

dfs_rotate() {
  dfs_measure || return
  dfs_wait_for_reader "$1"
  [ $((dfs_size - dfs_base)) -ge "$dfs_part_bytes" ] && dfs_begin_part "$1" || return
  dfs_drop "$1" $((dfs_at > dfs_size - dfs_keep ? dfs_at : dfs_size - dfs_keep))
}

# Runs when the disk is full. A reader cannot accept a gap, so its output ends here. With no reader,
# the oldest parts are deleted and the log goes on.
dfs_make_room() {
  true >"cut.$1"
  [ "$dfs_window" = 0 ] || return
  dfs_measure && dfs_drop "$1" "$dfs_base" && dfs_begin_part "$1"
  return 0
}

# The entry script defines dfs_before_pass and dfs_pass, which is one run of dd. That makes $dfs_least
# reads, or $dfs_most after a pass with a full read.
dfs_log_pump() {
  trap '' PIPE
  exec 9>&1
  dfs_reads=$dfs_least dfs_unchecked=0 dfs_part=$1 dfs_base=0 dfs_size=0
  dfs_reader='' dfs_last_heartbeat='' dfs_silent_sleeps=0
  until [ "$dfs_window" != 0 ] && dfs_has_exited; do
    dfs_before_pass "$1"
    dfs_printed=$(dfs_pass "$1") || dfs_make_room "$1" || {
      true >"pump.$1.0"
      cat <&8 >/dev/null
      return
    }
    dfs_unchecked=$((dfs_unchecked + dfs_reads))
    case $dfs_printed in
    0+0*) true >"pump.$1.0"; return ;;
    0+*) dfs_reads=$dfs_least ;;
    *) dfs_reads=$dfs_most ;;
    esac
    [ ! -s listening ] || { true >listening && echo >&5; }
    [ "$dfs_unchecked" -lt "$dfs_most" ] || { dfs_unchecked=0 && dfs_rotate "$1"; }
  done
  dfs_pump "$1" >&9
}
