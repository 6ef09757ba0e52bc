"""With the host's disk full, requests fail clearly, and all resumes when there is room."""

import hashlib
import os

import pytest

from harness.api import TEMPLATE, failure_of, unique
from harness.guest import MIB
from harness.host_disk import HostDisk
from harness.waiting import wait_until


@pytest.fixture
def disk(workspace):
    return HostDisk(workspace, "tmpfs", 1400)


@pytest.fixture
def cramped_api(disk):
    api = disk.serve().api
    # Unlike a disk, a full tmpfs kills a process that touches a hole in a mapped file.
    (path,) = disk.folder.glob("data/images/base-*/memory")
    with path.open("r+b") as file:
        os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return api


def await_service(sandbox):
    wait_until(lambda: sandbox.post_command(["true"]).status == 201, "commands are accepted")


def test_new_work_is_refused_and_nothing_is_lost(disk, cramped_api):
    sandbox, spare = cramped_api.create(), cramped_api.create()
    sandbox.output_of("echo memory > /dev/shm/file")
    disk.fill(leaving_mib=8)
    wait_until(lambda: sandbox.post_command(["true"]).status != 201, "commands are refused")
    assert sandbox.post_command(["true"]).refusal == (503, "capacity_unavailable")
    create = cramped_api.post("/v1/sandboxes", {"template": TEMPLATE}, key=unique())
    assert create.refusal == (503, "capacity_unavailable")
    assert failure_of(sandbox.attempt("suspend"))[0] == "capacity_unavailable"
    assert sandbox.state == "running"
    spare.delete()

    disk.free()
    await_service(sandbox)
    sandbox.do("suspend")
    sandbox.do("wake")
    assert sandbox.output_of("cat /dev/shm/file") == "memory"
    assert cramped_api.create().output_of("echo fine") == "fine"


def test_a_guest_that_writes_waits_for_room_and_a_delete_still_works(disk, cramped_api):
    sandbox, spare = cramped_api.create(), cramped_api.create()
    disk.fill(leaving_mib=48)
    writer = sandbox.command("yes | head -c 128M > file && sync file").attach()
    wait_until(lambda: sandbox.state_and_reason == ("paused", "disk_pressure"), "it is paused")
    spare.delete()

    disk.free()
    assert writer.finish().ending == ("exited", 0), writer.stderr
    await_service(sandbox)
    found = sandbox.output_of("dd if=file iflag=direct bs=4M status=none | md5sum")
    assert found.split()[0] == hashlib.md5(b"y\n" * (64 * MIB)).hexdigest()
