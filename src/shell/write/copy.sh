# shellcheck shell=sh
# The notes:
#   X         nothing was done
#   P, F TEXT it was copied, or failed on the way; the target's record follows
. src/shell/record.sh
. src/shell/write/steps.sh

copy_range() {
  dd of="$to" bs=1048576 iflag=skip_bytes,count_bytes,fullblock oflag=seek_bytes \
    skip="$from_offset" seek="$to_offset" count="$length" "$@"
}

# Only GNU's dd leaves holes, and only where a whole block is zeros.
copy_all() {
  [ -z "$empty" ] || true >"$to" || return
  { [ -n "$sparse" ] && copy_range bs=4096 conv=notrunc,sparse <&4 2>/dev/null; } ||
    copy_range conv=notrunc <&5
}

# The source is open, once for each try of copy_all, before it is checked. So a file that takes its
# name after the check is not copied in its place.
check_and_copy() {
  check 3>/dev/null && true >"$record.began" || return
  complaint=$(unlocked copy_all "$to" 2>&1) && true >"$record.whole"
} 4<"$from" 5<"$from"

# A repeated request waits for the verdict of the one that has the claim.
await_verdict() {
  read -r owner <"$record" || return
  while [ ! -e "$record.end" ] && kill -0 "$owner"; do sleep 0.1; done
}

# dfs_copy CLAIM FROM TO FROM_OFFSET TO_OFFSET LENGTH EMPTY SPARSE, if `check` succeeds.
dfs_copy() {
  record=$1 from=$2 to=$3 from_offset=$4 to_offset=$5 length=$6 empty=$7 sparse=$8
  theirs='' seq=0 blob='' blob_name=''
  set -f
  if (set -C && echo $$ >"$record"); then
    [ ! -f "$from" ] || [ ! -r "$from" ] || check_and_copy
    true >"$record.end"
  else
    await_verdict
  fi
  if [ ! -e "$record.began" ]; then
    printf 'X\0'
    return
  fi
  if [ -e "$record.whole" ]; then printf 'P\0'; else printf 'F %.2000s\0' "$complaint"; fi
  dfs_clock "$dfs_scratch/now"
  dfs_find "$to" -maxdepth 0
}
