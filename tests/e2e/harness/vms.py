"""Finds VM processes from outside. A VM's working directory is its sandbox's folder."""

import contextlib
import os
import shlex
import shutil
import signal
from pathlib import Path

from harness.waiting import wait_until

QEMU = "qemu-system-x86_64"


def processes_in(folder):
    """The pids of the processes that work in `folder` or below it, even if it has been removed."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            cwd = str((process / "cwd").readlink()).removesuffix(" (deleted)")
            if Path(cwd).is_relative_to(folder):
                pids.append(int(process.name))
    return sorted(pids)


def kill_processes_in(folder):
    def none_left():
        pids = processes_in(folder)
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    wait_until(none_left, f"no process works in {folder}")


class FaultyQemu:
    """A wrapper around QEMU that can fail, or wait before it starts. Give a server its `env`."""

    COMPLAINT = "this QEMU was told to fail"

    def __init__(self, folder):
        folder.mkdir()
        self._fail = folder / "fail"
        self._hold = folder / "hold"
        self.env = {"PATH": f"{folder}:{os.environ['PATH']}"}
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
