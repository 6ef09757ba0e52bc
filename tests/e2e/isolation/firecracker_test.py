"""Firecracker's spare jails, upgrades and clocks. scripts/kvm-lab runs these."""

import json
import os
import shutil
import signal
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from jail_test import assert_fully_jailed, assert_gone

from harness.inmate import Inmate
from harness.programs import programs_started_by
from harness.settings import VMM
from harness.vms import has_ended, kill_each, processes_in, reapers_of, vm_cgroups_in
from harness.waiting import wait_until

pytestmark = [
    pytest.mark.lab,
    pytest.mark.skipif(VMM != "firecracker", reason="runs with Firecracker"),
    pytest.mark.skipif(os.geteuid() != 0, reason="Firecracker's jailer needs root"),
]
NEWER = os.environ.get("AIRLOCK_TEST_NEWER_FIRECRACKER")

# Reads the clock just before and just after each move to the other CPU.
HOP_BETWEEN_CPUS = """
import json, os, time
readings = []
for cpu in [0, 1] * 200:
    readings.append(time.monotonic_ns())
    os.sched_setaffinity(0, {cpu})
    readings.append(time.monotonic_ns())
print(json.dumps(readings))
"""


def spares_folder(server):
    return server.data_dir / "spare-jails"


def await_spares(server, count):
    """Returns their pids."""

    def ready():
        pids = processes_in(spares_folder(server))
        sockets = list(spares_folder(server).glob("*/*/vmm/control.sock"))
        return len(pids) == len(sockets) == count and pids

    return wait_until(ready, f"{count} spare jails listen")


def program_of(server, sandbox):
    (pid,) = server.vm_pids(sandbox)
    return Path(f"/proc/{pid}/exe").read_bytes()


@pytest.mark.usefixtures("sandbox")  # So that the base snapshot exists.
def test_a_create_wake_fork_or_start_takes_a_spare_jail_and_starts_no_program(workspace):
    server = workspace.serve()
    server.api.create().delete()

    def assert_starts_nothing(action):
        spares = await_spares(server, 4)
        with programs_started_by(server.process.pid) as started:
            sandbox = action()
        assert started == []
        assert set(server.vm_pids(sandbox)) < set(spares)
        assert_fully_jailed(server, sandbox)
        return sandbox

    sandbox = assert_starts_nothing(server.api.create)
    for end, begin in (("suspend", "wake"), ("stop", "start")):
        sandbox.do(end)
        assert_starts_nothing(lambda begin=begin: (sandbox.do(begin), sandbox)[1])
    assert_starts_nothing(lambda: sandbox.fork(count=1)[0])


@pytest.mark.usefixtures("sandbox")
def test_with_no_spare_a_wake_starts_the_helper_the_jailer_and_firecracker(workspace):
    server = workspace.serve(spare_jails=0)
    sandbox = server.api.create()
    sandbox.do("suspend")
    with programs_started_by(server.process.pid) as started:
        sandbox.do("wake")
    assert started == 3 * server.vm_pids(sandbox)
    assert_fully_jailed(server, sandbox)


@pytest.mark.usefixtures("sandbox")
def test_spares_that_have_died_are_passed_over_and_replaced(workspace):
    server = workspace.serve(spare_jails=2)
    dead, cgroups = await_spares(server, 2), vm_cgroups_in(spares_folder(server))
    kill_each(dead)
    wait_until(lambda: all(map(has_ended, dead)), "the spares have died")
    assert_fully_jailed(server, server.api.create())
    assert not set(await_spares(server, 2)) & set(dead)
    assert_gone(cgroups)


