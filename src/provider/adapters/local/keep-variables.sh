#!/bin/sh
# Replaces the variables of "create" in the home folder $2 with those in the home folder $1.
file='.differently~env'
[ -w "$2" ] || { chmod u+w "$2" && trap 'chmod u-w "$2"' EXIT; }
rm -rf -- "${2:?}/$file" || exit
[ ! -f "$1/$file" ] || cp -a -- "$1/$file" "$2/"
