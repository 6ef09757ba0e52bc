#!/bin/bash
# Usage: interpreter.sh OUT
# Packs the folder OUT/sources, which it removes, as a Python package in OUT/layer.squashfs.
# Equal inputs give equal bytes.
set -euo pipefail
export LC_ALL=C

CDPATH='' cd -- "${1:?usage: interpreter.sh OUT}"
mkdir -p usr/lib/python3/dist-packages
mv sources usr/lib/python3/dist-packages/airlock_interpreter
tar --create --sort=name --mtime=@0 --owner=+0 --group=+0 --mode=u=rwX,go=rX,a-st usr |
  tar2sqfs --quiet --no-skip --exportable --compressor lz4 layer.squashfs
rm -r usr
