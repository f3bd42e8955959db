# shellcheck shell=sh
# The sandbox's side of duplex.h.

# dfs_put_mark LETTER divides the output. S starts it, and E ends it.
dfs_put_mark() { printf '\377%s%s' "$dfs_mark" "$1"; }

# dfs_serve MARK ROOT SCRATCH FUNCTION ARGUMENT... runs the function, and then prints its exit code
# and the start of its stderr.
dfs_serve() {
  export LC_ALL=C dfs_mark="$1" dfs_root="$2" dfs_scratch="$3"
  unset CDPATH TAR_OPTIONS
  shift 3
  dfs_put_mark S
  { dfs_complaints=$(
    exec 2>&1 >&9 9>&-
    cd "$dfs_root" && "$@"
    # Without this, bash would exec the function's last command, and skip its trap.
    exit
  ); } 9>&1
  printf '\377%sE%s %.2000s\0' "$dfs_mark" $? "$dfs_complaints"
}

# dfs_serve_compressed PROGRAM LEVEL ARGUMENT... does the same through gzip or zstd.
dfs_serve_compressed() {
  dfs_compressor=$1 dfs_level=$2
  shift 2
  unset GZIP
  "$dfs_compressor" -d | dfs_serve "$@" | "$dfs_compressor" "$dfs_level"
}
