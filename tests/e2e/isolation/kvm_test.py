"""What only a host with KVM can show. scripts/kvm-lab runs these."""

import os
import shutil
from pathlib import Path

import pytest

from harness.guest import MIB, Counter
from harness.server import Server
from harness.settings import ACCEL, VMM
from harness.vms import memory_bytes_of
from harness.waiting import wait_until
from harness.workspace import serve_arguments

pytestmark = [
    pytest.mark.lab,
    pytest.mark.skipif(ACCEL != "kvm", reason="needs KVM: run scripts/kvm-lab"),
]
needs_firecracker = pytest.mark.skipif(VMM != "firecracker", reason="runs with Firecracker")

AUTO = {"AIRLOCK_VMM": "auto", "AIRLOCK_ACCEL": "auto"}


def platform_of(sandbox):
    read = sandbox.read()
    return read["runtime"], read["accel"]


def path_without_firecracker(workspace):
    """Mirrors each folder that has it, since QEMU and other tools may be there too."""
    folders = os.environ["PATH"].split(os.pathsep)
    for index, folder in enumerate(folders):
        if shutil.which("firecracker", path=folder):
            mirror = workspace.root / f"path-{index}"
            mirror.mkdir()
            for program in Path(folder).absolute().iterdir():
                if program.name != "firecracker":
                    (mirror / program.name).symlink_to(program)
            folders[index] = str(mirror)
    return os.pathsep.join(folders)


def test_auto_takes_firecracker_if_it_is_there_and_else_qemu_on_kvm(workspace):
    path = os.environ["PATH"] if VMM == "firecracker" else path_without_firecracker(workspace)
    sandbox = workspace.serve(env=AUTO | {"PATH": path}).api.create()
    assert platform_of(sandbox) == (VMM, "kvm")


@needs_firecracker
def test_sandboxes_made_on_qemu_outlive_a_change_to_firecracker(workspace):
    server = workspace.serve(env={"AIRLOCK_VMM": "qemu"})
    running, suspended = server.api.create(), server.api.create()
    for sandbox in (running, suspended):
        sandbox.output_of(f"echo {sandbox.id} > /dev/shm/file")
    counter, vm = Counter(running), server.vm_pids(running)
    suspended.do("suspend")

    server.stop()
    server.start(env={"AIRLOCK_VMM": "firecracker"})

    counter.stream = counter.command.attach()
    counter.assert_undisturbed()
    assert server.vm_pids(running) == vm
    suspended.do("wake")
    for sandbox in (running, suspended):
        assert sandbox.output_of(["cat", "/dev/shm/file"]) == sandbox.id
        assert platform_of(sandbox) == ("qemu", "kvm")
    assert platform_of(server.api.create()) == ("firecracker", "kvm")


@pytest.mark.skipif(os.geteuid() != 0, reason="the full jail needs root")
def test_a_server_that_requires_isolation_serves(workspace):
    server = Server(workspace, [*serve_arguments(), "--require-isolation"], "data")
    sandbox = server.api.create()
    assert sandbox.output_of(["echo", "fine"]) == "fine"
    isolation = sandbox.read()["isolation"]
    assert isolation["level"] == "full"
    assert set(isolation["measures"]) == {"own_user", "namespaces", "seccomp", "cgroups"}


@needs_firecracker
def test_memory_that_a_guest_frees_goes_back_to_the_host(server, new_sandbox):
    sandbox = new_sandbox()
    (vm,) = server.vm_pids(sandbox)
    before = memory_bytes_of(vm)
    sandbox.output_of(["dd", "if=/dev/zero", "of=/dev/shm/file", "bs=1M", "count=128"])
    full = memory_bytes_of(vm)
    assert full > before + 96 * MIB
    sandbox.output_of(["rm", "/dev/shm/file"])
    wait_until(lambda: memory_bytes_of(vm) < full - 64 * MIB, "the VMM has shrunk")


def test_a_guest_that_floods_its_console_does_not_grow_its_folder(server, new_sandbox):
    def stored_bytes():
        files = server.vm_folder(sandbox).rglob("*")
        return sum(file.lstat().st_size for file in files)

    sandbox = new_sandbox()
    before = stored_bytes()
    # More than a pipe holds, and no more than that: each byte costs several exits from the VM.
    flood = "test -c /dev/ttyS0 && head -c 70000 /dev/zero | tr '\\0' x > /dev/ttyS0"
    sandbox.output_of(flood, user="root")
    assert stored_bytes() <= before
