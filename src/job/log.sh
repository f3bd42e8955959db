# shellcheck shell=sh disable=SC2154
# The pump of output that may never end. It writes STREAM in parts (see parts.sh), and drops those
# that a reader has, or that lie more than $dfs_keep bytes back.
#
# With $dfs_window, there is a reader, and the command is held back that far ahead of it. Each poll
# says in the file "reader" which shell it came through and how much has arrived, and sets
# "listening" before it naps.

dfs_has_exited() {
  set -- exit.*
  [ -e "$1" ]
}

# dfs_is_ahead STREAM sets dfs_at to how much has arrived.
dfs_is_ahead() {
  read -r dfs_reader dfs_at dfs_err_at <reader || dfs_at=0 dfs_err_at=0
  [ "$1" = out ] || dfs_at=$dfs_err_at
  [ "$dfs_window" != 0 ] && [ $((dfs_size - dfs_at)) -gt "$dfs_window" ]
}

# With no mount, the job runs on freely. On a stream the kept shell is then gone. Elsewhere the file
# "beat" stands still for $dfs_lease seconds.
dfs_has_reader() {
  if [ "$dfs_lease" = 0 ]; then
    [ -z "$dfs_reader" ] || [ -e "/proc/$dfs_reader/cwd" ]
    return
  fi
  read -r dfs_beat <beat
  [ "$dfs_beat" = "$dfs_last_beat" ] || dfs_last_beat=$dfs_beat dfs_silent_naps=0
  [ $((dfs_silent_naps += 1)) -le $((4 * dfs_lease + 25)) ]
}

dfs_hold() {
  dfs_naps=0
  while dfs_is_ahead "$1" && ! dfs_has_exited && dfs_has_reader; do
    if [ $((dfs_naps += 1)) -lt 25 ]; then sleep 0.02; else sleep 0.25; fi || sleep 1
  done
}

# dfs_drop STREAM OFFSET drops the parts that end before it. Polls open the first, so that stays.
dfs_drop() {
  dfs_old=$1
  for dfs_next in "$1".1*; do
    [ -e "$dfs_next" ] && [ $((${dfs_next#*.} - dfs_zero)) -le "$2" ] || return 0
    if [ "$dfs_old" = "$1" ]; then true >"$1"; else rm -f "$dfs_old"; fi
    dfs_old=$dfs_next
  done
}

dfs_begin_part() {
  [ "$dfs_size" != "$dfs_base" ] && true >"$1.$((dfs_zero + dfs_size))" || return
  dfs_base=$dfs_size dfs_part=$1.$((dfs_zero + dfs_size))
  exec 9>>"$dfs_part"
}

dfs_measure() { dfs_said=$(stat -c %s "$dfs_part") && dfs_size=$((dfs_base + dfs_said)); }

dfs_tidy() {
  dfs_measure || return
  dfs_hold "$1"
  [ $((dfs_size - dfs_base)) -ge "$dfs_part_bytes" ] && dfs_begin_part "$1" || return
  dfs_drop "$1" $((dfs_at > dfs_size - dfs_keep ? dfs_at : dfs_size - dfs_keep))
}

# dd writes what each read gives at once. Its report goes to stdout.
dfs_pass() {
  LC_ALL=C dd bs=65536 count="$dfs_reads" <&8 2>&1 >&9 &
  echo $! 1<>"live.$1"
  wait $!
}

dfs_before_pass() { :; }

# A reader needs output with no gap, so for one it ends here. A log gives up its start instead.
dfs_make_room() {
  true >"cut.$1"
  [ "$dfs_window" = 0 ] || return
  dfs_measure && dfs_drop "$1" "$dfs_base" && dfs_begin_part "$1"
  return 0
}

# A pass takes $dfs_least reads, or $dfs_most after one that was full.
dfs_log_pump() {
  trap '' HUP INT TERM XFSZ PIPE
  exec 8<&0 9>&1
  dfs_reads=$dfs_least dfs_unchecked=0 dfs_part=$1 dfs_base=0 dfs_size=0
  dfs_reader='' dfs_last_beat='' dfs_silent_naps=0
  until [ "$dfs_window" != 0 ] && dfs_has_exited; do
    dfs_before_pass "$1"
    dfs_said=$(dfs_pass "$1") || dfs_make_room "$1" || {
      true >"pump.$1.0"
      cat >/dev/null
      return
    }
    dfs_unchecked=$((dfs_unchecked + dfs_reads))
    case $dfs_said in
    0+0*) true >"pump.$1.0"; return ;;
    0+*) dfs_reads=$dfs_least ;;
    *) dfs_reads=$dfs_most ;;
    esac
    [ ! -s listening ] || { true >listening && echo >&5; }
    [ $dfs_unchecked -lt "$dfs_most" ] || { dfs_unchecked=0 && dfs_tidy "$1"; }
  done
  dfs_pump "$1" >&9
}
