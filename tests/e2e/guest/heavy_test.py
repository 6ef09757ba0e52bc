"""What takes too many minutes, or too large a download, for every run."""

import os
import subprocess

import pytest

from harness.files import Files, entry, tar_of

pytestmark = [
    pytest.mark.skipif(not os.environ.get("AIRLOCK_TEST_HEAVY"), reason="set AIRLOCK_TEST_HEAVY=1"),
    pytest.mark.timeout(1800),
]

DOCKER_PACKAGES = [
    *["docker.io", "containerd", "runc", "iptables", "libdevmapper1.02.1", "libip4tc2"],
    *["libip6tc2", "libmnl0", "libnftnl11", "libxtables12"],
]

TWO_CONTAINERS = """
set -e
for package in /tmp/*.deb; do
  dpkg-deb --fsys-tarfile $package | tar -x --keep-directory-symlink -C /
done
ln -s xtables-nft-multi /usr/sbin/iptables
dockerd >/tmp/dockerd.log 2>&1 &
until docker info --format '{{.Driver}}' 2>/dev/null | grep .; do
  kill -0 $! || { cat /tmp/dockerd.log >&2; exit 1; }
  sleep 2
done
stat --file-system --format=%T /var/lib/docker
tar -c -C /lib/modules/* bin/busybox | docker import - box >&2
docker network create pair >&2
docker run -d --network pair --name talker box \
  /bin/busybox nc -ll -p 99 -e /bin/busybox echo hello >&2
docker run --network pair box /bin/busybox nc talker 99
"""


def test_two_docker_containers_talk_inside_a_sandbox(workspace):
    subprocess.run(["apt-get", "download", *DOCKER_PACKAGES], cwd=workspace.root, check=True)
    packages = [entry(file.name, file.read_bytes()) for file in workspace.root.glob("*.deb")]
    sandbox = workspace.serve().api.create(resources={"memory_mib": 1024})
    Files(sandbox).put("/tmp", tar_of(*packages), format="tar").expect(200)
    shown = sandbox.output_of(TWO_CONTAINERS, user="root")
    assert shown.split() == ["overlay2", "ext2/ext3", "hello"]


GLOBAL_TOOL = """
set -e
mkdir tool && cd tool
echo '{"name": "tool", "version": "1.0.0", "bin": "main.js"}' >package.json
printf '#!/usr/bin/env node\\nconsole.log(6 * 7)' >main.js
npm install --global --offline . >&2
tool
"""


def test_npm_installs_a_program_without_sudo(workspace):
    done = workspace.spawn("run", "--template", "base", "--", "sh", "-c", GLOBAL_TOOL)
    stdout, stderr = done.communicate()
    assert (done.returncode, stdout) == (0, b"42\n"), stderr
