"""A stop that cannot put the guest's files on its disk fails, and changes nothing."""

import os
import signal

import pytest

from harness.api import failure_of
from harness.guest import MIB, Counter
from harness.host_disk import HostDisk
from harness.waiting import wait_until

pytestmark = pytest.mark.slow


def test_a_stop_on_a_full_disk_fails_and_a_kill_does_not(workspace):
    disk = HostDisk(workspace, "ext4", 2048)
    api = disk.serve().api
    sandbox, spare = api.create(), api.create()
    counter = Counter(sandbox)
    sandbox.output_of("yes | head -c 48M > file")
    disk.sync()
    disk.fill(leaving_mib=16)
    wait_until(lambda: sandbox.post_command(["true"]).status != 201, "commands are refused")
    assert failure_of(sandbox.attempt("stop"))[0] == "capacity_unavailable"
    assert sandbox.state == "running"
    assert spare.do("kill")["state"] == "stopped"

    disk.free()
    wait_until(lambda: sandbox.post_command(["true"]).status == 201, "commands are accepted")
    counter.assert_undisturbed()
    sandbox.do("stop")
    sandbox.do("start")
    assert sandbox.output_of("wc -c < file") == str(48 * MIB)


@pytest.mark.lab
def test_a_stop_keeps_every_write_of_a_command_that_still_runs(new_sandbox):
    sandbox = new_sandbox()
    script = "n=0; while n=$((n + 1)); do echo $n >> file; echo $n; done"
    stream = sandbox.command(script).attach().read_until_stdout(b"\n20\n")
    sandbox.do("stop")
    printed = stream.finish().stdout.decode()
    sandbox.do("start")
    written = sandbox.output_of("cat file").split("\n")
    assert written == [str(number) for number in range(1, len(written) + 1)]
    assert len(written) >= printed.count("\n")


def test_a_stop_fails_if_the_guest_does_not_answer(server, new_sandbox):
    sandbox = new_sandbox()
    sandbox.output_of("echo kept > file")
    pids = server.vm_pids(sandbox)
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        assert failure_of(sandbox.attempt("stop")) == ("operation_failed", "sync_failed")
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    assert sandbox.output_of("cat file") == "kept"

    # A pause syncs too, and so makes up for that.
    mark = server.vm_folder(sandbox) / "unsynced"
    assert mark.exists()
    sandbox.do("pause")
    assert not mark.exists()
    mark.touch()
    assert failure_of(sandbox.attempt("stop")) == ("operation_failed", "sync_failed")
    assert sandbox.state == "paused"
    assert sandbox.do("kill")["state"] == "stopped"
