"""A VMM is locked in as docs/reference/security.md says, as seen from the host."""

import os
import re
import stat
from pathlib import Path

import pytest
import unprivileged_test

from harness.guest import MIB
from harness.inmate import Inmate, Limits, entries_below, inode_of
from harness.pools import await_pools, create_from_pool
from harness.settings import VMM
from harness.waiting import at_once, wait_until
from harness.workspace import serve_arguments

pytestmark = pytest.mark.slow

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="the full jail needs root")
nobody = unprivileged_test.nobody

FIRST_USER = 1879048192
FULL = ("full", {"own_user", "namespaces", "seccomp", "cgroups"})
UNJAILED = ("none", {"seccomp"})

BOOT_FILES = {"vmlinux", "initramfs", "modules.erofs", "layer-0.img"}
SHARED_FILES = {*BOOT_FILES, "memory", "changes", "state"}
DEVICES = {"null", "urandom", "kvm", "net/tun"}
# What each VMM has beside those: folders of the host, other files, and other devices.
QEMU_FROM_HOST = r".*/(lib|lib64|share/qemu|share/seabios|qemu-system-x86_64)|/etc/ld\.so\.cache"
OTHER_FILES = {"qemu": r"preload\.so", "firecracker": r"firecracker(\.pid)?|(vmm|drafts)/[^/]+"}
OTHER_DEVICES = {"qemu": {"tun"}, "firecracker": {"tun", "userfaultfd"}}


def inmate_of(server, sandbox):
    (pid,) = server.vm_pids(sandbox)
    return Inmate(pid)


def isolation_of(sandbox):
    isolation = sandbox.read()["isolation"]
    return isolation["level"], set(isolation["measures"])


def assert_unprivileged(vm):
    for status in vm.thread_statuses():
        assert (int(*status["CapEff"], 16), int(*status["CapPrm"], 16)) == (0, 0), status["Name"]
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"]), status["Name"]


def assert_own_user(vm):
    for status in vm.thread_statuses():
        assert status["Uid"] == status["Gid"] == [str(FIRST_USER + vm.pid)] * 4
        assert status["Groups"] == []


def assert_own_namespaces(server, vm):
    for other in {server.process.pid, *server.vm_pids()} - {vm.pid}:
        assert not vm.namespaces() & Inmate(other).namespaces()
    assert set(vm.network_devices()) - {"tap0"} == {"lo"}
    assert b"AIRLOCK_" not in (vm.proc / "environ").read_bytes()


def assert_mounts(vm, vmm):
    """Returns the paths of the host's programs and libraries in the jail."""
    mounts = vm.mounts()
    assert mounts.pop("/").type == "tmpfs"
    from_host = {path for path in mounts if vmm == "qemu" and re.fullmatch(QEMU_FROM_HOST, path)}
    devices = {f"/dev/{name}" for name in DEVICES}
    writable = {path for path, mount in mounts.items() if mount.writable} - devices
    assert writable == {"/disk.ext4", *(["/vmm", "/drafts"] if vmm == "firecracker" else [])}
    read_only = {path[1:] for path in mounts.keys() - from_host - devices - writable}
    assert BOOT_FILES <= read_only <= SHARED_FILES
    return {vm.root / path[1:] for path in from_host}


def assert_only_its_own_files(server, sandbox, vm):
    vmm, folder = sandbox.read()["runtime"], server.vm_folder(sandbox)
    visible = entries_below(vm.root, pruned=assert_mounts(vm, vmm))
    for path, found in visible.items():
        name = str(path.relative_to(vm.root))
        assert name not in ("proc", "sys")
        if stat.S_ISCHR(found.st_mode):
            assert path.name in DEVICES | OTHER_DEVICES[vmm]
        elif not stat.S_ISDIR(found.st_mode):
            assert name in {*SHARED_FILES, "disk.ext4"} or re.fullmatch(OTHER_FILES[vmm], name)
    assert (vm.root / "disk.ext4").samefile(folder / "disk.ext4")

    reached = {inode_of(found) for found in visible.values()}
    for file in vm.open_files():
        # An open folder of the host would be a way out.
        on_disk = stat.S_ISREG(file.stat.st_mode) or stat.S_ISDIR(file.stat.st_mode)
        if on_disk and not file.name.startswith(("/memfd:", "anon_inode:")):
            assert inode_of(file.stat) in reached or file.name == str(folder / "vmm.log")
    for path, found in entries_below(server.data_dir, pruned=[folder]).items():
        assert path.name in {*SHARED_FILES, "root.erofs"} or inode_of(found) not in reached, path


