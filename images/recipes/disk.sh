#!/bin/bash
# Usage: disk.sh FILE MIB
# Makes an empty, sparse ext4 disk. Every sandbox gets a copy, so few of its bytes are allocated.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C

usage='usage: disk.sh FILE MIB'
file=${1:?$usage} mib=${2:?$usage}
if [[ ! $mib =~ ^[1-9][0-9]{0,5}$ ]] || ((mib > 131072)); then
  echo "A disk has 1 to 131072 MiB, not $mib." >&2
  exit 1
fi

# Naming every feature keeps the host's mke2fs.conf out of it. Backup superblocks and room to
# resize are left out: they would be most of the allocated bytes.
features=none,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,sparse_super2,large_file
features+=,huge_file,dir_nlink,extra_isize,uninit_bg
journal=()
if ((mib >= 16)); then  # The smallest journal takes 4 MiB.
  features+=,has_journal
  journal=(-J "size=$((mib >= 1024 ? 32 : 4))")
fi

work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
truncate -s "${mib}M" "$work/disk"
if ! noise=$(mke2fs -q -F -t ext4 -O "$features" "${journal[@]}" -b 4096 -I 256 -m 0 -G 1024 \
  -i $((mib >= 512 ? 16384 : 4096)) \
  -E num_backup_sb=0,lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=0:0 \
  "$work/disk" 2>&1); then
  printf '%s\nThe disk could not be made: mke2fs failed.\n' "$noise" >&2
  exit 1
fi
# The copy turns the zeros that mke2fs wrote into holes.
cp --sparse=always --reflink=never -T -- "$work/disk" "$file"
