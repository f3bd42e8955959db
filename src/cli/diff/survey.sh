# shellcheck shell=sh
# Reports what git would make of the tree at $dfs_root, without running git. Each record is a letter
# and a name, $dfs_mark, any content, and $dfs_mark again. survey.h lists the letters.

# dfs_report WHAT FIND-ARGUMENT... reports the "rules" or the repository "parts" that find selects.
dfs_report() {
  dfs_what=$1
  shift
  find "$@" -exec sh -c '
    put() {
      printf %s "$1$2$dfs_mark"
      [ $# = 2 ] || cat "$3"
      printf %s "$dfs_mark"
    }
    put_file() { [ ! -f "$3" ] || put "$@"; }
    follow() {
      to=$(sed -n "1s/^$3//p" "$1/$2")
      case $to in /*) ;; *) to=$1/$to ;; esac
    }
    rules() {
      top=${1%/*} to=$1
      if [ "${1##*/}" = .gitignore ]; then
        [ -L "$1" ] || put_file G "$top" "$1"
        return
      fi
      [ ! -f "$1" ] || follow "$top" .git "gitdir: "
      [ -f "$to/HEAD" ] || [ -L "$to/HEAD" ] || return 0
      put R "$top"
      for file in "$to/index" "$to"/sharedindex.*; do put_file I "${file##*/}" "$file"; done
      [ ! -f "$to/commondir" ] || follow "$to" commondir ""
      put_file X "" "$to/info/exclude"
    }
    parts() {
      if [ -d "$1" ] && [ ! -L "$1" ]; then put F "$1"; else put N "$1"; fi
      case $1 in */.[gG][iI][tT] | */[cC][oO][mM][mM][oO][nN][dD][iI][rR]) put_file P "$1" "$1" ;; esac
    }
    for f; do "$0" "$f"; done' "$dfs_what" {} +
}

# dfs_rules TOP START ABOVE... takes paths from TOP: the tree's, and those of the folders above it.
dfs_rules() (
  cd "$1" || exit
  dfs_start=$2
  shift 2
  for dfs_above; do
    dfs_report rules "$dfs_above/.gitignore" "$dfs_above/.git" -prune
  done
  dfs_report rules "$dfs_start" '(' -name .git -prune -o -name .gitignore ')'
)

dfs_folders() (
  cd "${dfs_root:?}" || exit
  find . -mindepth 1 -maxdepth 3 -iname .git -prune -o -type d \
    -exec sh -c 'printf "D%s$dfs_mark$dfs_mark" "$@"' sh {} +
)

# dfs_find_parts PATH [OPTION...]
dfs_find_parts() {
  dfs_report parts "$@" \
    '(' -iname .git -o -iname HEAD -o -iname objects -o -iname refs -o -iname commondir ')'
  if [ -n "$dfs_has_printf" ]; then
    find "$@" -type l -printf "L%p${dfs_mark:?}%l$dfs_mark"
  else
    find "$@" -type l -exec sh -c \
      'for f; do printf %s "L$f$dfs_mark"; readlink -n "$f"; printf %s "$dfs_mark"; done' sh {} +
  fi
}

# Up to the top of its work tree, it looks at the folders above too: the tree may lie within a
# repository's folder, or a link in the enclosing .git may lead into it.
dfs_repository_parts() (
  cd -P "$dfs_root" || exit
  printf %s "A$PWD$dfs_mark$dfs_mark"
  dfs_has_printf=$(find . -prune -printf yes)
  dfs_find_parts "$PWD"
  dfs_above=${PWD%/}
  while [ -n "$dfs_above" ] && [ ! -e "$dfs_above/.git" ]; do
    dfs_above=${dfs_above%/*}
    [ ! -e "$dfs_above/.git" ] || dfs_find_parts "$dfs_above/.git"
    [ -e "$dfs_above/HEAD" ] || [ -L "$dfs_above/HEAD" ] || continue
    dfs_find_parts "$dfs_above/" -maxdepth 1
  done
)
