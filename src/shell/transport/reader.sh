# shellcheck shell=sh
# Runs one call of serve.sh, whose text is the next $1 bytes of stdin. A whole text ends with exit 0.
. src/shell/transport/common.sh

eval "$(head -c "$1")"
false
