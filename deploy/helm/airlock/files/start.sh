#!/bin/sh
# Usage: start.sh COMMAND...
# Gives the jail what a container lacks, and becomes COMMAND. If a step fails, the server goes on to
# say which measure is missing, or with --require-isolation refuses to serve.
set -u
cgroups=/sys/fs/cgroup

# Unless the container is privileged, its cgroups are mounted read-only.
make_writable() {
  [ -w "$1" ] || mount -o remount,bind,rw "$1"
}

# The VMs' cgroups go below the container's, so that they count toward the pod's limits.
if [ -e $cgroups/cgroup.controllers ]; then
  # A privileged container sees the host's whole tree, and any other has its own group as the root.
  own=$(sed -n 's/^0:://p' /proc/self/cgroup)
  # In v2, a group that has processes cannot hand controllers down.
  make_writable $cgroups && mkdir -p "$cgroups$own/server" &&
    echo $$ >"$cgroups$own/server/cgroup.procs"
else
  # In v1, each controller's mount is the container's own group.
  own=
  for controller in cpu memory pids; do make_writable $cgroups/$controller; done
fi
export AIRLOCK_CGROUP_PARENT="${own%/}/vms"

# runc lets a container use this device, but does not make it.
[ -e /dev/net/tun ] || { mkdir -p /dev/net && mknod -m 600 /dev/net/tun c 10 200; }

exec "$@"
