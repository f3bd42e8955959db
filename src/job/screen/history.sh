# shellcheck shell=sh
# Keeps what the screen may still need of the output that a named shell's pump drops. The file
# "early" has the last part that cleared the screen, and "modes" what set a mode after that.
dfs_escape=$(printf '\033')

# dfs_last_modes FILE... prints the last use of each sequence that sets a mode, and of 16 that set
# attributes, in their order.
dfs_last_modes() {
  cat "$@" | LC_ALL=C grep -aoE "$dfs_escape(\\[[<=>?]?[0-9;:]*( q|[hlmru])|[=>c]|[()][0B])" | awk '
    { line[NR] = $0 }
    END {
      for (i = NR; i > 0 && length(kept) < 65536; i--)
        if (!seen[line[i]]++ && line[i] !~ /^.\[(\??u|\?2026h)/ && (line[i] !~ /^.\[[0-9;:]*m/ || pens++ < 16))
          kept = line[i] kept
      printf "%s", kept
    }'
}

# dfs_before_drop PART
dfs_before_drop() {
  [ "${1%.*}" = out ] && [ -s "$1" ] || return 0
  if [ ! -e early ] || LC_ALL=C grep -aqE "$dfs_escape\\[(2J|H$dfs_escape\\[J|\\?1049h)" "$1"; then
    { dfs_last_modes early modes; cat "$1"; } >folded && mv folded early && rm -f modes
  else
    dfs_last_modes modes "$1" >folded && mv folded modes
  fi
}
