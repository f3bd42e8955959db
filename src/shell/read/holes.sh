# shellcheck shell=sh
. src/shell/record.sh

# dfs_map BYTES FILE prints the note "M OFFSET,LENGTH,….", and then the file's record. Of the common
# tools only GNU's tar asks for holes, and it says what it found before any data. The last stop
# shows that the line was not cut.
dfs_map() {
  map=$(
    [ -f "$2" ] && tar --no-unquote --format=posix --sparse-version=0.1 -cf - "$2" | head -c "$1" |
      tr -s '\n\0' '.\n' | head -n 100 | sed -n 's/.*\.[0-9]* GNU\.sparse\.map=\([0-9,]*\.\).*/\1/p'
  )
  printf 'M %s\0' "$map"
  dfs_find "$2" -maxdepth 0
}
