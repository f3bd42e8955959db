# shellcheck shell=sh
# A series of appends to files that the batch has found already. Each file, $p, is looked at only
# before its first and after its last, and $id names the variables that follow it meanwhile.
# Runs after src/shell/write/batch.sh.

# append_to PATH SEQ ID
append_to() { subject "$1" && seq=$2 id=$3; }

begin_appends() { theirs= && find_file && eval "size_$id=$size theirs_$id=$theirs"; }

# append_next LENGTH COMMAND...
append_next() {
  from=
  eval "from=\$size_$id"
  to=$((from + $1))
  shift
  is_file || return
  "$@" >>"$p" && eval "size_$id=$to" && landed "$seq" && return
  look "$p" && [ "$size" -gt "$from" ] && [ "$size" -lt "$to" ] && resize "$p" "$from"
  return 1
}

# end_appends SECONDS
end_appends() {
  eval "theirs=\$theirs_$id to=\$size_$id"
  { look "$p" && [ "$size" = "$to" ]; } || note C
  stamp_write "$1"
}
