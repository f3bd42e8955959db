# dfs_ask PORT: sends $DFS_REQUEST to that port of the sandbox's loopback, and prints the reply.
# The tunnel needs one of these three programs anyway.
dfs_ask() {
  if command -v python3 >/dev/null; then
    python3 -ISc 'import os, socket, sys
s = socket.socket()
s.connect(("127.0.0.1", int(sys.argv[1])))
s.sendall(os.environ["DFS_REQUEST"].encode())
sys.stdout.buffer.write(s.makefile("rb").read())' "$1"
  elif command -v perl >/dev/null; then
    perl -MIO::Socket::INET - "$1" <<'END'
my $s = IO::Socket::INET->new("127.0.0.1:$ARGV[0]") or die "$!\n";
print $s $ENV{DFS_REQUEST};
print while <$s>;
END
  else
    node -e 'const s = require("net").connect(+process.argv[1], "127.0.0.1");
s.write(process.env.DFS_REQUEST);
s.pipe(process.stdout);' "$1"
  fi
}

dfs_ask_proxy() {
  dfs_ask "${HTTPS_PROXY##*:}"
}
