#!/bin/sh
# Usage: preparation.sh account NAME
#        preparation.sh image SUDO online|offline
# Runs as root in a build's sandbox, on any distribution. All that it prints is a warning.
set -eu
umask 022
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

has() { command -v "$1" >/dev/null; }

# Whether a line of the table $1 has the name or the id $2.
lists() {
  while IFS=: read -r listed_name _ listed_id _ || [ -n "$listed_name" ]; do
    if [ "$listed_name" = "$2" ] || [ "$listed_id" = "$2" ]; then return 0; fi
  done <"$1"
  return 1
}

append_line() {
  if [ -n "$(tail -c 1 "$1")" ]; then echo >>"$1"; fi
  printf '%s\n' "$2" >>"$1"
}

# Distributions differ in their programs for this, and some have none.
add_account() {
  case $1 in
    '' | [-.]* | *[!A-Za-z0-9_.-]*)
      echo "A user's name has letters, digits, dots, dashes and underscores"
      exit 1
      ;;
  esac
  mkdir -p /etc /home
  [ -s /etc/passwd ] || echo root:x:0:0:root:/root:/bin/sh >/etc/passwd
  [ -s /etc/group ] || echo root:x:0: >/etc/group
  if lists /etc/passwd "$1"; then return; fi
  id=1000
  while lists /etc/passwd $id || lists /etc/group $id; do id=$((id + 1)); done
  group=$id
  while IFS=: read -r name _ number _; do
    if [ "$name" = "$1" ]; then group=$number; fi
  done </etc/group
  lists /etc/group "$1" || append_line /etc/group "$1:x:$id:"
  append_line /etc/passwd "$1:x:$id:$group::/home/$1:/bin/bash"
  [ ! -f /etc/shadow ] || append_line /etc/shadow "$1:*:::::::"
  if [ ! -e "/home/$1" ] && [ -d /etc/skel ]; then cp -a /etc/skel "/home/$1"; fi
  mkdir -p "/home/$1"
  chown -Rh "$id:$group" "/home/$1"
}

install_packages() {
  if has apt-get; then
    apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
  elif has apk; then
    apk add --no-cache "$@"
  elif has pacman; then
    pacman -Sy --noconfirm "$@"
  elif has zypper; then
    zypper --non-interactive install "$@"
  elif manager=$(command -v dnf || command -v microdnf || command -v yum); then
    "$manager" install -y "$@"
  fi
}

# What the SDKs run: their commands, and their ready checks. Alpine has no systemd.
install_tools() {
  ss=iproute2 pgrep=procps
  if has dnf || has microdnf || has yum; then ss=iproute pgrep=procps-ng; fi
  if has pacman; then pgrep=procps-ng; fi
  set --
  has bash || set -- "$@" bash
  has sudo || set -- "$@" sudo
  has curl || set -- "$@" curl ca-certificates
  has ss || set -- "$@" "$ss"
  has pgrep || set -- "$@" "$pgrep"
  has systemctl || has apk || set -- "$@" systemd dbus
  if [ $# -gt 0 ] && ! output=$(install_packages "$@" 2>&1); then
    echo "These packages could not be installed: $*"
    printf '%s\n' "$output" | tail -n 5
  fi
}

provide_bash() {
  if [ -x /bin/bash ]; then return; fi
  if has bash; then
    ln -sf "$(command -v bash)" /bin/bash
    return
  fi
  echo "The image has no bash, so /bin/bash starts its /bin/sh, which may know less"
  printf '#!/bin/sh\nexec /bin/sh "$@"\n' >/bin/bash
  chmod 755 /bin/bash
}

# The stand-in lies where a package would replace it.
provide_sudo() {
  mkdir -p /etc/sudoers.d /usr/bin
  echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
  chmod 440 /etc/sudoers.d/user
  if has sudo; then
    rm "$1"
    return
  fi
  echo "The image has no sudo, so it gets Airlock's stand-in, which knows the common options"
  mv "$1" /usr/bin/sudo
  chmod 4755 /usr/bin/sudo
}

# For the SDKs' wait_for_port. In /proc/net, 0A is a TCP listener and 07 an open UDP port.
provide_ss() {
  if has ss; then return; fi
  echo "The image has no ss, so it gets Airlock's stand-in, which only finds a listening port"
  cat >/bin/ss <<'END'
#!/bin/sh
if [ "$1 $2 $3" != '-Htuln sport =' ]; then
  echo "ss: this is Airlock's stand-in, which knows only: ss -Htuln sport = :PORT" >&2
  exit 1
fi
port=$(printf %04X "${4#:}")
for table in tcp tcp6 udp udp6; do
  [ ! -r /proc/net/$table ] || while read -r _ address _ state _; do
    case $table/${address#*:}/$state in tcp*/$port/0A | udp*/$port/07) echo "$table $4" ;; esac
  done </proc/net/$table
done
END
  chmod 755 /bin/ss
}

# Most profiles reset PATH. It is put back before the files of profile.d add to it.
# shellcheck disable=SC2016  # These expand at each login.
keep_search_path() {
  if [ ! -f /etc/profile ] || [ -f /etc/profile.d/00-airlock-path.sh ]; then return; fi
  restore='if [ -n "${airlock_path-}" ]; then PATH=$airlock_path; unset airlock_path; fi'
  profile=$(cat /etc/profile)
  printf '%s\n' 'airlock_path=$PATH' "$profile" "$restore" >/etc/profile
  mkdir -p /etc/profile.d
  printf '%s\n' "$restore" >/etc/profile.d/00-airlock-path.sh
}

if [ "$1" = account ]; then
  add_account "$2"
  exit
fi
if [ "$3" = online ]; then install_tools; fi
add_account user
provide_bash
provide_sudo "$2"
provide_ss
keep_search_path
for tool in curl pgrep; do
  has $tool || echo "The image has no $tool, so a ready check that uses it cannot pass"
done
