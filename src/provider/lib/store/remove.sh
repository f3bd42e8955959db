#!/bin/sh
# Removes the folder $1. Neither program follows a symlink, and find opens each directory up before
# it descends. Files keep their modes, since they may have links elsewhere.
rm -rf --one-file-system -- "$1" 2>/dev/null && exit
find "$1" -xdev -type d ! -perm -700 -execdir chmod u+rwx {} \;
rm -rf --one-file-system -- "$1"
