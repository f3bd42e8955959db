# shellcheck shell=sh
# Each judge_ function prints "landed" or "untouched" if the files show that of a killed step, and
# otherwise nothing. Times are ctimes in whole seconds, which every file system keeps.
. src/shell/record.sh

exists() { [ -e "$1" ] || [ -L "$1" ]; }

# find_start SESSION NUMBER REACHED: the step began after the batch's latest record was made.
find_start() {
  start=$(stat -c %Z "$1/batch.$2.done.$3" || stat -c %Z "$1/batch.$2.left.$3" ||
    stat -c %Z "$1/turn.$2")
}

may_be_new() { exists "$1" && [ "$(stat -c %Z "$1")" -ge "$start" ]; }

may_be_old() { exists "$1" && [ "$(stat -c %Z "$1")" -le "$start" ]; }

# judge_rename PATH SOURCE REPLACED_INODE. A source that is there may be someone's new file.
judge_rename() {
  if may_be_new "$1" && [ "$(stat -c %i "$1")" != "$3" ]; then
    exists "$2" || echo landed
  else
    may_be_old "$2" && echo untouched
  fi
}

# judge_link PATH SOURCE
judge_link() {
  if exists "$1"; then
    [ "$(stat -c %d.%i "$1")" = "$(stat -c %d.%i "$2")" ] && echo landed
  else
    may_be_old "$2" && echo untouched
  fi
}

# judge_append PATH OLD_SIZE LENGTH MD5 [SECONDS]. The step may not have come to setting that time,
# which the next change expects.
judge_append() {
  if ! exists "$1"; then
    [ "$2" = 0 ] && echo untouched
  elif [ -f "$1" ] && [ ! -L "$1" ]; then
    case $(stat -c %s "$1") in
    "$2") may_be_old "$1" && echo untouched ;;
    $(($2 + $3)))
      may_be_new "$1" && [ "$(tail -c "$3" "$1" | md5sum)" = "$4  -" ] || return
      [ -z "$5" ] || touch -c -d "@$5" "$1"
      echo landed
      ;;
    esac
  fi
}
