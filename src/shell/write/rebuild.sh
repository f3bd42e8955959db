# shellcheck shell=sh
# Turns a blob that holds only the new parts of some data into one that holds all of it.
# Runs after src/shell/write/batch.sh.

# take_part FILE POSITION LENGTH, in the subshell that prints the data.
take_part() { blob=$1 && slice "$2" "$3"; }

new_part() { take_part "$sent" "$@"; }

old_part() { take_part "$basis" "$@"; }

# rebuild BASIS MD5, with `parts` to print the data. The basis may have changed since it was summed.
rebuild() {
  basis=$1 sent=$blob whole=$blob_name.whole
  [ -f "$basis" ] && (umask 77 && parts >"$whole") && [ "$(md5sum <"$whole")" = "$2  -" ] &&
    mv -f "$whole" "$blob_name" && open_blob && return
  rm -f "$whole"
  printf 'D\0'
  return 1
}
