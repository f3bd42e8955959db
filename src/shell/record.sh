# shellcheck shell=sh
# Prints records of files; see record.h. Paths start with "./" or "/", so none reads as an option.
. src/shell/context.sh
. src/shell/tools.sh

dfs_format='E %y %m %s %b %D %i %n %U %G %T@ %C@ %p\0%l\0'

dfs_find() {
  if dfs_has printf; then
    find "$@" -printf "$dfs_format"
  else
    find "$@" -type l -exec sh -c \
      'for p; do printf "L %s\0" "$p"; readlink -n "$p"; printf "\0"; done' sh {} +
    find "$@" -exec stat -c 'S %f %s %b %d %i %h %u %g %Y %y %Z %z %n//' {} +
  fi
}

# Reads the clock that stamps the files, which need not be the one that `date` shows.
dfs_clock() {
  dfs_need_scratch && true >"$1" && printf 'N\0' && dfs_find "$1" -maxdepth 0
}

# dfs_enter TOOLS
dfs_enter() {
  dfs_use_tools "$1"
  export TZ=UTC0
  cd "$dfs_root" || { mkdir -p "$dfs_root" && cd "$dfs_root"; } || exit
}
