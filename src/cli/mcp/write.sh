# shellcheck shell=sh
# files.sh, and the function that writes.
. src/cli/mcp/files.sh
. src/shell/write/steps.sh

# agent_write SIZE ID [SHA256]: gives the file the content of stdin, if it still has that checksum.
# The mount's own step does the writing: see checks.sh and steps.sh.
agent_write() {
  folder=${path%/*}/
  mkdir -p "$folder" || exit 1
  [ ! -e "$path" ] || [ -w "$path" ] || agent_fail "Permission denied"
  subject "$path" "$(printf %o $((0666 & ~$(umask))))" "$1" "$1" whole
  dfs_use_tools ''
  found='' spared='' record='' seq=0
  # A new file is only renamed, and an old one's folder need not be writable.
  blob=$folder.differently~$2
  [ ! -e "$path" ] || [ ! -w "${TMPDIR:-/tmp}" ] || blob=${TMPDIR:-/tmp}/.differently~$2
  blob_name=$blob
  trap 'rm -f "$blob"' EXIT
  trap 'exit 1' HUP INT TERM
  (umask 77 && cat >"$blob") || exit 1
  [ "$(stat -c %s "$blob")" = "$1" ] || agent_fail "The content arrived incomplete"

  agent_lock -x
  if [ -n "${3-}" ]; then
    [ -e "$path" ] || exit 3
    sum=$(sha256sum <"$path") || exit 1
    [ "${sum%% *}" = "$3" ] || exit 4
  fi
  trap '' HUP INT TERM
  (set -f && find_any_file && put 0 0 "$1") 3>/dev/null || exit 1
}
