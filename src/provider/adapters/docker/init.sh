#!/bin/sh
# Process 1 of a sandbox, which nothing inside it can kill. A shell that waits for a child also
# reaps every orphan. It ends the sandbox after $1 seconds (0 is never), or else at the time that
# the file $2 holds.
trap '' HUP INT QUIT TERM
end=0 file=$2
[ "$1" = 0 ] || end=$(($(date +%s) + $1))
watch() {
  if [ -s "$file" ] && read -r moved <"$file"; then end=$moved; fi
  if [ "$end" != 0 ] && [ "$(date +%s)" -ge "$end" ]; then exit 0; fi
  sleep 5
}
# Without "command", a fork that fails would end the shell.
while :; do command eval watch; done 2>/dev/null
