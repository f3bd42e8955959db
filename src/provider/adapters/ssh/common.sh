# shellcheck shell=dash
# Starts every script on the host, in the login's home. POSIX has no -O, but dash and BusyBox do.
# An entry is a sandbox or a snapshot: the folder KIND/NAME/SERIAL under dfs_store. An ENTRY
# argument is that path, followed by .GENERATION once a restore has replaced the folder.

# dfs_use_store DIRECTORY POOL
dfs_use_store() {
  case $1 in /*) dfs_directory=$1 ;; *) dfs_directory=$HOME/$1 ;; esac
  dfs_store=$dfs_directory/$2
  dfs_staging=$dfs_store/limbo
}

# dfs_refuse WORD DETAIL ends the script. errors.c turns each WORD into an error.
dfs_refuse() {
  printf '\ndifferently-refusal %s %.600s\n' "$1" "$2" >&2
  exit 1
}

dfs_exists() { [ -d "$1" ] && [ ! -L "$1" ] && [ ! -L "${1%/*}" ]; }

# Fails if the store is inaccessible, so that its entries are not mistaken for deleted ones.
dfs_need_store() {
  dfs_near=$dfs_store/${1:-sandboxes}
  while [ ! -e "$dfs_near" ] && [ -n "$dfs_near" ]; do dfs_near=${dfs_near%/*}; done
  for dfs_need in -d -r -w -x; do
    test $dfs_need "$dfs_near/" || dfs_refuse unwritable "${dfs_near:-/}"
  done
  [ ! -e "$dfs_store" ] || [ -O "$dfs_store" ] || dfs_refuse theirs "$dfs_store"
}

# dfs_read_record FOLDER sets dfs_record, and dfs_serial to SERIAL or SERIAL.GENERATION.
dfs_read_record() {
  dfs_record='' dfs_generation=''
  [ ! -f "$1/record" ] || read -r dfs_record <"$1/record"
  [ ! -f "$1/generation" ] || read -r dfs_generation <"$1/generation"
  case $dfs_generation in *[!0-9a-f]*) dfs_generation= ;; esac
  [ ${#dfs_generation} = 12 ] || dfs_generation=
  dfs_serial=${1##*/}${dfs_generation:+.$dfs_generation}
}

dfs_refuse_if_newer() {
  dfs_read_record "$1"
  case ${dfs_record%% *} in '' | [012] | *[!0-9]*) ;; *) dfs_refuse newer "$1" ;; esac
}

# dfs_end_processes MARK kills the processes that enter.sh marked, until none is left. A zombie
# keeps its limits but has no exe, and does not count.
dfs_end_processes() {
  dfs_rounds=0
  while [ $((dfs_rounds += 1)) -le 50 ]; do
    dfs_found=
    dfs_files=$(
      exec 2>/dev/null
      grep -ls "^Max file locks  *$((0x1$1)) " /proc/[0-9]*/limits
      grep -ls "DIFFERENTLY_SSH_SANDBOX=$1" /proc/[0-9]*/environ
    )
    for dfs_file in $dfs_files; do
      dfs_file=${dfs_file%/*}
      kill -KILL "${dfs_file##*/}" && [ -e "$dfs_file/exe" ] && dfs_found=1
    done 2>/dev/null
    [ -n "$dfs_found" ] || [ $dfs_rounds = 1 ] || return 0
  done
}

# dfs_finish_restore KIND/NAME finishes a committed restore of that name, if there is one. Its
# folder .restore holds GENERATION/new/SERIAL, an empty GENERATION/old, and the old processes' mark.
# These end first, since they could write to the new files by path. Several scripts may do this at
# once: each rename can succeed only once, because a rename cannot replace a folder that is not
# empty.
dfs_finish_restore() {
  for dfs_plan in "$dfs_store/$1"/.restore/*; do
    [ -d "$dfs_plan" ] || continue
    for dfs_new in "$dfs_plan"/new/*; do
      { [ -d "$dfs_new" ] && read -r dfs_old_mark <"$dfs_plan/mark"; } 2>/dev/null || continue
      dfs_end_processes "$dfs_old_mark"
      mv -f "$dfs_store/$1/${dfs_new##*/}" "$dfs_plan/old/" 2>/dev/null
      dfs_error=$(mv -f "$dfs_new" "$dfs_store/$1/" 2>&1) || [ ! -d "$dfs_new" ] || return 1
    done
    mv -f "$dfs_plan" "$dfs_staging/" 2>/dev/null
  done
  [ ! -d "$dfs_store/$1/.restore" ] || rmdir "$dfs_store/$1/.restore" 2>/dev/null
  return 0
}

# dfs_find_entry ENTRY sets dfs_entry to its folder, and fails if it is gone or replaced.
dfs_find_entry() {
  dfs_serial=${1##*/}
  dfs_entry=$dfs_store/${1%/*}/${dfs_serial%.*}
  dfs_exists "$dfs_entry" && dfs_read_record "$dfs_entry" && [ "$dfs_serial" = "${1##*/}" ]
}

# dfs_need_entry ENTRY is the same, but first finishes a restore, and ends the script if it fails.
dfs_need_entry() {
  dfs_finish_restore "${1%/*}" || dfs_refuse failed "$dfs_error"
  dfs_find_entry "$1" && return
  dfs_need_store "${1%%/*}"
  dfs_refuse gone "$dfs_store/$1"
}

# dfs_enter_folder PATH
dfs_enter_folder() {
  cd -P "$1" 2>/dev/null && return
  dfs_near=$1
  while [ ! -e "$dfs_near" ] && [ -n "$dfs_near" ]; do dfs_near=${dfs_near%/*}; done
  [ ! -d "$dfs_near/" ] || [ -x "$dfs_near/" ] || dfs_refuse closed "$dfs_near"
  dfs_refuse gone "$1"
}
