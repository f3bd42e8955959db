# shellcheck shell=sh
# Makes, lists, restores and removes entries. Each step that others can see is one rename, so
# there are no locks, and everything is safe to repeat.
# Runs after src/provider/adapters/ssh/common.sh.
export LC_ALL=C

dfs_must() { dfs_error=$("$@" 2>&1) || dfs_refuse failed "$dfs_error"; }

# dfs_print FOLDER KIND/NAME prints "NAME SERIAL RECORD".
dfs_print() {
  dfs_read_record "$1"
  printf '%s %s %.200s\n' "${2##*/}" "$dfs_serial" "$dfs_record"
}

# dfs_print_named KIND/NAME prints its entry. It looks again if it finds none, since a restore that
# was committed after the first check may be between its two renames.
dfs_print_named() {
  for _ in 1 2; do
    dfs_finish_restore "$1"
    for dfs_entry in "$dfs_store/$1"/.restore/*/new/* "$dfs_store/$1"/*; do
      dfs_exists "$dfs_entry" && dfs_print "$dfs_entry" "$1"
    done
    dfs_exists "$dfs_entry" && return
  done
}

# dfs_list KIND
dfs_list() {
  for dfs_tool in cp find grep mkdir mv rm rmdir; do
    command -v $dfs_tool >/dev/null || dfs_refuse lacks $dfs_tool
  done
  # So that `differently check`, which enters no sandbox, knows a BSD or macOS host.
  stat -c %i / >/dev/null 2>&1 || dfs_refuse lacks 'stat with -c'
  dfs_need_store "$1"
  for dfs_named in "$dfs_store/$1"/*; do
    dfs_print_named "$1/${dfs_named##*/}"
  done
}

dfs_get() {
  dfs_need_entry "$1"
  dfs_print "$dfs_entry" "${1%/*}"
}

# Neither program follows a symlink. Files keep their modes, since they may have links elsewhere.
dfs_erase() {
  dfs_option=
  rm --one-file-system -f 2>/dev/null && dfs_option=--one-file-system
  rm -rf $dfs_option "$1" 2>/dev/null && return
  find "$1" -xdev -type d ! -perm -700 -exec chmod u+rwx {} \;
  rm -rf $dfs_option "$1"
}

