# shellcheck shell=sh
# Describes the tree at $dfs_root.

# dfs_describe TEST... leaves out what passes find's TEST. Each record is a letter and text, and ends
# with NUL: P has md5sum's lines for plain names, F one sum and a name, X an executable's name, and L a
# link's name, which T and its target follow. E ends them, with any complaints.
dfs_describe() {
  set -- . -mindepth 1 '(' "$@" ')' -prune -o
  dfs_odd=$(printf '*[\\\\\r\n]*')
  {
    dfs_complaints=$({
      cd "${dfs_root:?}" || exit
      printf P
      find "$@" -type f ! -path "$dfs_odd" -exec md5sum {} +
      printf '\0'
      find "$@" -type f -path "$dfs_odd" -exec sh -c \
        'for f; do s=$(md5sum <"$f"); printf "F%.32s%s\0" "$s" "$f"; done' sh {} +
      find "$@" -type f -perm -100 -exec sh -c 'printf "X%s\0" "$@"' sh {} +
      find "$@" -type l -exec sh -c \
        'for f; do printf "L%s\0T" "$f"; readlink -n "$f"; printf "\0"; done' sh {} +
    } 2>&1 >&9)
  } 9>&1
  printf 'E%.300s\0' "$dfs_complaints"
}
