# shellcheck shell=sh disable=SC2154,SC2016
# Joins stdin and stdout to a port on the sandbox's loopback. It fails if the port refuses the
# connection. The end of stdin may mean that the mount has died, so a relay gives the server only
# ten minutes from then on.
. src/job/tied.sh

dfs_find_relay() {
  for dfs_relay in python3 perl socat nc bash; do
    command -v $dfs_relay >/dev/null && return
  done
  return 1
}

# dfs_check_port HEX_PORT INODE. If the sandbox shares the mount's network, the mount's listener
# could forward connections to itself.
dfs_check_port() {
  if grep -q ":$1 .* 0A .* $2 " /proc/net/tcp; then
    echo loop
  elif dfs_find_relay; then
    echo ok
  else
    echo none
  fi
}

dfs_relay_with_python3() { python3 -ISc "$dfs_python" "$1" "$2" "$dfs_id"; }

dfs_relay_with_perl() {
  perl -MSocket=:all -e '
    ($host, $port, $id) = @ARGV;
    $SIG{PIPE} = "IGNORE";
    (undef, $to) = getaddrinfo($host, $port, {socktype => SOCK_STREAM, flags => AI_NUMERICHOST});
    socket(PEER, $to->{family}, SOCK_STREAM, 0) && connect(PEER, $to->{addr}) or exit 1;
    setsockopt(PEER, IPPROTO_TCP, TCP_NODELAY, 1);
    sub pass {
      while ($count = sysread($_[0], $data, 262144)) {
        for ($at = 0; $at < $count; $at += $sent) {
          $sent = syswrite($_[1], $data, $count, $at) or return;
        }
      }
      defined $count
    }
    defined($receiver = fork) or exit 1;
    if (!$receiver) {
      pass(\*PEER, \*STDOUT) ? syswrite(STDOUT, "\xff${id}closed\n") : kill(9, getppid);
      exit;
    }
    pass(\*STDIN, \*PEER);
    shutdown(PEER, 1);
    $SIG{ALRM} = sub { kill 9, $receiver };
    alarm 600;
    waitpid($receiver, 0)' "$1" "$2" "$dfs_id"
}

dfs_relay_with_socat() {
  grep -qs "$dfs_listener" /proc/net/tcp /proc/net/tcp6 || return 1
  case $1 in *:*) set -- "[$1]" "$2" ;; esac
  socat -b 262144 -t 600 'FD:0!!FD:1,shut-close' "TCP:$1:$2,nodelay" |
    { cat && printf '\377%sclosed\n' "$dfs_id"; }
}

# OpenBSD's needs an option to pass on the end of its input.
dfs_relay_with_nc() {
  if nc -h 2>&1 </dev/null | grep -q '^[[:space:]]*-N'; then nc -N "$@"; else nc "$@"; fi
}

# bash cannot pass on the end of its input.
dfs_relay_with_bash() {
  bash -c 'exec 3<>"/dev/tcp/$1/$2" 4<&0 || exit 1
    { cat <&4 >&3; for ((n = 0; n < 600; n++)); do sleep 1; kill -0 $$ || exit; done; kill $$; } >/dev/null &
    exec cat <&3' bash "$@"
}

# dfs_relay PORT HEX_PORT. A server that listens on "localhost" may have only its IPv6 address.
dfs_relay() {
  dfs_address=127.0.0.1 dfs_listener=":$2 [0:]* 0A "
  grep -q "$dfs_listener" /proc/net/tcp6 && ! grep -q "$dfs_listener" /proc/net/tcp && dfs_address=::1
  dfs_find_relay && "dfs_relay_with_$dfs_relay" $dfs_address "$1"
}
