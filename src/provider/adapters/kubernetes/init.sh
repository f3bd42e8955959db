# shellcheck shell=sh
# A pod's first process. $1 is "copy" if its files are yet to come. Kubernetes would expand a
# doubled dollar, or one before a bracket, so there are none.
mkdir -p /differently/work /differently/home || exit
if ! command -v sleep >/dev/null; then
  echo 'the image has no sleep'
  exit 127
fi

waited=
while [ "$1" = copy ] && [ ! -e /differently/filled ]; do
  [ -e /differently/filling ] || waited=x$waited
  if [ -e /differently/cut ] || [ ${#waited} -gt 300 ]; then
    echo 'the copy of its files was interrupted'
    exit 1
  fi
  sleep 1
done
: >/differently/filled

# Waiting reaps every orphan. With no trap, no signal from inside the pod ends process 1.
while :; do
  sleep 2147483647 &
  wait $!
done
