# shellcheck shell=sh disable=SC2154,SC2034
# The notes:
#   X         nothing was done
#   P, F TEXT it was copied, or failed on the way; the target's record follows

copy_range() {
  dd if="$from" of="$to" bs=1048576 iflag=skip_bytes,count_bytes oflag=seek_bytes \
    skip="$from_offset" seek="$to_offset" count="$length" "$@"
}

# Only GNU's dd leaves holes, and only where a whole block is zeros.
copy_all() {
  [ -z "$empty" ] || true >"$to" || return
  { [ -n "$sparse" ] && copy_range bs=4096 conv=notrunc,sparse 2>/dev/null; } || copy_range conv=notrunc
}

# A repeated request waits for the verdict of the one that has the claim.
await_verdict() {
  read -r owner <"$record" || return
  while [ ! -e "$record.end" ] && kill -0 "$owner"; do sleep 0.1; done
}

# dfs_copy CLAIM FROM TO FROM_OFFSET TO_OFFSET LENGTH, if `check` succeeds.
dfs_copy() {
  record=$1 from=$2 to=$3 from_offset=$4 to_offset=$5 length=$6
  set -f
  if (set -C && echo $$ >"$record"); then
    if check 3>/dev/null && true >"$record.began"; then
      complaint=$(unlocked copy_all "$to" 2>&1) && true >"$record.whole"
    fi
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
