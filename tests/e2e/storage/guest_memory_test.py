"""A guest costs the host only the memory that it has changed and still uses."""

import os

import pytest
from memory_image_test import replace

from harness.api import failure_of
from harness.guest import MIB
from harness.inmate import Inmate
from harness.waiting import wait_until

DIGEST = "md5sum < /dev/shm/file"


@pytest.fixture
def on_qemu(sandbox):
    if sandbox.read()["runtime"] != "qemu":
        pytest.skip("this looks into QEMU")


def fill(sandbox, mib):
    """Returns the digest of a new file in memory."""
    script = f"yes $(cat /etc/hostname) {mib} | head -c {mib}M > /dev/shm/file; {DIGEST}"
    return sandbox.output_of(script)


@pytest.mark.lab
def test_a_suspend_stores_only_what_has_changed(server, new_sandbox):
    sleeper = new_sandbox()
    folder = server.vm_folder(sleeper)
    known = set(folder.glob("*.pack"))
    for mib in (12, 0, 80):  # The last is more than a Firecracker's jail has room for.
        if mib:
            sleeper.output_of(f"head -c {mib}M /dev/urandom > /dev/shm/file")
        digest = sleeper.output_of(DIGEST)
        sleeper.do("suspend")
        new = set(folder.glob("*.pack")) - known
        known |= new
        assert mib * MIB < sum(pack.stat().st_size for pack in new) < (mib + 12) * MIB
        assert (folder / "state").stat().st_size < MIB
        sleeper.do("wake")
        assert sleeper.output_of(DIGEST) == digest


def test_stored_memory_that_is_cut_altered_or_missing_is_refused(server, new_sandbox):
    sleeper = new_sandbox()
    folder = server.vm_folder(sleeper)
    of_template = set(folder.glob("*.pack"))
    sleeper.do("suspend")
    (file,) = set(folder.glob("*.pack")) - of_template
    whole = file.read_bytes()
    refusal = ("failed_precondition", "memory_image_damaged")
    for damaged in (whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1]), b"\xfe" * 16 + whole[16:]):
        replace(file, damaged)
        assert failure_of(sleeper.attempt("wake")) == refusal
    file.unlink()
    assert failure_of(sleeper.attempt("wake")) == refusal
    assert server.vm_pids(sleeper) == []


def test_a_flat_memory_that_was_altered_is_made_again(server, new_sandbox):
    sleeper = new_sandbox()
    digest = fill(sleeper, 1)
    sleeper.do("suspend")
    flat = server.vm_folder(sleeper) / "memory"
    size = flat.stat().st_size
    replace(flat, b"\xfe" * (64 * MIB))
    os.truncate(flat, size)
    sleeper.do("wake")
    assert sleeper.output_of(DIGEST) == digest


def test_forks_share_a_parents_many_changes(server, new_sandbox):
    parent = new_sandbox()
    digest = fill(parent, 12)
    first, second = parent.fork(count=2)
    memory = server.vm_folder(first) / "memory"
    assert memory.samefile(server.vm_folder(second) / "memory")
    assert not memory.samefile(server.vm_folder(parent) / "memory")
    second.do("suspend")
    second.do("wake")
    assert [each.output_of(DIGEST) for each in (first, second)] == [digest, digest]


@pytest.mark.usefixtures("on_qemu")
def test_freed_memory_goes_back_and_the_shared_file_stays_whole(server, new_sandbox):
    sandbox = new_sandbox()
    digest = fill(sandbox, 1)
    (pid,) = server.vm_pids(sandbox)
    shared = server.vm_folder(sandbox) / "memory"
    written_at = shared.stat().st_mtime_ns

    def own_mib():
        return int(Inmate(pid).thread_statuses()[0]["RssAnon"][0]) / 1024

    sandbox.output_of("head -c 96M /dev/zero > /dev/shm/large")
    full = own_mib()
    sandbox.output_of("rm /dev/shm/large")
    wait_until(lambda: own_mib() < full - 48, "the guest has handed its memory back")
    assert shared.stat().st_mtime_ns == written_at
    sandbox.do("suspend")
    sandbox.do("wake")
    assert sandbox.output_of(DIGEST) == digest
