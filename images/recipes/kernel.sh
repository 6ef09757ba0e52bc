#!/bin/bash
# Usage: kernel.sh OUT
# Unpacks Debian's cloud kernel into OUT/vmlinux and OUT/modules/NN-name.ko, numbered in load order.
# OUT/modules.erofs has all modules, for guests to load on demand.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C
umask 022

wanted_modules=(
  virtio_mmio virtio_blk virtio_console virtio_balloon virtio_net vmw_vsock_virtio_transport
  erofs overlay squashfs
)

CDPATH='' cd -- "${1:?usage: kernel.sh OUT}"
out=$PWD
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
cd -- "$work"

fail() {
  echo "$*" >&2
  exit 1
}

quietly() {
  "$@" >log 2>&1 || fail "$(tail -n 20 log)"$'\n'"The kernel could not be prepared: $1 failed."
}

# An apt of our own needs no root, and ignores the host's sources and installed packages.
configure_apt() {
  local signed='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
  mkdir -p apt/etc/apt/{apt.conf.d,preferences.d} apt/var/{lib/apt/lists,cache/apt/archives}/partial
  : >apt/status
  cat >apt/config <<END
Dir "$PWD/apt";
Dir::State::status "$PWD/apt/status";
APT::Architecture "amd64";
APT::Architectures "amd64";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
END
  export APT_CONFIG=$PWD/apt/config
  if [[ -n ${AIRLOCK_DEBIAN_MIRROR:-} ]]; then
    echo "deb $signed $AIRLOCK_DEBIAN_MIRROR bookworm main"
  else
    echo "deb $signed http://deb.debian.org/debian bookworm main"
    echo "deb $signed http://deb.debian.org/debian bookworm-updates main"
    echo "deb $signed http://security.debian.org/debian-security bookworm-security main"
  fi >apt/etc/apt/sources.list
}

# Prints the little-endian number of SIZE bytes at OFFSET in FILE.
read_number() {
  local file=$1 offset=$2 size=$3
  echo $(($(od -An --endian=little -t "u$size" -j "$offset" -N "$size" "$file")))
}

# The offsets are those of the x86 boot protocol. The payload's last four bytes are not LZ4.
unpack_elf() {
  local image=$1 setup_sectors start length
  setup_sectors=$(read_number "$image" $((0x1f1)) 1)
  start=$(((setup_sectors + 1) * 512 + $(read_number "$image" $((0x248)) 4)))
  length=$(($(read_number "$image" $((0x24c)) 4) - 4))
  quietly dd if="$image" of=vmlinux.lz4 bs=1M iflag=skip_bytes,count_bytes skip=$start count=$length
  quietly lz4 -d vmlinux.lz4 vmlinux
  cp vmlinux "$out/vmlinux"
}

# crc32c-intel is only suggested, and refuses to load on some processors.
copy_modules() {
  local release=$1 count=10 module
  quietly depmod -b package "$release"
  quietly modprobe -C /dev/null -d package -S "$release" -a --show-depends "${wanted_modules[@]}"
  mkdir "$out/modules"
  while read -r module; do
    cp "package/lib/modules/$module" "$out/modules/$((count++))-${module##*/}"
  done < <(sed -n 's|^insmod .*/lib/modules/\([^ ]*\).*|\1|p' log | awk '!/crc32c-intel/ && !seen[$0]++')
}

# The image brings its own modprobe, since a template need not have one.
pack_all_modules() {
  local folder=package/lib/modules/$1
  quietly dpkg-deb -x busybox-static_*.deb busybox
  install -D busybox/bin/busybox "$folder/bin/busybox"
  ln -s busybox "$folder/bin/modprobe"
  quietly mkfs.erofs --quiet --all-root -x-1 -T0 modules.erofs "$folder"
  install -m 444 modules.erofs "$out/modules.erofs"
}

echo "Finding Debian's cloud kernel" >&2
configure_apt
quietly apt-get update --error-on=any
quietly apt-cache depends --important linux-image-cloud-amd64
release=$(sed -n 's/^ *Depends: linux-image-//p' log)
[[ -n $release ]] || fail "The Debian mirror has no cloud kernel."

echo "Downloading Linux $release" >&2
quietly apt-get download "linux-image-$release" busybox-static

echo "Unpacking the kernel" >&2
quietly dpkg-deb -x linux-image-*.deb package
unpack_elf "package/boot/vmlinuz-$release"
copy_modules "$release"
pack_all_modules "$release"
