#!/bin/sh
# Usage: note_upgrades.sh STAMP PATH...
# Touches STAMP if a file in or below any PATH has been replaced since. No installer can backdate
# a file's ctime.
stamp=$1
shift
if [ ! -e "$stamp" ] || [ -n "$(find -H "$@" -cnewer "$stamp" -print -quit)" ]; then
  touch "$stamp"
fi
