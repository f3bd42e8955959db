# shellcheck shell=sh
# dfs_kind PATH FOLDER prints "folder", "other" or "new", or else "lost" if the FOLDER that holds
# PATH is missing.
dfs_kind() {
  cd "${dfs_root:?}" || return
  if [ -d "$1" ]; then
    printf folder
  elif [ -e "$1" ] || [ -L "$1" ]; then
    printf other
  elif [ -d "$2" ]; then
    printf new
  else
    printf lost
  fi
}
