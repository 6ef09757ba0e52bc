# shellcheck shell=bash
# Functions for the recipes that ask Debian's mirrors. The server puts this text before theirs.

enter_scratch_folder() {
  work=$(mktemp -d)
  trap 'rm -rf -- "$work"' EXIT
  cd -- "$work" || exit
}

fail() {
  echo "$*" >&2
  exit 1
}

quietly() {
  "$@" >log 2>&1 || fail "$(tail -n 20 log)"$'\n'"$1 failed: $(tail -n 1 log)"
}

# An apt of our own needs no root, and ignores the host's sources and installed packages.
fetch_package_lists() {
  local suite=$1 signed='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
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
    echo "deb $signed $AIRLOCK_DEBIAN_MIRROR $suite main"
  else
    echo "deb $signed http://deb.debian.org/debian $suite main"
    echo "deb $signed http://deb.debian.org/debian $suite-updates main"
    echo "deb $signed http://security.debian.org/debian-security $suite-security main"
  fi >apt/etc/apt/sources.list
  quietly apt-get update --error-on=any
}

# Prints the name and the newest version of each of these packages that the mirror has.
newest_versions() {
  quietly apt-cache show --no-all-versions "$@"
  awk '$1 == "Package:" { name = $2 } $1 == "Version:" { print name, $2 }' log
}
