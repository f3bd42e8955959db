# shellcheck shell=sh
# Joins stdin and stdout to a port on the sandbox's loopback. It fails if the port refuses the
# connection. The end of stdin may mean that the mount has died, so the server gets only ten
# minutes from then on.
. src/job/tied.sh

dfs_find_program() {
  for dfs_program in socat nc bash; do
    command -v $dfs_program >/dev/null && return
  done
  return 1
}

# dfs_check_port HEX_PORT INODE. If the sandbox shares the mount's network, the mount's listener
# could forward connections to itself.
dfs_check_port() {
  if grep -q ":$1 .* 0A .* $2 " /proc/net/tcp; then
    echo loop
  elif { command -v python3 || command -v perl || command -v node; } >/dev/null; then
    echo relay
  elif dfs_find_program; then
    echo ok
  else
    echo none
  fi
}

dfs_connect_with_socat() {
  grep -qs "$dfs_listener" /proc/net/tcp /proc/net/tcp6 || return 1
  case $1 in *:*) set -- "[$1]" "$2" ;; esac
  socat -b 262144 -t 600 'FD:0!!FD:1,shut-close' "TCP:$1:$2,nodelay" |
    { cat && printf '\377%sclosed\n' "$dfs_id"; }
}

# OpenBSD's needs an option to pass on the end of its input.
dfs_connect_with_nc() {
  if nc -h 2>&1 </dev/null | grep -q '^[[:space:]]*-N'; then nc -N "$@"; else nc "$@"; fi
}

# bash cannot pass on the end of its input.
dfs_connect_with_bash() {
  bash -c 'exec 3<>"/dev/tcp/$1/$2" 4<&0 || exit 1
    { cat <&4 >&3; for ((n = 0; n < 600; n++)); do sleep 1; kill -0 $$ || exit; done; kill $$; } >/dev/null &
    exec cat <&3' bash "$@"
}

# dfs_connect PORT HEX_PORT. A server that listens on "localhost" may have only its IPv6 address.
dfs_connect() {
  dfs_address=127.0.0.1 dfs_listener=":$2 [0:]* 0A "
  grep -q "$dfs_listener" /proc/net/tcp6 && ! grep -q "$dfs_listener" /proc/net/tcp && dfs_address=::1
  dfs_find_program && "dfs_connect_with_$dfs_program" $dfs_address "$1"
}