# Removes what killed scripts left in the staging folder more than a day ago.
dfs_remove_leftovers() {
  for dfs_left in "$dfs_staging"/*; do
    [ -e "$dfs_left" ] && [ -n "$(find "$dfs_left" -maxdepth 0 -mtime +0)" ] &&
      dfs_erase "$dfs_left"
  done 2>/dev/null
}

# dfs_copy FROM TO. Files that a job deletes during the copy are no error.
dfs_copy() {
  [ -d "$1" ] || return 0
  dfs_output=$(cp -a "$1/." "$2" 2>&1) && return
  [ -n "$dfs_output" ] && ! printf '%s\n' "$dfs_output" | grep -v ': No such file or directory$'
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
    dfs_refuse_if_newer "$dfs_entry"
    dfs_must dfs_copy "$dfs_entry/work" "$1/work"
    dfs_must dfs_copy "$dfs_entry/home" "$1/home"
    dfs_need_entry "$2"
    ;;
  esac
}

# dfs_draft_entry FOLDER RECORD SOURCE makes a whole entry below dfs_draft, which is removed at
# exit.
dfs_draft_entry() {
  dfs_remove_leftovers
  trap 'dfs_erase "$dfs_draft" 2>/dev/null' EXIT
  dfs_mask=$(umask)
  umask 77
  dfs_must mkdir -p "$1/home" "$1/tmp"
  dfs_must dfs_write "$1/record" "$2"
  umask "$dfs_mask"
  dfs_must mkdir "$1/work"
  dfs_fill "$1" "$3"
}

# dfs_make KIND NAME SERIAL RECORD SOURCE. A rename cannot replace a folder that has an entry in it.
dfs_make() {
  dfs_need_store "$1"
  dfs_made=$dfs_store/$1/$2/$3 dfs_draft=$dfs_staging/new.$3.$$
  for dfs_other in "$dfs_store/$1/$2"/*; do
    [ "$dfs_other" != "$dfs_made" ] || return 0
    [ ! -e "$dfs_other" ] || dfs_refuse taken "$2"
  done
  [ -d "$dfs_store/$1" ] || (umask 77 && dfs_must mkdir -p "$dfs_store/$1") || exit
  dfs_draft_entry "$dfs_draft/$2/$3" "$4" "$5"
  dfs_error=$(mv -f "$dfs_draft/$2" "$dfs_store/$1/" 2>&1) || [ -d "$dfs_made" ] || {
    [ ! -e "$dfs_store/$1/$2" ] || dfs_refuse taken "$2"
    dfs_refuse failed "$dfs_error"
  }
}

# dfs_keep_variables FROM TO replaces the variables of "create" in one home folder with another's.
dfs_keep_variables() (
  dfs_home=$2 dfs_file='.differently~env'
  [ -w "$2" ] || { chmod u+w "$2" && trap 'chmod u-w "$dfs_home"' EXIT; }
  rm -rf "${2:?}/$dfs_file" || exit
  [ ! -f "$1/$dfs_file" ] || cp -a "$1/$dfs_file" "$2/"
)

# dfs_restore ENTRY GENERATION RECORD SNAPSHOT. Moving .restore beside the entry commits it.
dfs_restore() {
  dfs_need_store sandboxes
  dfs_folder=${1##*/} dfs_draft=$dfs_staging/new.$2.$$
  dfs_folder=${dfs_folder%.*}
  dfs_restored=${1%/*}/$dfs_folder.$2 dfs_drafted=$dfs_draft/.restore/$2
  dfs_finish_restore "${1%/*}"
  if ! dfs_find_entry "$dfs_restored"; then
    dfs_need_entry "$1"
    dfs_refuse_if_newer "$dfs_entry"
    dfs_draft_entry "$dfs_drafted/new/$dfs_folder" "$3" "$4"
    dfs_must dfs_keep_variables "$dfs_store/${1%/*}/$dfs_folder/home" "$dfs_drafted/new/$dfs_folder/home"
    dfs_must dfs_write "$dfs_drafted/new/$dfs_folder/generation" "$2"
    dfs_must dfs_write "$dfs_drafted/mark" "${1##*[/.]}"
    dfs_must mkdir "$dfs_drafted/old"
    # An earlier attempt of this call, whose connection broke, may have finished during the copy.
    dfs_finish_restore "${1%/*}"
    if ! dfs_find_entry "$dfs_restored"; then
      dfs_need_entry "$1"
      chmod u+rwx "$dfs_entry"
      dfs_must mv -f "$dfs_draft/.restore" "${dfs_entry%/*}/."
    fi
    dfs_need_entry "$dfs_restored"
  fi
  dfs_erase "$dfs_staging/$2" 2>/dev/null
}

dfs_write() { printf '%s\n' "$2" >"$1"; }

# dfs_set_expiry ENTRY TIME
dfs_set_expiry() {
  dfs_need_entry "$1"
  dfs_refuse_if_newer "$dfs_entry"
  dfs_created=${dfs_record#* }
  dfs_version=1
  [ -z "$dfs_generation" ] || dfs_version=2
  dfs_must dfs_write "$dfs_entry/record.$$" "$dfs_version ${dfs_created%% *} $2 -"
  dfs_must mv -f "$dfs_entry/record.$$" "$dfs_entry/record"
}

# dfs_remove ENTRY
dfs_remove() {
  dfs_need_store "${1%%/*}"
  dfs_gone=$dfs_staging/gone.${1##*/}
  if ! dfs_finish_restore "${1%/*}"; then
    # A restore that cannot be finished must not stop the delete of the sandbox that it made.
    [ "${dfs_plan##*/}" != "${1##*.}" ] || dfs_must mv "$dfs_store/${1%/*}" "$dfs_gone"
  elif dfs_find_entry "$1"; then
    dfs_refuse_if_newer "$dfs_entry"
    # A full disk must not stop the delete that frees it, so this makes nothing new as a rule.
    [ -d "$dfs_staging" ] || dfs_must mkdir -p "$dfs_staging"
    chmod u+rwx "$dfs_entry"
    dfs_error=$(mv "$dfs_entry" "$dfs_gone" 2>&1) || [ ! -e "$dfs_entry" ] ||
      dfs_refuse failed "$dfs_error"
  fi
  rmdir "$dfs_store/${1%/*}" 2>/dev/null
  case $1 in sandboxes/*) dfs_end_processes "${1##*[/.]}" ;; esac
  dfs_error=$(dfs_erase "$dfs_gone" 2>&1) || [ ! -e "$dfs_gone" ] ||
    dfs_refuse leftovers "$dfs_error"
}
