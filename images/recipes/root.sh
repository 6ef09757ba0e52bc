#!/bin/bash
# Usage: root.sh OUT SUITE KIND
# Builds a root for the stock templates, as OUT/root.erofs. OUT/packages is for updates.sh.
set -euo pipefail
umask 022

usage='usage: root.sh OUT SUITE KIND'
suite=${2:?$usage} kind=${3:?$usage}
packages=bash,ca-certificates,curl,git,iproute2,mount,netbase,passwd,procps,sudo
packages+=,python-is-python3,python3,python3-pip,python3-venv
case $kind in
  seed) contents='Python, git and curl (a minute or more)' ;;
  full)
    packages+=,build-essential,nodejs,npm,python3-dev,dbus,systemd,systemd-sysv
    packages+=,file,fuse3,iputils-ping,jq,less,nano,openssh-client,rsync,unzip,vim-tiny,wget,zip
    packages+=,python3-ipykernel,python3-jupyter-client,python3-requests,python3-tornado
    # Without munkres, matplotlib's font tools would pull in SciPy, and with it all of Boost.
    packages+=,python3-matplotlib,python3-munkres,python3-numpy,python3-pandas
    contents='Python, Node.js and a compiler (several minutes)'
    ;;
  browser)
    packages+=,chromium-headless-shell,fonts-liberation,fonts-noto-color-emoji
    contents='Chromium (a few minutes)'
    ;;
  docker)
    packages+=,docker.io,docker-buildx,docker-cli,docker-compose
    packages+=,bzip2,erofs-utils,skopeo,xz-utils,zstd # For builds of templates.
    contents='Docker (a few minutes)'
    ;;
  *)
    echo "$usage" >&2
    exit 2
    ;;
esac

CDPATH='' cd -- "${1:?$usage}"
out=$PWD
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
cd -- "$work"

# Package scripts inherit the environment, so they get only what a download may need.
environment=(PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8)
for name in http_proxy https_proxy no_proxy TMPDIR; do
  [[ -z ${!name:-} ]] || environment+=("$name=${!name}")
done

quietly() {
  if ! env -i "${environment[@]}" "$@" 2>log; then
    tail -n 30 log >&2
    echo "The template could not be built: $1 failed." >&2
    exit 1
  fi
}

# E2B's SDKs start every command in a login shell. Debian's profiles would fork for each, and
# replace the command's PATH.
configure_login_shell() {
  cat >etc/profile <<'END'
# Many commands start in a login shell, so this starts no program, and leaves PATH as it is.
if [ "${PS1-}" ] && [ "${BASH-}" ] && [ -r /etc/bash.bashrc ]; then
  . /etc/bash.bashrc
fi
for profile in /etc/profile.d/*.sh; do
  if [ -r "$profile" ]; then
    . "$profile"
  fi
done
unset profile
END
  sed -i /^mesg/d root/.profile
  rm -f {etc/skel,home/user}/.bash_logout
}

# Replaces what mmdebstrap took from the host, and removes what must differ between sandboxes.
configure_root() {
  rm -rf etc/{hostname,hosts,resolv.conf,machine-id} etc/apt/apt.conf.d/*mmdebstrap* \
    etc/apt/sources.list.d/* var/lib/dbus/machine-id var/lib/{systemd,urandom}/random-seed \
    var/cache/ldconfig/aux-cache var/cache/debconf/*-old
  find var/log -type f -delete
  echo nameserver 169.254.77.1 >etc/resolv.conf
  : >etc/machine-id
  echo localhost >etc/hostname
  printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >etc/hosts
  printf 'deb %s main\n' "http://deb.debian.org/debian $suite" \
    "http://deb.debian.org/debian $suite-updates" \
    "http://security.debian.org/debian-security $suite-security" >etc/apt/sources.list
  echo LANG=C.UTF-8 >etc/default/locale
  echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >etc/sudoers.d/user
  chmod 440 etc/sudoers.d/user
  # A sandbox is disposable, so pip need not protect its system packages.
  printf '[global]\nbreak-system-packages = true\n' >etc/pip.conf
  # So that plain `pip install` and `npm install -g` work, and put their programs on PATH.
  chown -R 1000:1000 usr/local
  sed -i 's/^docker:.*:$/&user/' etc/group
  mkdir -p lib/modules var/lib/{containerd,containers,docker}
}

# Runs under one fakeroot, which remembers the owners and modes that tar sets.
pack_root() {
  mkdir root
  tar --extract --file=root.tar --directory=root --numeric-owner --same-owner --same-permissions \
    --exclude='./dev/*'
  rm root.tar
  (cd root && configure_root && configure_login_shell)
  echo "$suite" >packages
  dpkg-query --admindir=root/var/lib/dpkg --show --showformat='${Package} ${Version}\n' >>packages
  # Python trusts a .pyc file only if its source has kept its time.
  mkfs.erofs --quiet --preserve-mtime -x-1 root.erofs root >&2
}

echo "Installing Debian $suite with $contents" >&2
# shellcheck disable=SC2016  # mmdebstrap gives the hook its $1.
quietly mmdebstrap --variant=apt --architectures=amd64 --format=tar --include="$packages" \
  --aptopt='Acquire::Retries "3"' --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
  --dpkgopt='path-exclude=/usr/share/info/*' --dpkgopt='path-exclude=/usr/share/locale/*/*' \
  --dpkgopt='path-exclude=/usr/share/man/*/*' \
  --customize-hook='chroot "$1" useradd --create-home --uid 1000 --shell /bin/bash -G sudo user' \
  "$suite" - ${AIRLOCK_DEBIAN_MIRROR:+"$AIRLOCK_DEBIAN_MIRROR"} >root.tar

echo "Packing the root image" >&2
environment+=("suite=$suite")
quietly fakeroot bash -euc "$(declare -f configure_login_shell configure_root pack_root); pack_root"
mv root.erofs packages "$out"
