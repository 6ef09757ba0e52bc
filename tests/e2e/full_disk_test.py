"""With the host's disk full, requests fail clearly, and all resumes when there is room."""

import hashlib
import os
import shlex
import shutil
from pathlib import Path

import pytest

from harness.api import TEMPLATE, failure_of, unique
from harness.guest import MIB
from harness.waiting import wait_until


class SmallDisk:
    def __init__(self, folder):
        self._folder = folder
        self._filler = folder / "filler"

    def free_mib(self):
        return shutil.disk_usage(self._folder).free / MIB

    def fill(self, leaving_mib):
        with self._filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, int((self.free_mib() - leaving_mib) * MIB))

    def fill_holes(self, pattern):
        # Unlike a disk, a full tmpfs kills a process that touches a hole in a mapped file.
        (path,) = self._folder.glob(pattern)
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)

    def free(self):
        self._filler.unlink()


@pytest.fixture
def disk(workspace):
    """Makes the workspace run Airlock in a mount namespace in which `disk/` is a small tmpfs."""
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("unshare or nsenter is missing")
    folder = workspace.root / "disk"
    folder.mkdir()
    script = "mount -t tmpfs -o size=1400m tmpfs disk && echo mounted && exec sleep infinity"
    holder = workspace.spawn("-Urm", "sh", "-c", script, program="unshare")
    if holder.stdout.readline() != b"mounted\n":
        pytest.skip(f"cannot mount a tmpfs in a namespace: {holder.stderr.read().decode()}")

    enter = ["nsenter", "-t", holder.pid, "-U", "-m", "--preserve-credentials"]
    command = shlex.join(map(str, [*enter, "env", "-C", workspace.root, workspace.binary]))
    workspace.binary = workspace.root / "airlock-in-namespace"
    workspace.binary.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    workspace.binary.chmod(0o755)
    return SmallDisk(Path(f"/proc/{holder.pid}/root{folder}"))


@pytest.fixture
def cramped_api(workspace, disk):
    api = workspace.serve(data_dir="disk/data", min_free_disk_mib=1).api
    disk.fill_holes("data/images/base-*/memory")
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
    wait_until(lambda: disk.free_mib() < 1, "the guest has filled the disk")
    spare.delete()

    disk.free()
    assert writer.finish().ending == ("exited", 0), writer.stderr
    await_service(sandbox)
    found = sandbox.output_of("dd if=file iflag=direct bs=4M status=none | md5sum")
    assert found.split()[0] == hashlib.md5(b"y\n" * (64 * MIB)).hexdigest()