@pytest.mark.usefixtures("sandbox")
def test_spares_end_with_the_server_and_a_claimed_jail_outlives_it(workspace):
    server = workspace.serve(spare_jails=2)
    claimable = await_spares(server, 2)
    sandbox = server.api.create()
    (vm,) = server.vm_pids(sandbox)
    assert vm in claimable

    def assert_leaves_nothing(how):
        doomed = await_spares(server, 2) + reapers_of(server.process.pid)
        cgroups = vm_cgroups_in(spares_folder(server))
        assert (len(doomed), bool(cgroups)) == (3, True)
        server.stop(how)
        wait_until(lambda: all(map(has_ended, doomed)), "the spares have ended")
        assert_gone(cgroups)
        assert list(spares_folder(server).iterdir()) == []

    assert_leaves_nothing(signal.SIGKILL)
    server.start()
    assert server.vm_pids(sandbox) == [vm]
    assert_fully_jailed(server, sandbox)
    assert_leaves_nothing(signal.SIGTERM)


def test_the_next_server_clears_away_spares_whose_reaper_was_killed(workspace):
    server = workspace.serve(spare_jails=1)
    (spare,) = await_spares(server, 1)
    cgroups = Inmate(spare).cgroups()
    kill_each(reapers_of(server.process.pid))
    server.stop()
    assert not has_ended(spare)
    server.start()
    assert has_ended(spare)
    assert_gone(cgroups)
    assert len(list(spares_folder(server).iterdir())) == 1


@pytest.mark.skipif(not NEWER, reason="AIRLOCK_TEST_NEWER_FIRECRACKER names no second Firecracker")
@pytest.mark.usefixtures("sandbox")
def test_sandboxes_keep_their_memory_through_an_upgrade_and_back(workspace):
    def install(folder):
        for name in ("firecracker", "jailer"):
            shutil.copy(Path(folder, name), workspace.root / name)
        return (workspace.root / "firecracker").read_bytes()

    def create():
        sandbox = server.api.create()
        sandbox.output_of(f"echo {sandbox.id} > /dev/shm/file")
        return sandbox

    def assert_wakes_on(program, sandbox):
        sandbox.do("wake")
        assert sandbox.output_of(["cat", "/dev/shm/file"]) == sandbox.id
        assert hash(program_of(server, sandbox)) == hash(program)
        sandbox.do("suspend")

    older_folder = Path(shutil.which("firecracker")).parent
    older = install(older_folder)
    server = workspace.serve(env={"PATH": f"{workspace.root}:{os.environ['PATH']}"}, spare_jails=0)
    suspended, running = create(), create()
    suspended.do("suspend")

    newer = install(NEWER)
    assert_wakes_on(older, suspended)
    server.crash_and_restart()
    running.do("suspend")
    for sandbox in (suspended, running):
        assert_wakes_on(older, sandbox)

    new = create()
    new.do("pause")
    new.do("resume")
    assert new.output_of(["echo", "resumed"]) == "resumed"
    new.do("suspend")
    assert_wakes_on(newer, new)

    install(older_folder)
    server.crash_and_restart()
    assert_wakes_on(newer, new)


def test_the_monotonic_clock_never_goes_back_between_vcpus(server, new_sandbox):
    sandbox = new_sandbox(resources={"vcpu": 2})
    readings = json.loads(sandbox.output_of(["python3", "-c", HOP_BETWEEN_CPUS]))
    for _ in range(2):
        sandbox.do("suspend")
        sandbox.do("wake")
        readings += json.loads(sandbox.output_of(["python3", "-c", HOP_BETWEEN_CPUS]))
    assert [(a, b) for a, b in pairwise(readings) if b < a] == []

    # A move between CPUs hides a skew that is shorter than it, and KVM's own numbers hide none.
    (pid,) = server.vm_pids(sandbox)
    script = f"mount -t debugfs none /mnt && cat /mnt/kvm/{pid}-*/vcpu*/tsc-offset"
    shown = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, check=False)
    if shown.returncode != 0:
        pytest.skip(f"the clock held, but debugfs shows no TSC offsets: {shown.stderr.decode()}")
    first, second = shown.stdout.split()
    assert first == second
