"""A sandbox with a real repository is checkpointed, forked, suspended, woken and rolled back, each
for the price of its changes.
"""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.contract import ROOT
from harness.files import Files
from harness.guest import MIB
from harness.host_disk import HostDisk
from harness.pages import allocated_bytes
from harness.settings import VMM

pytestmark = pytest.mark.slow

BUILD_OUTPUT_MIB = 128
# What git changes in a guest's memory and on its disk for one commit is well within this.
SMALL_MIB = 32
STATE = "git -C repo log -1 --format=%s; git -C repo status --porcelain; cat /dev/shm/note"


class Meter:
    """Counts what the disk takes, and what the server and its VMMs read with system calls."""

    def __init__(self, server, disk):
        self._server = server
        self._disk = disk
        self.excesses = []

    def _read_bytes(self):
        # A process that has ended counts for its parent.
        pids = [self._server.process.pid, *self._server.vm_pids()]
        counters = (Path(f"/proc/{pid}/io").read_text() for pid in pids)
        return sum(int(re.search(r"rchar: (\d+)", text)[1]) for text in counters)

    @contextlib.contextmanager
    def step(self, name, *, reads, writes):
        """The bounds are in MiB."""
        written, read = self._disk.written_bytes(), self._read_bytes()
        yield
        read = (self._read_bytes() - read) / MIB
        written = (self._disk.written_bytes() - written) / MIB
        line = f"{name}: read {read:.1f} MiB of {reads:.0f}, wrote {written:.1f} of {writes:.0f}"
        print(line)
        if read > reads or written > writes:
            self.excesses.append(line)


def copy_repository_into(sandbox, workspace):
    clone, archive = workspace.root / "repo", workspace.root / "repo.tar"
    git = ["git", "-c", "safe.directory=*", "clone", "-q", "--no-checkout", "--depth=20"]
    subprocess.run([*git, f"file://{ROOT}", clone], check=True)
    subprocess.run(["tar", "-cf", archive, "-C", workspace.root, "repo"], check=True)
    Files(sandbox).put("repo.tar", archive.read_bytes()).expect(200)
    sandbox.output_of("""set -e; tar -xf repo.tar; rm repo.tar; cd repo; git reset -q --hard
        git config user.name Agent; git config user.email agent@example.com; mkdir build""")


def commit(sandbox, subject):
    sandbox.output_of(f"""set -e; cd repo; echo {subject} | tee -a README.md > /dev/shm/note
        git commit -qam {subject}; sync""")


def assert_at(sandbox, subject):
    assert sandbox.output_of(STATE).split() == [subject, subject]


@pytest.mark.lab
@pytest.mark.timeout(400)
@pytest.mark.parametrize("filesystem", ["xfs", "ext4"])
def test_each_step_costs_what_has_changed(workspace, filesystem):
    disk = HostDisk(workspace, filesystem, 6144)
    server = disk.serve()
    server.api.create().delete()
    meter = Meter(server, disk)

    with meter.step("create", reads=SMALL_MIB, writes=SMALL_MIB):
        sandbox = server.api.create()
    if VMM == "firecracker" and os.geteuid() == 0:
        read = sandbox.read()
        assert (read["runtime"], read["isolation"]["level"]) == ("firecracker", "full")
    copy_repository_into(sandbox, workspace)
    sandbox.output_of(f"head -c {BUILD_OUTPUT_MIB}M /dev/urandom > repo/build/output")
    output = sandbox.output_of("md5sum < repo/build/output")
    commit(sandbox, "first")

    folder = disk.reach(server.vm_folder(sandbox))
    disk_mib = allocated_bytes([folder / "disk.ext4"]) / MIB
    memory_mib = int(sandbox.output_of("free -m | awk '/Mem:/ { print $4 }'"))
    memory_mib = sandbox.read()["machine"]["memory_mib"] - memory_mib
    everything = disk_mib + memory_mib
    # A page is read to copy it aside, to store it, and to compare it with one that seems the same.
    # If the copy lasts until the kernel writes it back, the page is also written twice.
    with meter.step("first checkpoint", reads=3 * everything, writes=2 * everything):
        sandbox.checkpoint()
    # The file that VMMs map is made once from the guest's pages, and later ones from that.
    with meter.step("first suspend and wake", reads=2 * memory_mib, writes=memory_mib + SMALL_MIB):
        sandbox.do("suspend")
        sandbox.do("wake")

    small = {"reads": 3 * SMALL_MIB, "writes": SMALL_MIB}
    commit(sandbox, "second")
    with meter.step("checkpoint", **small):
        snapshot_id = sandbox.checkpoint()

    commit(sandbox, "third")
    # With no reflinks, each child needs a copy of the disk, and they share one of the memory.
    copies = 2 * disk_mib + memory_mib if filesystem == "ext4" else 0
    with meter.step("fork of 2", **{name: mib + copies for name, mib in small.items()}):
        children = sandbox.fork(count=2)
    for child in children:
        assert_at(child, "third")
        commit(child, "forked")
        child.delete()

    commit(sandbox, "fourth")
    with meter.step("suspend", **small):
        sandbox.do("suspend")
    with meter.step("wake", **small):
        sandbox.do("wake")
    assert_at(sandbox, "fourth")

    # It cannot trust the guest's list of writes, and only reflinks prove blocks equal unread.
    comparison = 2 * disk_mib if filesystem == "ext4" else 0
    with meter.step("rollback", reads=small["reads"] + comparison, writes=small["writes"]):
        sandbox.do("rollback", snapshot_name=snapshot_id, auto_restart=True)
    assert_at(sandbox, "second")
    sandbox.output_of("sync; echo 3 > /proc/sys/vm/drop_caches", user="root")
    sandbox.output_of("git -C repo fsck --no-dangling")
    assert sandbox.output_of("md5sum < repo/build/output") == output
    assert meter.excesses == []
