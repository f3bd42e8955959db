# shellcheck shell=sh
. src/shell/record.sh

# dfs_sum_blocks FILE BLOCK_SIZE FIRST COUNT prints a line of cksum for each block, and then one of
# md5sum for each. As files of their own, all blocks take one process of each kind. Wrong
# sums can only cost a second upload, since rebuild.sh checks the MD5 of the result.
dfs_sum_blocks() {
  folder=$dfs_scratch/r.$dfs_mark.$$.blocks
  [ -f "$1" ] && mkdir -m 700 "$folder" || return
  flag=
  ! dfs_has bytes || flag=iflag=fullblock
  dd if="$1" bs="$2" skip="$3" count="$4" ${flag:+"$flag"} | split -a 3 -b "$2" - "$folder/" &&
    cd "$folder" && cksum ./* && md5sum ./*
  rm -rf "$folder"
}
