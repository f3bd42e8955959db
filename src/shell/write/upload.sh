# shellcheck shell=sh
# Joins the pieces of an upload. The last one is not a file: dfs_last_piece prints it.

# dfs_expect NAME COUNT PROGRAM PROOF [SIZE]. PROGRAM, unless it is empty, has compressed the data.
# dfs_join knows what PROOF is. SIZE is given where the program cannot tell that a part is missing.
dfs_expect() { dfs_upload=${dfs_scratch:?}/$1 dfs_count=$2 dfs_packed=$3 dfs_proof=$4 dfs_whole=$5; }

dfs_unpack() {
  dfs_complaint=$(dfs_join "$1" 2>&1)
  dfs_status=$?
  [ "$dfs_count" = 0 ] || printf '%s\0' "$dfs_upload".* | xargs -0 rm -f
  [ $dfs_status = 0 ] && { [ -z "$dfs_whole" ] || [ "$(stat -c %s "$1")" = "$dfs_whole" ]; } && return
  rm -f "$1"
  printf '%s\n' "$dfs_complaint" >&2
  case $dfs_complaint in
  *'No such file'*) ;;
  *space* | *uota* | *denied* | *Read-only* | *large* | *write*) return 1 ;;
  esac
  return 2
}
