# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# Turns a blob that holds only the new parts of some data into one that holds all of it.

new_part() { blob=$sent && slice "$@"; }

old_part() { blob=$basis && slice "$@"; }

# rebuild BASIS MD5, with `parts` to print the data. The basis may have changed since it was summed.
rebuild() {
  basis=$1 sent=$blob whole=$blob_name.whole
  [ -f "$basis" ] && (umask 77 && parts >"$whole") && [ "$(md5sum <"$whole")" = "$2  -" ] &&
    mv -f "$whole" "$blob_name" && open_blob && return
  rm -f "$whole"
  printf 'D\0'
  return 1
}
