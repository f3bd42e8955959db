# shellcheck shell=sh disable=SC2154
# Starts every script on the host, in the login's home. dfs_directory and dfs_pool are set.
# An entry is a sandbox or a snapshot: the folder KIND/NAME/SERIAL under dfs_store.
case $dfs_directory in /*) ;; *) dfs_directory=$HOME/$dfs_directory ;; esac
dfs_store=$dfs_directory/$dfs_pool

# dfs_refuse WORD DETAIL ends the script. complaint.c knows the words.
dfs_refuse() {
  printf '\ndifferently-refusal %s %.600s\n' "$1" "$2" >&2
  exit 1
}

dfs_exists() { [ -d "$1" ] && [ ! -L "$1" ] && [ ! -L "${1%/*}" ]; }

# A store that cannot be searched must not pass for one whose entry is gone.
dfs_need_store() {
  dfs_near=$dfs_store/${1:-sandboxes}
  while [ ! -e "$dfs_near" ] && [ -n "$dfs_near" ]; do dfs_near=${dfs_near%/*}; done
  for dfs_need in -d -r -w -x; do
    test $dfs_need "$dfs_near/" || dfs_refuse unwritable "${dfs_near:-/}"
  done
  # shellcheck disable=SC3067 # dash and BusyBox have -O too
  [ ! -e "$dfs_store" ] || [ -O "$dfs_store" ] || dfs_refuse theirs "$dfs_store"
}

# dfs_read_record FOLDER
dfs_read_record() {
  dfs_record=
  [ ! -f "$1/record" ] || read -r dfs_record <"$1/record"
}

dfs_spare_newer() {
  dfs_read_record "$1"
  case ${dfs_record%% *} in '' | 0 | 1 | *[!0-9]*) ;; *) dfs_refuse newer "$1" ;; esac
}

# dfs_need_entry ENTRY sets dfs_entry to its folder.
dfs_need_entry() {
  dfs_entry=$dfs_store/$1
  dfs_exists "$dfs_entry" && return
  dfs_need_store "${1%%/*}"
  dfs_refuse gone "$dfs_entry"
}

# dfs_enter_folder PATH
dfs_enter_folder() {
  cd -P "$1" 2>/dev/null && return
  dfs_near=$1
  while [ ! -e "$dfs_near" ] && [ -n "$dfs_near" ]; do dfs_near=${dfs_near%/*}; done
  [ ! -d "$dfs_near/" ] || [ -x "$dfs_near/" ] || dfs_refuse closed "$dfs_near"
  dfs_refuse gone "$1"
}
