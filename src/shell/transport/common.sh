# shellcheck shell=sh
# What every call starts with.
dfs_had_locale=${LC_ALL+1}
dfs_locale=${LC_ALL-}
export LC_ALL=C

dfs_restore_locale() {
  if [ -n "$dfs_had_locale" ]; then LC_ALL=$dfs_locale; else unset LC_ALL; fi
}

dfs_need_scratch() { [ -d "${dfs_scratch-}" ] || (umask 77 && mkdir -p "$dfs_scratch"); }
