# shellcheck shell=dash
# Learns what the sandbox has, and makes the scratch directory and a session in it.

# BSD's programs have these names and other options. A format that is not known prints a letter or
# a question mark, and may still succeed.
dfs_try_options() {
  case $(stat -c '%f %s %b %d %i %h %u %g %X %x %Y %y %Z %z' /) in
  *[!0-9a-f\ :.+-]* | '') printf ', stat with -c' ;;
  esac
  [ "$(find / -xdev -mindepth 0 -maxdepth 0)" = / ] || printf ', find with -maxdepth'
  [ "$(echo | base64 -w0)" = Cg== ] || printf ', base64 with -w'
}

# Runs outside the frame, which needs some of these itself.
dfs_require() {
  dfs_missing=
  for dfs_tool in base64 find md5sum stat dd cat head tail xargs mv rm mkdir ln touch chmod wc; do
    command -v $dfs_tool >/dev/null || dfs_missing="$dfs_missing $dfs_tool"
  done
  [ -n "$dfs_missing" ] || dfs_missing=$(dfs_try_options 2>/dev/null)
  [ -z "$dfs_missing" ] && return
  printf '\n%s missing%s\n' "${dfs_mark:?}" "${dfs_missing#,}"
  exit
}

# Scripts are run from the scratch directory, so no other user may be able to write there. POSIX
# has no -O, but dash and BusyBox do.
dfs_is_ours() { [ -O "$1" ] && [ ! -L "$1" ]; }

dfs_take_scratch() {
  if [ ! -e "$1" ]; then
    mkdir -p "$1"
  elif dfs_is_ours "$1"; then
    chmod 700 "$1"
  fi
  dfs_is_ours "$1" && [ -d "$1" ] && [ -w "$1" ]
}

# Jobs must outlast a cleaner that empties /tmp, so they go in the var/tmp beside it or else at home.
dfs_find_spools() {
  spools=${base%/tmp}/var/tmp/${scratch##*/}
  [ -d "${spools%/*}" ] && dfs_take_scratch "$spools" && ! [ "$spools" -ef "$scratch" ] && return
  spools=${HOME%/}/${scratch##*/}
  case ${base%/}:${HOME:-/tmp}/ in
  /tmp:/tmp/*) ;;
  /tmp:/*) [ -d "$HOME" ] && dfs_take_scratch "$spools" && return ;;
  esac
  spools=$scratch
}

# dfs_probe ROOT SESSION [distant] prints root, scratch, uid, gid, tools and spools, each with a NUL.
# If the root is no use it prints only a complaint, and if the scratch directory is another's, only
# root and scratch. With an empty SESSION it makes none.
dfs_probe() {
  if ! complaint=$(mkdir -p -- "$1" 2>&1) || ! CDPATH='' cd -P -- "$1" >/dev/null; then
    printf '%s\0' "$complaint"
    return
  fi
  uid=$(id -u)
  umask 77
  for base in "${TMPDIR:-/tmp}" /tmp /var/tmp "${HOME:-/tmp}" /dev/shm; do
    scratch="${base%/}/.differently~v1.$uid"
    dfs_take_scratch "$scratch" && break
  done
  printf '%s\0' "$PWD" "$scratch"
  # With none at all, files can still be read.
  [ ! -e "$scratch" ] || dfs_is_ours "$scratch" || return
  printf '%s\0' "$uid" "$(id -g)"

  session=$scratch/$2
  dfs_find_spools
  mkdir -p "$spools/$2" "$session"
  [ -z "$2" ] || true >"$session/turn.0"
  command -v gzip >/dev/null && printf g
  [ -n "$3" ] && zstd -V >/dev/null && printf z
  [ -n "$3" ] && command -v basenc >/dev/null && [ "$(printf 'Dn)=m' | basenc --z85 -d)" = z85. ] &&
    printf 8
  command -v tar >/dev/null && printf t
  # The format of record.sh. toybox has -printf, but not all of these.
  case $(find / -maxdepth 0 \( -newerct @0 -o -type d \) \
    -printf '%y %m %s %b %D %i %n %U %G %T@ %C@ %l%p') in
  d*[!0-9\ .-]*/) ;;
  d*/) printf f ;;
  esac
  dd if=/dev/null of=/dev/null iflag=skip_bytes,count_bytes,fullblock oflag=seek_bytes && printf d
  touch -c -d @1.5 "$scratch/none" && printf n
  [ -n "$3" ] && command -v split >/dev/null && command -v cksum >/dev/null && printf s
  [ -n "$3" ] && [ "$(printf ab | { head -c 1 >/dev/null && cat; })" = b ] && printf h
  printf '\0%s\0' "$spools"

  # What mounts that crashed have left. Each v.ID links to a folder where an upload was staged.
  for link in "$scratch"/v.*; do
    [ ! -L "$link" ] || [ -z "$(find "$link" -maxdepth 0 -mtime +1)" ] ||
      rm -f "$link/.differently~${link##*/}"* "$link"
  done
  find "$scratch" "$spools" -mindepth 1 -maxdepth 1 \
    \( -name 's.*' -mtime +30 -o -name '[ru].*' -mtime +1 \) -exec rm -rf {} +
}
