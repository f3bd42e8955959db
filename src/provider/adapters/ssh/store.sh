# shellcheck shell=sh disable=SC2154
# Makes, lists and removes entries. Each step that others can see is one rename, so there are no
# locks, and everything is safe to repeat.
export LC_ALL=C
dfs_limbo=$dfs_store/limbo

dfs_must() { dfs_trouble=$("$@" 2>&1) || dfs_refuse failed "$dfs_trouble"; }

# dfs_print FOLDER prints "NAME SERIAL RECORD".
dfs_print() {
  dfs_read_record "$1"
  dfs_name=${1%/*}
  printf '%s %s %.200s\n' "${dfs_name##*/}" "${1##*/}" "$dfs_record"
}

# dfs_list KIND
dfs_list() {
  for dfs_tool in cp find grep mkdir mv rm rmdir; do
    command -v $dfs_tool >/dev/null || dfs_refuse lacks $dfs_tool
  done
  dfs_need_store "$1"
  for dfs_entry in "$dfs_store/$1"/*/*; do
    dfs_exists "$dfs_entry" && dfs_print "$dfs_entry"
  done
}

dfs_get() {
  dfs_need_entry "$1"
  dfs_print "$dfs_entry"
}

# Neither program follows a symlink. Files keep their modes, since they may have links elsewhere.
dfs_erase() {
  dfs_option=
  rm --one-file-system -f 2>/dev/null && dfs_option=--one-file-system
  rm -rf $dfs_option "$1" 2>/dev/null && return
  find "$1" -xdev -type d ! -perm -700 -exec chmod u+rwx {} \;
  rm -rf $dfs_option "$1"
}

# What scripts that were killed have left.
dfs_sweep() {
  for dfs_left in "$dfs_limbo"/*; do
    [ -e "$dfs_left" ] && [ -n "$(find "$dfs_left" -maxdepth 0 -mtime +0)" ] &&
      dfs_erase "$dfs_left"
  done 2>/dev/null
}

# A job may delete files meanwhile.
dfs_copy() {
  [ -d "$1" ] || return 0
  dfs_said=$(cp -a "$1/." "$2" 2>&1) && return
  [ -n "$dfs_said" ] && ! printf '%s\n' "$dfs_said" | grep -v ': No such file or directory$'
}

# dfs_fill FOLDER SOURCE, where that is an entry, a foreign folder's path, or empty.
dfs_fill() {
  case $2 in
  '') ;;
  /*)
    dfs_enter_folder "$2"
    case $(cd -P "$dfs_store" && pwd)/ in "${PWD%/}"/*) dfs_refuse nested "$2" ;; esac
    dfs_must dfs_copy "$2" "$1/work"
    ;;
  *)
    dfs_need_entry "$2"
    dfs_spare_newer "$dfs_entry"
    dfs_must dfs_copy "$dfs_entry/work" "$1/work"
    dfs_must dfs_copy "$dfs_entry/home" "$1/home"
    dfs_need_entry "$2"
    ;;
  esac
}

# dfs_make KIND NAME SERIAL RECORD SOURCE. A rename cannot replace a folder that has an entry in it.
dfs_make() {
  dfs_need_store "$1"
  dfs_made=$dfs_store/$1/$2/$3 dfs_draft=$dfs_limbo/new.$3.$$
  for dfs_other in "$dfs_store/$1/$2"/*; do
    [ "$dfs_other" != "$dfs_made" ] || return 0
    [ ! -e "$dfs_other" ] || dfs_refuse taken "$2"
  done
  dfs_sweep
  trap 'dfs_erase "$dfs_draft" 2>/dev/null' EXIT
  dfs_mask=$(umask)
  umask 77
  dfs_must mkdir -p "$dfs_store/$1" "$dfs_draft/$2/$3/home" "$dfs_draft/$2/$3/tmp"
  dfs_must dfs_write "$dfs_draft/$2/$3/record" "$4"
  umask "$dfs_mask"
  dfs_must mkdir "$dfs_draft/$2/$3/work"
  dfs_fill "$dfs_draft/$2/$3" "$5"
  dfs_trouble=$(mv -f "$dfs_draft/$2" "$dfs_store/$1/" 2>&1) || [ -d "$dfs_made" ] || {
    [ ! -e "$dfs_store/$1/$2" ] || dfs_refuse taken "$2"
    dfs_refuse failed "$dfs_trouble"
  }
}

dfs_write() { printf '%s\n' "$2" >"$1"; }

# dfs_set_expiry ENTRY TIME
dfs_set_expiry() {
  dfs_need_entry "$1"
  dfs_spare_newer "$dfs_entry"
  dfs_created=${dfs_record#* }
  dfs_must dfs_write "$dfs_entry/record.$$" "1 ${dfs_created%% *} $2 -"
  dfs_must mv -f "$dfs_entry/record.$$" "$dfs_entry/record"
}

# dfs_end_processes SERIAL goes round until none has the marks of enter.sh. A zombie keeps its limits.
dfs_end_processes() {
  dfs_rounds=0
  while [ $((dfs_rounds += 1)) -le 50 ]; do
    dfs_found=
    # shellcheck disable=SC2013
    for dfs_file in $(
      grep -ls "^Max file locks  *$((0x1$1)) " /proc/[0-9]*/limits
      grep -ls "DIFFERENTLY_SSH_SANDBOX=$1" /proc/[0-9]*/environ
    ); do
      dfs_file=${dfs_file%/*}
      kill -KILL "${dfs_file##*/}" && [ -e "$dfs_file/exe" ] && dfs_found=1
    done 2>/dev/null
    [ -n "$dfs_found" ] || [ $dfs_rounds = 1 ] || return 0
  done
}

# dfs_remove ENTRY
dfs_remove() {
  dfs_need_store "${1%%/*}"
  dfs_entry=$dfs_store/$1 dfs_gone=$dfs_limbo/gone.${1##*/}
  if dfs_exists "$dfs_entry"; then
    dfs_spare_newer "$dfs_entry"
    # A full disk must not stop the delete that frees it, so this makes nothing new as a rule.
    [ -d "$dfs_limbo" ] || dfs_must mkdir -p "$dfs_limbo"
    chmod u+rwx "$dfs_entry"
    dfs_trouble=$(mv "$dfs_entry" "$dfs_gone" 2>&1) || [ ! -e "$dfs_entry" ] ||
      dfs_refuse failed "$dfs_trouble"
  fi
  rmdir "${dfs_entry%/*}" 2>/dev/null
  case $1 in sandboxes/*) dfs_end_processes "${1##*/}" ;; esac
  dfs_trouble=$(dfs_erase "$dfs_gone" 2>&1) || [ ! -e "$dfs_gone" ] ||
    dfs_refuse leftovers "$dfs_trouble"
}
