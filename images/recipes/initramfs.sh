#!/bin/bash
# Usage: initramfs.sh OUT KERNEL_OUT AGENT
# Packs the agent and the kernel's modules into OUT/initramfs. Equal inputs give equal bytes.
set -euo pipefail
export LC_ALL=C
umask 022

usage='usage: initramfs.sh OUT KERNEL_OUT AGENT'
out=${1:?$usage} kernel=${2:?$usage} agent=${3:?$usage}
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT

install -m 755 -- "$agent" "$work/init"
mkdir "$work/modules"
install -m 644 -t "$work/modules" -- "$kernel"/modules/*.ko
chmod u=rwx,go=rx,a-st "$work/modules"
(
  cd -- "$work"
  touch -d @0 init modules modules/*
  # QEMU 10 loads this as high in memory as it fits, over the ACPI tables in the last page.
  # A whole number of pages ends one page lower.
  printf '%s\n' init modules modules/* |
    cpio --quiet --create --format=newc --reproducible --owner=+0:+0 --io-size=4096
) >"$out/initramfs"
