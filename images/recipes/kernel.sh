#!/bin/bash
# Usage: kernel.sh OUT
# Unpacks Debian 13's cloud kernel into OUT/vmlinux and OUT/modules/NN-name.ko, in load order.
# OUT/modules.erofs has all modules, for guests to load on demand. OUT/packages is for updates.sh.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C
umask 022
# shellcheck source=images/recipes/apt.sh
declare -F fetch_package_lists >/dev/null || source "$(dirname -- "$0")/apt.sh"

suite=trixie
wanted_modules=(
  virtio_mmio virtio_blk virtio_balloon virtio_net vmw_vsock_virtio_transport
  erofs overlay squashfs
)

CDPATH='' cd -- "${1:?usage: kernel.sh OUT}"
out=$PWD
enter_scratch_folder

# Prints the little-endian number of SIZE bytes at OFFSET in FILE.
read_number() {
  local file=$1 offset=$2 size=$3
  echo $(($(od -An --endian=little -t "u$size" -j "$offset" -N "$size" "$file")))
}

# The offsets are those of the x86 boot protocol. The payload's last four bytes are its size.
unpack_elf() {
  local image=$1 setup_sectors start length
  setup_sectors=$(read_number "$image" $((0x1f1)) 1)
  start=$(((setup_sectors + 1) * 512 + $(read_number "$image" $((0x248)) 4)))
  length=$(($(read_number "$image" $((0x24c)) 4) - 4))
  quietly dd if="$image" of=vmlinux.zst bs=1M iflag=skip_bytes,count_bytes skip=$start count=$length
  quietly zstd -d vmlinux.zst -o vmlinux
  cp vmlinux "$out/vmlinux"
}

# apt has verified the package. To check each signature again would take a sixth of an emulated
# boot. A signature is followed by 40 bytes, which hold its length.
copy_unsigned() {
  local module=$1 copy=$2 size length
  size=$(stat -c %s "$module")
  if [[ $(tail -c 28 "$module" | tr -d '\0') == '~Module signature appended~' ]]; then
    length=$(od -An --endian=big -t u4 -j $((size - 32)) -N 4 "$module")
    size=$((size - 40 - length))
  fi
  head -c "$size" "$module" >"$copy"
}

# crc32c-intel is only suggested, and refuses to load on some processors.
copy_modules() {
  local release=$1 count=10 module
  quietly depmod -b package/usr "$release"
  quietly modprobe -C /dev/null -d package/usr -S "$release" -a --show-depends "${wanted_modules[@]}"
  mkdir "$out/modules"
  while read -r module; do
    copy_unsigned "package/usr/lib/modules/$module" "$out/modules/$((count++))-${module##*/}"
  done < <(sed -n 's|^insmod .*/lib/modules/\([^ ]*\).*|\1|p' log | awk '!/crc32c-intel/ && !seen[$0]++')
}

# The image brings its own modprobe, since a template need not have one.
pack_all_modules() {
  local folder=package/usr/lib/modules/$1
  quietly dpkg-deb -x busybox-static_*.deb busybox
  install -D busybox/usr/bin/busybox "$folder/bin/busybox"
  ln -s busybox "$folder/bin/modprobe"
  quietly mkfs.erofs --quiet --all-root -x-1 -T0 modules.erofs "$folder"
  install -m 444 modules.erofs "$out/modules.erofs"
}

echo "Finding Debian's cloud kernel" >&2
fetch_package_lists $suite
quietly apt-cache depends --important linux-image-cloud-amd64
release=$(sed -n 's/^ *Depends: linux-image-//p' log)
[[ -n $release ]] || fail "The Debian mirror has no cloud kernel."

echo "Downloading Linux $release" >&2
quietly apt-get download "linux-image-$release" busybox-static

echo "Unpacking the kernel" >&2
quietly dpkg-deb -x linux-image-*.deb package
# Otherwise every guest would decompress each module that it loads.
quietly find package -name '*.ko.xz' -exec xz -d {} +
unpack_elf "package/boot/vmlinuz-$release"
copy_modules "$release"
pack_all_modules "$release"
{
  echo $suite
  newest_versions linux-image-cloud-amd64 busybox-static
} >"$out/packages"
