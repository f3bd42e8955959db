# shellcheck shell=sh
# Reaches the relay. Its program is a file in its folder, so that a request need not carry it.

# dfs_relay_join FOLDER VERSION HEADER... joins stdin and stdout to the relay. If the folder lacks
# the program, it prints "absent" and the language that the sandbox can run, or "none".
dfs_relay_join() {
  dfs_folder=$1 dfs_version=$2
  shift 2
  if cd "$dfs_folder"; then
    umask 77
    [ -f "$dfs_version.py" ] && command -v python3 >/dev/null &&
      exec python3 -IS "$dfs_version.py" "$@"
    [ -f "$dfs_version.pl" ] && command -v perl >/dev/null &&
      PERL5OPT='' PERL_UNICODE=0 exec perl "$dfs_version.pl" "$@"
    [ -f "$dfs_version.cjs" ] && command -v node >/dev/null &&
      NODE_OPTIONS='' exec node "$dfs_version.cjs" "$@"
  fi
  if python3 -ISc 'import socket, threading; _: int' </dev/null >/dev/null; then
    echo absent python3
  elif perl -MSocket -MPOSIX -e 1 </dev/null >/dev/null; then
    echo absent perl
  elif node -e 'null ?? 1' </dev/null >/dev/null; then
    echo absent node
  else
    echo none
  fi
}

# dfs_relay_store FOLDER FILE. The body defines dfs_unpack.
dfs_relay_store() {
  umask 77
  mkdir -p "$1" && dfs_unpack "$1/new.$$" && mv "$1/new.$$" "$1/$2"
  case $? in 0) echo ok ;; 2) echo damaged ;; *) echo full ;; esac
  rm -f "$1/new.$$"
}
