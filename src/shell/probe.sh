# shellcheck shell=sh disable=SC2154
# Learns what the sandbox has, and makes the scratch directory and a session in it.

# Runs outside the frame, which needs some of these itself.
dfs_require() {
  dfs_missing=
  for dfs_tool in base64 find md5sum stat dd cat head tail xargs mv rm mkdir ln touch chmod wc; do
    command -v $dfs_tool >/dev/null || dfs_missing="$dfs_missing $dfs_tool"
  done
  [ -z "$dfs_missing" ] && return
  printf '\n%s missing%s\n' "$dfs_mark" "$dfs_missing"
  exit
}

# dfs_probe ROOT SESSION prints root, scratch, uid, gid and tools, or a complaint, each with a NUL.
dfs_probe() {
  if ! complaint=$(mkdir -p -- "$1" 2>&1) || ! CDPATH='' cd -P -- "$1" >/dev/null; then
    printf '%s\0' "$complaint"
    return
  fi
  uid=$(id -u)
  umask 77
  for base in "${TMPDIR:-/tmp}" /tmp /var/tmp "${HOME:-/tmp}" /dev/shm; do
    scratch="${base%/}/.differently~v1.$uid"
    mkdir -p "$scratch" && [ -w "$scratch" ] && break
  done
  printf '%s\0' "$PWD" "$scratch" "$uid" "$(id -g)"

  session=$scratch/$2
  mkdir "$session" && true >"$session/turn.0"
  command -v gzip >/dev/null && printf z
  command -v tar >/dev/null && printf t
  find / -maxdepth 0 -newerct @0 -printf '' && printf f
  dd if=/dev/null of=/dev/null iflag=skip_bytes,count_bytes oflag=seek_bytes && printf d
  touch -c -d @1.5 "$scratch/none" && printf n
  printf '\0'

  # What mounts that crashed have left.
  find "$scratch" -mindepth 1 -maxdepth 1 \( -name 's.*' -mtime +30 -o -name '[ru].*' -mtime +1 \) \
    -exec rm -rf {} +
}
