# shellcheck shell=sh
# Tries to connect to the pod's own API server, and sends nothing. Prints "open", "closed", or why
# it cannot tell.
host=${KUBERNETES_SERVICE_HOST-} port=${KUBERNETES_SERVICE_PORT-}

connect() {
  if [ -z "$host" ] || [ -z "$port" ]; then
    echo 'the pod has no address of its API server'
    return 2
  elif command -v bash >/dev/null; then
    LC_ALL=C timeout 5 bash -c ": <>\"\$0\"" "/dev/tcp/$host/$port"
  elif command -v python3 >/dev/null; then
    python3 -c 'import socket, sys; socket.create_connection(sys.argv[1:], 5)' "$host" "$port"
  else
    LC_ALL=C nc -w 5 "$host" "$port"
  fi
}

# Some kinds of nc fail without a word.
said=$(connect 2>&1)
case $?:$said in
0:*) printf open ;;
1: | 124:* | 143:* | *'timed out'* | *refused* | *unreachable* | *'No route'*) printf closed ;;
1:*'not permitted'* | 1:*'Permission denied'*) printf closed ;;
*) printf %s "$said" | tail -n 1 ;;
esac
