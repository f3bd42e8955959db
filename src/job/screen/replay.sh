# shellcheck shell=sh
# Fetches what a named shell's screen is made from, and stores a checkpoint of it: the file "screen",
# with a line "1 OFFSET" and a drawing. Both are safe to repeat.
. src/job/spool.sh
. src/job/parts.sh

# A change of size makes a full-screen program draw itself again.
dfs_ask_for_redraw() {
  read -r _ _ dfs_tty _ <terminal && dfs_size=$(stty -F "$dfs_tty" size) || return
  stty -F "$dfs_tty" cols $((${dfs_size#* } + 1))
  sleep 0.1
  stty -F "$dfs_tty" cols "${dfs_size#* }"
}

# dfs_replay LINK END prints an offset, the last sizes, an empty line, something that stands for the
# output before that offset, and the output from there to END. A "-" before the offset says that the
# stand-in is not exact.
dfs_replay() {
  dfs_job_enter "$1" || { printf '%s\n\n' "$2" && return; }
  set -- "$1" "$2" out.1*
  dfs_from=0 dfs_gap=
  [ -s out ] || ! dfs_is_part "$3" || dfs_from=$((${3#*.} - dfs_part_bias)) dfs_gap=-
  dfs_from=$((dfs_from < $2 ? dfs_from : $2))
  [ ! -f screen ] || exec <screen
  if [ -f screen ] && read -r dfs_version dfs_at && [ "$dfs_version" = 1 ] &&
    [ "$dfs_at" -ge "$dfs_from" ] && [ "$dfs_at" -le "$2" ]; then
    dfs_from=$dfs_at dfs_gap=
  else
    exec </dev/null
  fi
  echo "$dfs_gap$dfs_from"
  [ ! -s sizes ] || tail -n 200 sizes
  echo
  if [ -n "$dfs_gap" ]; then cat early modes; else cat; fi
  exec <out
  dfs_job_copy out "$dfs_from" $(($2 - dfs_from))
  [ -z "$dfs_gap" ] || dfs_ask_for_redraw
  return 0
}

# dfs_store_checkpoint LINK stores what dfs_unpack writes.
dfs_store_checkpoint() {
  dfs_job_enter "$1" || return 0
  dfs_unpack "$dfs_dir/screen.$$" && mv "screen.$$" screen
  rm -f "screen.$$"
}
