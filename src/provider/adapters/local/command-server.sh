#!/bin/sh
# Lives inside bubblewrap and starts every command of one sandbox, so that all of them share its
# namespaces. A request is a line: a timeout, and the stem of a script and two FIFOs.
exec <>/run/differently/requests
echo ready
exec >/dev/null 2>&1
while read -r seconds stem; do
  # With & instead of setsid, the command would ignore SIGINT.
  setsid -f sh -c "exec 3>\"\$2.done\" >\"\$2.out\"; timeout -s KILL \"\$1\" sh \"\$2.sh\" 3>&-; exit" \
    sh "$seconds" "/run/differently/$stem" </dev/null
done
