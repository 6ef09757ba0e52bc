"""A guest that runs out of memory, disk or pids stays usable."""

import pytest

from harness.guest import Counter

pytestmark = pytest.mark.slow

# The size that another test uses too, since each new size costs a boot.
SMALL = {"vcpu": 2, "memory_mib": 256, "disk_mib": 1024}


def assert_usable(sandbox):
    sandbox.do("suspend")
    sandbox.do("wake")
    assert sandbox.output_of("echo fine > file; cat file") == "fine"


def test_out_of_memory(new_sandbox):
    sandbox = new_sandbox(resources=SMALL)
    bystander = Counter(sandbox)
    assert sandbox.run(["tail", "/dev/zero"]).exit["reason"] == "out_of_memory"
    bystander.assert_undisturbed()
    assert_usable(sandbox)


def test_out_of_disk(new_sandbox):
    sandbox = new_sandbox(resources=SMALL)
    # Allocating fills the guest's disk without writing to the host's.
    filled = sandbox.run("fallocate -l 2G /tmp/most; cat /dev/zero > /tmp/rest", user="root")
    assert filled.ending == ("exited", 1)
    assert b"cat: write error: No space left" in filled.stderr
    sandbox.output_of("rm /tmp/most /tmp/rest", user="root")
    assert_usable(sandbox)


def test_out_of_pids(new_sandbox):
    sandbox = new_sandbox(resources=SMALL)
    # Thousands of processes are slow to emulate, so this guest's kernel gets fewer pids.
    sandbox.output_of("echo 400 > /proc/sys/kernel/pid_max", user="root")
    script = "(while :; do sleep 600 & done); echo full; exec sleep 600"
    hog = sandbox.command(script)
    stream = hog.attach().read_until_stdout(b"full\n")
    hog.kill().expect(200)
    assert stream.finish().ending == ("signaled", 137)
    assert b"fork" in stream.stderr
    assert_usable(sandbox)
