# shellcheck shell=sh
# dfs_link_folder FOLDER LINK prints "linked" if files can be made through the link.
dfs_link_folder() {
  [ -d "$1" ] && [ -w "$1" ] && dfs_need_scratch && { [ -L "$2" ] || ln -s "$1" "$2"; } && echo linked
}