def assert_shared_files_are_safe(server, vm):
    files = [vm.root / name for name in SHARED_FILES]
    shared = [file.stat() for file in files if file.exists()]
    assert {found.st_uid for found in shared} == {server.data_dir.stat().st_uid}
    assert not any(found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) for found in shared)
    written = {inode_of(file.stat) for file in vm.open_files() if file.writable}
    assert inode_of((vm.root / "disk.ext4").stat()) in written
    assert not written & {inode_of(found) for found in shared}
    assert not vm.names_mapped_for_writing() & SHARED_FILES


def assert_limits(vm, vcpu, memory_mib):
    members = {pid for each in vm.cgroups() for pid in (each / "cgroup.procs").read_text().split()}
    # KVM adds a kernel thread, which has no command line.
    assert {int(pid) for pid in members if Path("/proc", pid, "cmdline").read_bytes()} == {vm.pid}
    disk_bytes = (vm.root / "disk.ext4").stat().st_size
    assert vm.file_bytes_max() == max(disk_bytes, 2 * memory_mib * MIB)
    assert vm.limits() == Limits(
        memory_bytes=(memory_mib + memory_mib // 32 + 256) * MIB,
        cpu_quota_us=(vcpu + 1) * 100_000,
        cpu_period_us=100_000,
        pids=vcpu + 128,
    )


def assert_walled_in(server, sandbox):
    assert sandbox.output_of(["echo", "fine"]) == "fine"
    vm = inmate_of(server, sandbox)
    assert_unprivileged(vm)
    assert_own_namespaces(server, vm)
    assert_only_its_own_files(server, sandbox, vm)
    assert_shared_files_are_safe(server, vm)
    return vm


def assert_fully_jailed(server, sandbox, vcpu=1, memory_mib=512):
    """Returns its cgroups."""
    vm = assert_walled_in(server, sandbox)
    assert_own_user(vm)
    assert_limits(vm, vcpu, memory_mib)
    assert isolation_of(sandbox) == FULL
    return vm.cgroups()


def assert_gone(cgroups):
    assert [group for group in cgroups if group.exists()] == []


@needs_root
@pytest.mark.lab
@pytest.mark.usefixtures("sandbox")
def test_a_new_vm_is_jailed_until_it_is_deleted(server, new_sandbox):
    sandbox = new_sandbox(env={"SECRET": "kept in the data directory"})
    cgroups = assert_fully_jailed(server, sandbox)
    sandbox.delete()
    assert_gone(cgroups)


@needs_root
@pytest.mark.lab
def test_a_woken_vm_and_its_forks_are_jailed(server, new_sandbox):
    sandbox = new_sandbox()
    cgroups = inmate_of(server, sandbox).cgroups()
    assert cgroups
    sandbox.do("suspend")
    assert_gone(cgroups)
    sandbox.do("wake")
    assert_fully_jailed(server, sandbox)
    for each in (*sandbox.fork(count=2), sandbox):
        assert_fully_jailed(server, each)


@needs_root
def test_a_vm_that_boots_from_its_disk_gets_limits_for_its_new_size(server, new_sandbox):
    sandbox = new_sandbox()
    sandbox.do("stop")
    sandbox.update(resources={"vcpu": 2, "memory_mib": 320})
    sandbox.do("start")
    assert_fully_jailed(server, sandbox, vcpu=2, memory_mib=320)


@needs_root
@pytest.mark.lab
def test_a_vm_from_the_warm_pool_is_jailed_and_stays_so_when_adopted(workspace):
    server = workspace.serve(warm=1)
    await_pools(server, 1)
    sandbox = create_from_pool(server)
    pooled = server.vm_pids(sandbox)
    assert_fully_jailed(server, sandbox)

    server.crash_and_restart()
    cgroups = assert_fully_jailed(server, sandbox)
    assert server.vm_pids(sandbox) == pooled
    sandbox.delete()
    assert_gone(cgroups)


@needs_root
@pytest.mark.lab
@pytest.mark.skipif(VMM == "firecracker", reason="with --jail off, Firecracker has no tap device")
def test_the_level_follows_the_server_that_last_started_the_vm(workspace):
    server = workspace.serve(env={"AIRLOCK_JAIL": "off"})
    sandbox = server.api.create()
    vm = inmate_of(server, sandbox)
    assert isolation_of(sandbox) == UNJAILED
    assert (vm.namespaces(), vm.cgroups()) == (Inmate(server.process.pid).namespaces(), set())
    assert all(status["Seccomp"] == ["2"] for status in vm.thread_statuses())

    server.stop()
    server.start(env={"AIRLOCK_JAIL": "auto"})
    assert sandbox.output_of(["echo", "adopted"]) == "adopted"
    assert isolation_of(sandbox) == UNJAILED
    sandbox.do("suspend")
    sandbox.do("wake")
    cgroups = assert_fully_jailed(server, sandbox)
    vm = inmate_of(server, sandbox)

    server.stop()
    server.start(env={"AIRLOCK_JAIL": "off"})
    assert isolation_of(sandbox) == FULL
    sandbox.do("suspend")
    sandbox.do("wake")
    assert isolation_of(sandbox) == UNJAILED

    # Only a server that uses cgroups removes them.
    wait_until(lambda: not vm.proc.exists(), "init has reaped the jailed VMM")
    server.stop()
    server.start(env={"AIRLOCK_JAIL": "auto"})
    assert_gone(cgroups)


def doctor_on(topic, workspace, *arguments, **options):
    """Returns the verdict and the finding."""
    printed = workspace.run("doctor", *arguments, **options).stdout.decode()
    (line,) = re.findall(rf"^(\S+) +{topic} +(.*)$", printed, re.MULTILINE)
    return line


def test_without_root_a_user_namespace_hides_the_data_directory(nobody):
    if nobody.run("--user", "--map-root-user", "--mount", "true", program="unshare").returncode:
        pytest.skip("this host gives no user namespaces to ordinary users")
    server = nobody.serve()
    sandbox, _neighbour = server.api.create(), server.api.create()
    assert_walled_in(server, sandbox)
    assert isolation_of(sandbox) == ("partial", {"namespaces", "seccomp"})

    verdict, finding = doctor_on("Isolation", nobody)
    assert verdict == "warning"
    assert re.match("partial.*root.*cgroup", finding)


@needs_root
@pytest.mark.lab
def test_the_doctor_names_the_level_and_what_is_missing(workspace):
    verdict, finding = doctor_on("Isolation", workspace)
    assert (verdict, finding[:4]) == ("ok", "full")
    verdict, finding = doctor_on("Isolation", workspace, "--jail", "off")
    assert verdict == "warning"
    assert re.match("none.*--jail", finding)


@pytest.mark.parametrize(
    ("version", "expected"),
    [("1.15.1", r"warning .*1\.15\.1.*1\.16\.x and later"), ("1.17.0", r"ok 1\.17\.0")],
)
def test_the_doctor_names_the_supported_versions_of_firecracker(workspace, version, expected):
    for name in ("firecracker", "jailer"):
        program = workspace.root / name
        program.write_text(f"#!/bin/sh\necho 'Firecracker v{version}'\n")
        program.chmod(0o755)
    env = {"PATH": f"{workspace.root}:{os.environ['PATH']}"}
    verdict, finding = doctor_on("Firecracker", workspace, "--accel", "tcg", env=env)
    assert re.match(expected, f"{verdict} {finding}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        pytest.param(
            ["--require-isolation", "--accel=tcg"],
            "--require-isolation.*KVM.*tcg",
            marks=needs_root,
        ),
        (["--require-isolation", "--jail=off"], "--require-isolation.*--jail"),
        (["--vmm=firecracker", "--accel=tcg"], "Firecracker needs KVM.*tcg"),
    ],
)
def test_a_server_refuses_what_it_cannot_give(workspace, arguments, cause):
    done = workspace.run("serve", *serve_arguments(), *arguments)
    assert done.returncode != 0
    assert re.search(cause, done.stderr.decode())


@pytest.mark.lab
@pytest.mark.usefixtures("sandbox")  # So that the base snapshot is made with no limit.
@pytest.mark.parametrize(
    ("limit", "work"),
    [({"disk_mib_per_second": 2}, "bs=256k count=40"), ({"disk_iops": 25}, "bs=4k count=125")],
    ids=["bytes", "operations"],
)
def test_each_disk_is_held_to_its_rate(workspace, limit, work):
    """The work is five seconds' worth, of which a limiter may let two through at once."""
    sandbox = workspace.serve(**limit).api.create()
    root_disk = "/dev/$(grep -o 'lowerdir=/[a-z]*' /proc/mounts | cut -d/ -f2)"

    def seconds_for(operands):
        report = sandbox.output_of(f"dd {operands} {work} 2>&1", user="root")
        return float(re.search(r"copied, (\S+) s", report)[1])

    transfers = [f"if={root_disk} iflag=direct of=/dev/null", "if=/dev/zero of=/file oflag=direct"]
    assert min(at_once(seconds_for, transfers)) > 2.5
