#!/bin/bash
# Usage: python_layer.sh OUT PACKAGE
# Packs OUT/sources.tar, which it removes, as a Python package in OUT/root.erofs.
# Equal inputs give equal bytes.
set -euo pipefail
export LC_ALL=C
umask 022

usage='usage: python_layer.sh OUT PACKAGE'
CDPATH='' cd -- "${1:?$usage}"
package=root/usr/lib/python3/dist-packages/${2:?$usage}
mkdir -p "$package"
tar --extract --file=sources.tar --directory="$package" --no-same-owner
chmod -R u=rwX,go=rX,a-st root
mkfs.erofs --quiet --all-root -x-1 -T0 -U 00000000-0000-0000-0000-000000000000 root.erofs root
rm -r root sources.tar
