"""One tenant that takes all the disk or memory that it can leaves its neighbour working."""

import pytest

from harness.api import TEMPLATE, failure_of, unique
from harness.guest import Counter
from harness.host_disk import HostDisk
from harness.memory_limit import MemoryLimit
from harness.tenants import api_for
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

# Its blocks are written as they come, and not when the guest's cache is full.
FILL_DISK = "yes | dd of=file bs=1M iflag=fullblock oflag=direct"
HOLD_MEMORY = """
import sys, time
held = []
for _ in range(int(sys.argv[1]) // 8):
    held.append(b"x" * (8 << 20))
print("held", flush=True)
time.sleep(3600)
"""


class Neighbour:
    """A tenant with one sandbox at work, and one asleep."""

    def __init__(self, server):
        self.api = api_for(server, "neighbour")
        self.asleep, self.awake = self.api.create(), self.api.create()
        self.asleep.output_of("echo kept > /dev/shm/file")
        self.asleep.do("suspend")
        self.counter = Counter(self.awake)

    def check(self):
        assert self.awake.state_and_reason == ("running", None)
        self.counter.assert_undisturbed()
        self.asleep.do("wake")
        assert self.asleep.output_of("cat /dev/shm/file") == "kept"
        for sandbox in (self.awake, self.asleep):
            sandbox.output_of("yes | head -c 1M > file && sync")
            sandbox.do("suspend")


def await_reason(sandbox, state, code):
    wait_until(lambda: sandbox.state_and_reason == (state, code), f"it is {state} for {code}")


@pytest.mark.lab
@pytest.mark.parametrize("script", ["yes", FILL_DISK], ids=["output", "disk"])
def test_on_a_small_filesystem(workspace, script):
    disk = HostDisk(workspace, "ext4", 2048)
    server = disk.serve(min_free_disk_mib=128)
    neighbour = Neighbour(server)
    greedy = api_for(server, "greedy", "administrator")
    writer = greedy.create()
    disk.sync()
    disk.fill(leaving_mib=360)
    writer.command(script).attach()

    await_reason(writer, "paused", "disk_pressure")
    assert writer.read()["conditions"][0]["status"] == "false"
    assert disk.free_mib() > 128
    assert failure_of(writer.attempt("checkpoint")) == ("capacity_unavailable", "disk_pressure")
    create = greedy.post("/v1/sandboxes", {"template": TEMPLATE}, key=unique())
    assert create.refusal == (503, "capacity_unavailable")
    neighbour.check()

    writer.delete()

    def has_made_room():
        greedy.post("/v1/output:purge").expect(200)
        return greedy.get("/v1/disk").expect(200)["tenants"][0]["size_bytes"] < 2**20

    wait_until(has_made_room, "its files and its output have gone")
    assert greedy.create().output_of("echo again") == "again"


@pytest.mark.lab
def test_a_fork_that_rewrites_shared_blocks_is_paused_before_the_disk_is_full(workspace):
    disk = HostDisk(workspace, "xfs", 2048)
    server = disk.serve(min_free_disk_mib=128)
    parent = server.api.create()
    parent.output_of(f"{FILL_DISK} count=160 && sync")
    (child,) = parent.fork()
    parent.do("pause")
    disk.sync()
    disk.fill(leaving_mib=100)
    child.command(f"{FILL_DISK} count=160 conv=notrunc").attach()

    await_reason(child, "paused", "disk_pressure")
    assert disk.free_mib() > 8


@pytest.fixture
def limit():
    with MemoryLimit(1024) as made:
        yield made


@pytest.mark.lab
def test_under_a_small_memory_limit(limit, workspace):
    server = limit.serve(workspace, warm=1, min_free_memory_mib=384)
    neighbour = Neighbour(server)
    hog = api_for(server, "greedy").create(resources={"memory_mib": 1536})
    hog.output_of("echo kept > /dev/shm/file")
    owned = {*server.vm_pids(neighbour.awake), *server.vm_pids(hog)}
    pooled = wait_until(lambda: set(server.vm_pids()) - owned, "the pool has a VM")
    process = hog.command(["python3", "-c", HOLD_MEMORY, "1200"])
    process.attach()

    await_reason(hog, "suspended", "memory_pressure")
    assert server.vm_pids(hog) == []
    # The pool may fill again, now that there is room.
    wait_until(lambda: pooled.isdisjoint(server.vm_pids()), "the pooled VM has ended")
    neighbour.check()
    assert limit.kills() == 0

    hog.do("wake")
    assert process.kill().status < 300
    assert hog.output_of("cat /dev/shm/file") == "kept"
