# shellcheck shell=sh
# Stores a sandbox's variables, and drops what it has brought along from a snapshot. Each function is
# safe to repeat.
. src/job/variables.sh
dfs_find_variables

# Appends what dfs_unpack writes to the stored variables. The last assignment wins.
dfs_store_variables() {
  dfs_variables_are_newer && return
  dfs_new=$dfs_variables.$$
  umask 77
  dfs_unpack "$dfs_new.in" &&
    { cat "$dfs_variables" || echo "$dfs_format" && cat "$dfs_new.in"; } >"$dfs_new" &&
    mv -f "$dfs_new" "$dfs_variables"
  case $? in 0) echo ok ;; 1) echo full ;; *) echo damaged ;; esac
  rm -f "$dfs_new" "$dfs_new.in"
}

# Prints "ok" and the stored variables in base64, without their first line.
dfs_print_variables() {
  dfs_variables_are_newer && return
  [ -f "$dfs_variables" ] || { echo ok && return; }
  dfs_text=$({ read -r _; base64 -w0; } <"$dfs_variables") && echo "ok$dfs_text"
}

# Earlier releases also gave the variables to the provider, whose snapshot then sets them for every
# command. This prints an unset for each of those, except the names in $1.
dfs_print_unsets() {
  dfs_seen=" $1 PATH HOME "
  while IFS= read -r dfs_line; do
    case $dfs_line in 'export '*=* | 'unset '*) ;; *) continue ;; esac
    dfs_name=${dfs_line#* }
    dfs_name=${dfs_name%%=*}
    case $dfs_name in '' | [0-9]* | *[!A-Za-z0-9_]*) continue ;; esac
    case $dfs_seen in *" $dfs_name "*) continue ;; esac
    dfs_value=
    eval "dfs_value=\${$dfs_name-}"
    [ -n "$dfs_value" ] || continue
    [ "$dfs_line" = "unset $dfs_name" ] ||
      (unset "$dfs_name" && dfs_stored_variables && eval "[ \"\${$dfs_name-}\" = \"\$dfs_value\" ]") \
        </dev/null >/dev/null || continue
    dfs_seen="$dfs_seen$dfs_name "
    echo "unset $dfs_name"
  done <"$dfs_variables"
}

# dfs_drop_variables POOL_NAMES
dfs_drop_variables() {
  [ -f "$dfs_variables" ] || return 0
  dfs_unsets=$(dfs_print_unsets "$1")
  [ -z "$dfs_unsets" ] && rm -f "$dfs_variables" && return
  dfs_new=$dfs_variables.$$
  (umask 77 && printf '%s\n' "$dfs_format" "$dfs_unsets" >"$dfs_new") &&
    mv -f "$dfs_new" "$dfs_variables" && return
  rm -f "$dfs_new"
  # The folder may be read-only.
  printf '%s\n' "$dfs_format" "$dfs_unsets" >"$dfs_variables"
}

# dfs_drop_output TAG removes the jobs that have another tag, and stored replies.
dfs_drop_output() {
  for dfs_dir in "${dfs_spools:?}"/[jknt].*.* "$dfs_scratch"/[jknt].*.* "$dfs_scratch"/r.*; do
    dfs_tag=${dfs_dir##*/?.}
    dfs_tag=${dfs_tag%%.*}
    case $dfs_tag in "$1" | "${dfs_mark:?}" | '*') continue ;; esac
    rm -rf "$dfs_dir" /dev/shm/.differently~?."$dfs_tag".* || return
  done
}
