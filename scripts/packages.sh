# shellcheck shell=bash
# The Debian packages that Airlock needs, and a function that installs the missing ones.
# shellcheck disable=SC2034  # The lists are read by the scripts that source this file.

debian_codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release 2>/dev/null || true)
boost=1.83
# h2load, and the libraries of HAProxy.
proxy_packages=(liblua5.4-0 libopentracing-c-wrapper0t64 nghttp2-client)
if [[ $debian_codename == bookworm ]]; then
  boost=1.81
  proxy_packages=(liblua5.3-0 libopentracing-c-wrapper0 nghttp2-client)
fi

build_packages=(
  ccache clang-19 cmake lld-19 ninja-build
  libacl1-dev libarchive-dev libc-ares-dev libcereal-dev libjemalloc-dev libmnl-dev libnftnl-dev
  libbpf-dev libgit2-dev libmd-dev libnghttp2-dev libzstd-dev
  "libboost$boost-dev" "libboost-url$boost-dev"
  libcaf-dev libcli11-dev libcurl4-openssl-dev librocksdb-dev libspdlog-dev
  libssl-dev libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
)
runtime_packages=(
  ca-certificates cpio debian-archive-keyring e2fsprogs erofs-utils fakechroot fakeroot kmod
  mmdebstrap qemu-system-x86 xz-utils zstd
)
test_packages=(
  busybox-static catch2 chromium curl iproute2 jq libclang-rt-19-dev musl procps python3
  btrfs-progs git libnss-myhostname mandoc nftables openssl python3-venv skopeo xfsprogs
)
packaging_packages=(dpkg-dev file)
image_packages=(jq umoci)
client_packages=(default-jre-headless)
bench_packages=(runc wrk)
lab_packages=(libeatmydata1 util-linux xz-utils)
lint_packages=(clang-format-19 clang-tidy-22 git libclang-rt-22-dev python3 python3-venv shellcheck)

install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "Airlock's scripts need Debian 12 or 13. Elsewhere, install the likes of: $*" >&2
    return 1
  fi
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable third-party source fails the update, but need not fail the installation.
  "${as_root[@]}" apt-get update -qq </dev/null >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null >&2
}
