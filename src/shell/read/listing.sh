# shellcheck shell=sh
# Lists directories. The notes:
#   I         records of the directories themselves follow
#   G, A DIR  it is gone; access to it is denied
#   C DIR     the next section holds all its entries
#   B LEVEL   a speculative section: all that lies LEVEL below the directories, if it is not cut
#   D COUNT   the same for the next COUNT levels, depth first
#   U COUNT   a section of changed entries, in the next COUNT of the directories
#   K N DIR   its names have changed, and N of its entries have not
#   Z STATUS  ends a section, with find's exit status
. src/shell/record.sh

dfs_begin() {
  dfs_clock "$dfs_scratch/now"
  printf 'I\0'
  dfs_find . -maxdepth 0
}

dfs_check() {
  for dir; do
    if [ -L "$dir" ] || [ ! -d "$dir" ]; then
      printf 'G %s\0' "$dir"
    elif [ ! -r "$dir" ] || [ ! -x "$dir" ]; then
      printf 'A %s\0' "$dir"
    fi
  done
}

dfs_section() {
  dfs_find "$@"
  printf 'Z %s\0' $?
}

dfs_whole() {
  dfs_check "$@"
  printf 'C %s\0' "$@"
  dfs_section "$@" -mindepth 1 -maxdepth 1
}

# dfs_has_dirs LEVEL PATTERN DIR...
dfs_has_dirs() {
  depth=$1 pattern=$2
  shift 2
  [ -n "$(find "$@" -xdev -mindepth "$depth" -maxdepth "$depth" -type d -path "$pattern" | head -n 1)" ]
}

# Breadth first, so that whatever the budget cuts off is the farthest away. A tree that has not spent
# the budget in 33 levels is narrow, so from there each find takes 32 levels. That stops at a path
# of 4,096 bytes, which keeps the records within their limit.
dfs_list_ahead() {
  first=$1
  shift
  printf 'B 1\0'
  if [ $# = 0 ]; then printf 'Z 0\0'; else dfs_section "$@" -mindepth 1 -maxdepth 1; fi
  set -- "$first" "$@"
  level=0
  while [ $((level += 1)) -le 32 ]; do
    dfs_has_dirs $level '*' "$@" && printf 'B %s\0' $((level + 1)) &&
      dfs_section "$@" -xdev -mindepth $((level + 1)) -maxdepth $((level + 1)) || return
  done
  long='?'
  while [ ${#long} -lt 4096 ]; do long=$long$long; done
  while dfs_has_dirs $level '*' "$@" && ! dfs_has_dirs $level "$long*" "$@"; do
    printf 'D 32\0' && dfs_section "$@" -xdev -mindepth $((level + 1)) -maxdepth $((level + 32)) || return
    level=$((level + 32))
  done
}

# dfs_list BUDGET DIR [NEIGHBOUR...]
dfs_list() {
  budget=$1
  shift
  dfs_begin
  dfs_find "$@" -maxdepth 0
  dfs_whole "$1"
  [ "$budget" = 0 ] || dfs_list_ahead "$@" | head -c "$budget"
}

dfs_relist_changed() {
  shift "$large"
  [ $# = 0 ] || find "$@" -maxdepth 0 -type d -newerct "@$since" -exec sh -c \
    'printf "C %s\0" "$@"; find "$@" -mindepth 1 -maxdepth 1 -printf "$0"; printf "Z %s\0" $?' \
    "$dfs_format" {} +
}

# This runs after the changed entries are listed. Otherwise an entry that is made in between could
# make up in the count for one that was removed.
dfs_count_large() {
  for dir; do
    [ $((large -= 1)) -ge 0 ] || return
    [ -z "$(find "$dir" -maxdepth 0 -type d -newerct "@$since")" ] || printf 'K %s %s\0' "$(
      find "$dir" -mindepth 1 -maxdepth 1 ! -name '.differently~*' ! -newerct "@$since" -printf . | wc -c
    )" "$dir"
  done
}

# dfs_changes SECONDS LARGE DIR..., of which the first LARGE are only counted. One dfs_begin comes
# before all its calls. BusyBox cannot select by ctime, so there every entry counts as changed.
dfs_changes() {
  since=$1 large=$2
  shift 2
  if ! dfs_has printf; then
    dfs_whole "$@"
    printf 'U 0\0Z 0\0'
    return
  fi
  dfs_check "$@"
  dfs_relist_changed "$@"
  printf 'U %s\0' $#
  dfs_section "$@" -mindepth 1 -maxdepth 1 -newerct "@$since"
  dfs_count_large "$@"
}
