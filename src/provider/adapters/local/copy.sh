#!/bin/sh
# Copies the contents of the folder $1 into $2. A running job may delete files meanwhile.
trouble=$(cp -ax -- "$1/." "$2" 2>&1) && exit
[ -d "$1" ] && [ -n "$trouble" ] || exit
! printf '%s\n' "$trouble" | grep -v ': No such file or directory$' >&2
