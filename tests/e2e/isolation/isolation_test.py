"""Sandboxes restored from one snapshot have nothing in common."""

import time

import pytest

from harness.pools import await_pools, create_from_pool
from harness.settings import scaled

IDENTITY = """
date +%s.%N
od -An -N16 -tx8 /dev/urandom
cat /etc/machine-id /proc/sys/kernel/random/boot_id /proc/sys/kernel/hostname
"""
CLOCK_ERROR_SECONDS_MAX = scaled(2)


def identity_at_first_command(sandbox):
    before = time.time()
    clock, *identity = sandbox.output_of(IDENTITY).splitlines()
    assert before - CLOCK_ERROR_SECONDS_MAX < float(clock) < time.time() + CLOCK_ERROR_SECONDS_MAX
    assert len(identity) == 4
    return identity


def assert_all_differ(sandboxes):
    for values in zip(*map(identity_at_first_command, sandboxes), strict=True):
        assert len(set(values)) == len(sandboxes), values


def test_each_has_the_right_time_and_its_own_identity_and_randomness(new_sandbox):
    assert_all_differ([new_sandbox(), new_sandbox()])


@pytest.mark.lab
def test_the_same_holds_for_vms_from_the_warm_pool(workspace):
    server = workspace.serve(warm=2)
    await_pools(server, 2)
    # Long enough for a clock that stands still in the pool to show.
    time.sleep(CLOCK_ERROR_SECONDS_MAX + 1)
    sandboxes = [create_from_pool(server), create_from_pool(server), server.api.create()]
    assert_all_differ(sandboxes)
    assert sorted(server.api.sandbox_ids()) == sorted(sandbox.id for sandbox in sandboxes)


def test_no_file_is_shared(sandbox, new_sandbox):
    files = ["/home/user/mark", "/tmp/mark", "/dev/shm/mark", "/usr/bin/mark"]
    writer = new_sandbox()
    writer.output_of(f"touch {' '.join(files)} && rm /usr/bin/git && sync", user="root")
    assert writer.output_of(["ls", *files]).split() == sorted(files)

    for other in (sandbox, new_sandbox()):
        assert other.run(["ls", *files, "/usr/bin/git"]).stdout == b"/usr/bin/git\n"
