#!/bin/sh
# Whole files for the agent tools. It runs as a job, so it starts where the agent's commands do.
# Exit codes: 1 with the cause on stderr, 3 no such file, 4 changed since it was read.

agent_fail() {
  printf '%s\n' "$1" >&2
  exit 1
}

# agent_resolve PATH CONFINE: sets $path to the file behind all links, whether it exists or not.
# With CONFINE=1, the file must be under the working directory.
agent_resolve() {
  top=$(pwd -P && echo .)
  top=${top%??}
  top=${top%/}
  case $1 in
    /*) rest=$1/ ;;
    \~/*) rest=$HOME/${1#??}/ ;;
    *) rest=$top/$1/ ;;
  esac
  case $1 in */) agent_fail "The path names a directory" ;; esac
  path=
  links=0
  while [ -n "$rest" ]; do
    part=${rest%%/*}
    rest=${rest#*/}
    case $part in
      '' | .) ;;
      ..) path=${path%/*} ;;
      *)
        if [ -L "$path/$part" ]; then
          links=$((links + 1))
          [ "$links" -le 40 ] || agent_fail "Too many levels of symbolic links"
          target=$(readlink "$path/$part" && echo .) || exit 1
          rest=${target%??}/$rest
          case $target in /*) path= ;; esac
        else
          path=$path/$part
        fi
        ;;
    esac
  done
  case $2:$path/ in
    0:* | 1:"$top"/*) ;;
    *) agent_fail "The path leads outside the working directory, $top" ;;
  esac
  [ ! -d "$path/" ] || agent_fail "The path names a directory"
  # Opening a FIFO would wait for ever.
  [ ! -e "$path" ] || [ -f "$path" ] || agent_fail "The path is not a regular file"
}

# agent_lock -s|-x: other agents may use the same file, and none may meet it half written.
agent_lock() {
  [ -r "${path%/*}/" ] && command -v flock >/dev/null || return 0
  exec 9<"${path%/*}/"
  flock "$1" 9
}

# agent_read MAX_BYTES MARK: the marks set the file apart from what a start-up file prints.
agent_read() {
  [ -e "$path" ] || exit 3
  [ -r "$path" ] || agent_fail "Permission denied"
  agent_lock -s
  size=$(stat -c %s "$path") || exit 1
  [ "$size" -le "$1" ] ||
    agent_fail "The file has $size bytes, and the limit is $1; use Execute with sed, head or tail"
  printf %s "$2"
  head -c $(($1 + 1)) "$path" || exit 1
  printf %s "$2"
}
