"""Rebuilding the kernel and the stock roots when Debian has updated their packages."""

import os
import shutil

import pytest

from harness.images import Template, from_template
from harness.pools import await_pools, create_from_pool
from harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

# Every recipe's shell reads this first. The mirror has what the file `newest` lists, and a build
# is a copy of the real part with one more block, which a guest sees in the size of its drive.
STAND_IN = r"""
mirror=$(dirname "$BASH_ENV")
apt-get() { :; }
apt-cache() { xargs -r printf 'Package: %s\nVersion: %s\n' <"$mirror/newest"; }
rebuild() {
  echo "$0" >>"$mirror/built"
  [ ! -e "$mirror/$2-fails" ] || { echo "the mirror is out of order"; exit 1; }
  cp -r "$mirror/$2"/* "$1"
  chmod u+w "$1"/*.erofs
  truncate -s +4096 "$1"/*.erofs
  [ ! -e "$mirror/$2-is-broken" ] || truncate -s 4096 "$1"/*.erofs
  while read -r name version; do
    sed -i "s/^$name .*/$name $version/" "$1/packages"
  done <"$mirror/newest"
  exit
}
case $0 in
  kernel) rebuild "$1" kernel ;;
  "template seed") rebuild "$1" seed ;;
esac
"""


class Mirror:
    def __init__(self, workspace, server):
        """The server's parts become the only ones in a cache of the test's own."""
        self.folder = workspace.root / "mirror"
        cache = workspace.root / "cache/airlock"
        for kind in ("kernel", "seed"):
            (part,) = (server.data_dir / "images").glob(f"{kind}-*/")
            shutil.copytree(part, self.folder / kind, copy_function=os.link)
        cache.mkdir(parents=True)
        for name, text in {"stand-in.sh": STAND_IN, "newest": "", "built": ""}.items():
            (self.folder / name).write_text(text)
        self.env = {
            "BASH_ENV": str(self.folder / "stand-in.sh"),
            "XDG_CACHE_HOME": str(cache.parent),
        }

    def publish(self, package):
        with (self.folder / "newest").open("a") as newest:
            print(package, "9:99", file=newest)

    def built(self):
        return (self.folder / "built").read_text().splitlines()


def drives_of(sandbox):
    """The sizes of the drives with the kernel's modules and with the stock root, in blocks."""
    sizes = sandbox.output_of("lsblk -bdnr -o SIZE,RO,MOUNTPOINT /dev/vd?").splitlines()
    (modules,) = (int(line.split()[0]) for line in sizes if "/lib/modules" in line)
    others = (int(line.split()[0]) for line in sizes if line.split()[1:] == ["1"])
    return modules // 4096, max(others) // 4096


def entries_of(server):
    return {entry.name for entry in (server.data_dir / "images").iterdir() if entry.is_dir()}


def test_a_refresh_replaces_the_parts_that_have_updates(workspace):
    server = workspace.serve(warm=1)
    own = Template(server.api, "own", snapshot=False)
    own.build(from_template("seed"), {"run": {"command": "echo own > /tmp/file"}})
    mirror = Mirror(workspace, server)
    server.stop()
    server.start(mirror.env)

    def refresh(*flags):
        done = workspace.run("template", "refresh", *flags, env=server.settings)
        return done.returncode, (done.stdout + done.stderr).decode()

    old = server.api.create()
    modules, root = drives_of(old)
    old.output_of("echo kept > /dev/shm/file")
    snapshot = old.checkpoint()
    before = {name for name in entries_of(server) if name.startswith(("kernel", "seed"))}
    status, said = refresh()
    assert (status, said.count("is up to date"), mirror.built()) == (0, 3, [])

    # The builders' root, which is of Debian 13, has neither this nor libssl3.
    mirror.publish("libcurl4")
    mirror.publish("linux-image-cloud-amd64")
    status, said = refresh("--check")
    assert (status, said.count("has updates"), said.count("-> 9:99")) == (0, 2, 2)
    assert mirror.built() == []

    (mirror.folder / "seed-fails").touch()
    status, said = refresh()
    assert status != 0
    assert "out of order" in said
    assert drives_of(server.api.create()) == (modules, root)
    assert before <= entries_of(server)

    (mirror.folder / "seed-fails").unlink()
    status, said = refresh()
    assert (status, said.count("has been rebuilt")) == (0, 2), said
    assert mirror.built() == ["kernel", "template seed", "template seed"]
    await_pools(server, 1)
    new = create_from_pool(server)
    assert drives_of(new) == (modules + 1, root + 1)
    assert new.read()["template_digest"] != old.read()["template_digest"]
    wait_until(lambda: not before & entries_of(server), "the old parts are gone")

    on_old_root = server.api.create(template="own")
    assert on_old_root.output_of("cat /tmp/file") == "own"
    assert drives_of(on_old_root) == (modules + 1, root)
    old.do("rollback", snapshot_name=snapshot, auto_restart=True)
    assert old.output_of("cat /dev/shm/file") == "kept"
    assert drives_of(old) == (modules, root)

    server.crash_and_restart()
    assert drives_of(server.api.create()) == (modules + 1, root + 1)

    # Only the root is rebuilt, and since it does not boot, it is not used.
    mirror.publish("libssl3")
    (mirror.folder / "seed-is-broken").touch()
    assert refresh()[0] != 0
    assert mirror.built()[3:] == ["template seed"]
    server.crash_and_restart()
    assert drives_of(server.api.create()) == (modules + 1, root + 1)
