# shellcheck shell=sh
# An init container: copies the image's working directory to the volume that will cover it. It runs
# again after a node's reboot, and must not overwrite the sandbox's files then.
[ -e /differently/filled ] || cp -a . /differently-work/
exit 0
