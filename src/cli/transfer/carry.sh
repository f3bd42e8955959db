# shellcheck shell=sh
# What the function of a transfer can call; see transfer.h. It runs in $dfs_root, also sees
# $dfs_scratch, and must set no trap.
. src/cli/transfer/duplex.sh

dfs_has_gnu_tar() {
  case $(tar --version 2>&1) in *'GNU tar'*) return 0 ;; esac
  return 1
}

dfs_require_tar() {
  command -v tar >/dev/null && return
  echo 'it lacks the program tar' >&2
  return 2
}

# BusyBox's tar heeds -p only for root. GNU's is faster with large reads.
dfs_extract() (
  cd "$1" && umask 0 || exit
  ! dfs_has_gnu_tar || exec tar -xpof - -B -b 512 --warning=none
  exec tar -xpof -
)

# dfs_receive FOLDER unpacks the tree on stdin into a new folder within FOLDER, $dfs_stage, which is
# removed at the end. One that a killed transfer has left is removed after a day.
dfs_receive() {
  dfs_require_tar || return
  case $1 in /*) dfs_into=$1 ;; *) dfs_into=$PWD/$1 ;; esac
  dfs_stage=$dfs_into/.differently~t.$dfs_mark
  [ -d "$dfs_into" ] || mkdir -p "$dfs_into" || return
  for dfs_old in "$dfs_into"/.differently~t.*; do
    [ ! -d "$dfs_old" ] || find "$dfs_old" -maxdepth 0 -mtime +0 -exec rm -rf {} +
  done 2>/dev/null
  trap 'rm -rf "$dfs_stage"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  mkdir -m 700 "$dfs_stage" && dfs_extract "$dfs_stage" || return
  [ -f "$dfs_stage/.differently~end" ] && return
  echo 'the archive was cut short' >&2
  return 1
}

dfs_is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }

# dfs_move_entries FROM TO leaves only the folders that TO has too.
dfs_move_entries() {
  dfs_from=$1 dfs_to=$2
  set --
  for dfs_path in "$dfs_from"/* "$dfs_from"/.[!.]* "$dfs_from"/..?*; do
    [ -e "$dfs_path" ] || [ -L "$dfs_path" ] || continue
    case $dfs_path in "$dfs_stage"/.differently~*) continue ;; esac
    dfs_is_folder "$dfs_path" && dfs_is_folder "$dfs_to/${dfs_path##*/}" && continue
    set -- "$@" "$dfs_path"
    [ $# -lt 256 ] || { mv -f "$@" "$dfs_to/" && set --; } || return
  done
  [ $# = 0 ] || mv -f "$@" "$dfs_to/"
}

dfs_merge() {
  dfs_move_entries "$1" "$2" || return
  for dfs_folder in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    case $dfs_folder in "$dfs_stage"/.differently~*) continue ;; esac
    dfs_is_folder "$dfs_folder" || continue
    [ -w "$2/${dfs_folder##*/}" ] || chmod u+w "$2/${dfs_folder##*/}"
    dfs_merge "$dfs_folder" "$2/${dfs_folder##*/}" || return
  done
}

# Renames all of $dfs_stage into its FOLDER, except names at the top that start with .differently~.
# The archive's last member is a tar with the folders' modes and times.
dfs_place() {
  dfs_merge "$dfs_stage" "$dfs_into" || return
  [ ! -s "$dfs_stage/.differently~end" ] || dfs_extract "$dfs_into" <"$dfs_stage/.differently~end"
}

# dfs_send COMMAND... returns 1 if the command's archive lacks something, and 2 if it is no use.
# GNU tar pads a file that it cannot read to its end.
dfs_send() {
  dfs_put_mark A
  { dfs_said=$("$@" 2>&1 >&8); } 8>&1
  dfs_status=$?
  dfs_put_mark Z
  [ -z "$dfs_said" ] || printf '%s\n' "$dfs_said" >&2
  case $dfs_status:$dfs_said in
  *'File shrank'* | *'Read error'* | *'short read'*) return 2 ;;
  0:* | 1:) return 0 ;;
  1:* | 2:* | 123:*) return 1 ;;
  esac
  return 2
}

dfs_gnu_tar() {
  tar -cf - --numeric-owner --no-unquote --sparse --warning=none --warning=file-shrank "$@"
}

# Without tar, files can still be sent: cpio's portable format needs no checksum.
dfs_cpio_member() {
  dfs_attrs=$(stat -c '0x%f %Y:%s' -- "$1") || return
  dfs_size=${dfs_attrs#*:} dfs_attrs=${dfs_attrs%:*}
  [ -f "$1" ] || [ -L "$1" ] || dfs_size=0
  printf '070707%012o%06o%018o%06o%011o%06o%011o%s\0' 0 "${dfs_attrs% *}" 1 0 "${dfs_attrs#* }" \
    $((${#1} + 1)) "$dfs_size" "$1"
  if [ -L "$1" ]; then
    readlink -n -- "$1"
  elif [ -f "$1" ]; then
    head -c "$dfs_size" <"$1"
  fi
}

# sh cannot read up to a NUL, so each path becomes a line of base64.
dfs_cpio() {
  xargs -0 -r sh -c "for f; do printf %s/ \"\$f\" | base64 -w0; echo; done" sh |
    while read -r dfs_line; do
      dfs_path=$(echo "$dfs_line" | base64 -d) && dfs_cpio_member "${dfs_path%/}" || exit 3
    done || return
  printf '070707%053o%06o%011oTRAILER!!!\0' 0 11 0
}

# Sends the paths on stdin, each ended by NUL, and nothing below them.
dfs_send_paths() {
  if ! command -v tar >/dev/null; then
    dfs_send dfs_cpio
  elif dfs_has_gnu_tar; then
    dfs_send dfs_gnu_tar --format=gnu --no-recursion --null -T -
  else
    dfs_send xargs -0 -r tar -cf - --no-recursion --
  fi
}

# dfs_send_tree PATH... sends those and all below them.
dfs_send_tree() {
  dfs_require_tar || return
  if dfs_has_gnu_tar; then
    dfs_send dfs_gnu_tar -b 128 --format=posix --pax-option=delete=atime,delete=ctime \
      --exclude='.differently~*' -- "$@"
  else
    dfs_send tar -cf - -- "$@"
  fi
}

# dfs_tolerate_missing SENDER... fails only if the archive is no use.
dfs_tolerate_missing() { "$@" || [ $? = 1 ]; }
