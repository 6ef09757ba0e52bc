"""Finds VM processes from outside. Jailed or not, a VMM's stderr is `vmm.log` in its folder."""

import contextlib
import errno
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

from harness.waiting import wait_until

QEMU = "qemu-system-x86_64"
CGROUPS = Path("/sys/fs/cgroup")


def _target_of(link):
    return Path(str(link.readlink()).removesuffix(" (deleted)"))


def _works_in(process, folder):
    if _target_of(process / "cwd").is_relative_to(folder):
        return True
    log = _target_of(process / "fd/2")
    return log.name == "vmm.log" and log.is_relative_to(folder)


def processes_in(folder):
    """The pids of the processes that work in `folder` or below it, even if it has been removed."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if _works_in(process, folder):
                pids.append(int(process.name))
    return sorted(pids)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def reapers_of(server):
    """The pids of the processes that clear away spare jails when the process `server` ends."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if re.match(rf"\d+ \(airlock-reaper\) . {server} ", (process / "stat").read_text()):
                pids.append(int(process.name))
    return pids


def memory_bytes_of(pid):
    """Resident memory, without the file pages that the kernel can drop."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]) * 1024


def vm_cgroups_of(pid):
    """The folders of the cgroups that Airlock made for this process, in either version."""
    try:
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return set()
    groups = (line.split(":", 2)[1:] for line in lines)
    return {
        CGROUPS / controllers / path.lstrip("/")
        for controllers, path in groups
        if re.search(r"/airlock-\d+-\d+$", path)
    }


def vm_cgroups_in(folder):
    return {cgroup for pid in processes_in(folder) for cgroup in vm_cgroups_of(pid)}


def remove_cgroups(cgroups):
    def removed(cgroup):
        try:
            cgroup.rmdir()
        except OSError as error:
            # A killed process stays in its cgroup until it has given back its memory.
            if error.errno not in (errno.EBUSY, errno.ENOENT):
                raise
        return not cgroup.exists()

    wait_until(lambda: all(map(removed, cgroups)), "the VMs' cgroups are empty")


def kill_each(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def kill_processes_in(folder):
    def none_left():
        pids = processes_in(folder)
        kill_each(pids)
        return not pids

    wait_until(none_left, f"no process works in {folder}")


class FaultyQemu:
    """A wrapper around QEMU that can fail, or wait before it starts. Give a server its `env`."""

    COMPLAINT = "this QEMU was told to fail"

    def __init__(self, folder):
        folder.mkdir()
        self._fail = folder / "fail"
        self._hold = folder / "hold"
        # A jail holds no shell to run the wrapper with.
        self.env = {
            "PATH": f"{folder}:{os.environ['PATH']}",
            "AIRLOCK_VMM": "qemu",
            "AIRLOCK_JAIL": "off",
        }
        real = shlex.quote(shutil.which(QEMU))
        wrapper = folder / QEMU
        wrapper.write_text(f"""#!/bin/sh
case "$1" in -version | --version) exec {real} "$@" ;; esac
if [ -e {shlex.quote(str(self._fail))} ]; then echo '{self.COMPLAINT}' >&2; exit 1; fi
while [ -e {shlex.quote(str(self._hold))} ]; do sleep 0.05; done
exec {real} "$@"
""")
        wrapper.chmod(0o755)

    def failing(self):
        return _while_present(self._fail)

    def held(self):
        return _while_present(self._hold)


@contextlib.contextmanager
def _while_present(file):
    file.touch()
    try:
        yield
    finally:
        file.unlink()
