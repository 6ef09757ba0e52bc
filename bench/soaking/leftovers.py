"""Finds what a server has left on the host. It looks only, and removes nothing."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

from processes import descendants, open_files

PR_SET_CHILD_SUBREAPER = 36
CGROUPS = Path("/sys/fs/cgroup")
VM_CGROUP = re.compile(r"airlock-(\d+)-\d+")
NAMESPACE = re.compile(r"(cgroup|ipc|mnt|net|pid|time|user|uts):\[\d+\]")
# All else in a data directory belongs to a sandbox, a snapshot or a command.
LASTING = {
    *("access", "addresses.json", "airlock.json", "airlock.lock", "key"),
    *("key-digest.json", "log-position"),
    *("images", "log", "templates"),
}


def mounts() -> set[tuple[str, str]]:
    """Each as what is mounted, and where."""
    lines = Path("/proc/self/mountinfo").read_text().splitlines()
    return {(words[3], words[4]) for words in map(str.split, lines)}


def namespaces_held_by(pid: int) -> set[str]:
    held = set()
    with contextlib.suppress(OSError):
        held |= set(filter(NAMESPACE.fullmatch, open_files(pid)))
        held |= {str(link.readlink()) for link in Path(f"/proc/{pid}/ns").iterdir()}
    return held


def abandoned_cgroups() -> set[str]:
    found = set()
    for parent, folders, _ in os.walk(CGROUPS):
        for name in folders:
            match = VM_CGROUP.fullmatch(name)
            if match and not Path("/proc", match[1]).exists():
                found.add(f"{parent}/{name}")
    return found


def command_of(pid: int) -> str:
    with contextlib.suppress(OSError):
        return f"{pid} ({Path(f'/proc/{pid}/comm').read_text().strip()})"
    return str(pid)


class Leftovers:
    """Make it before the server starts. Every process that is orphaned then becomes this one's."""

    def __init__(self, data_dir: Path, temp_dir: Path) -> None:
        if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
            raise OSError("cannot adopt orphaned processes")
        self._data_dir, self._temp_dir = data_dir, temp_dir
        self._namespaces = namespaces_held_by(os.getpid())
        self._mounts = mounts()
        self._cgroups = abandoned_cgroups()

    def find(self, server: int) -> dict[str, list[str]]:
        """The server, which may have ended, must have no sandbox, snapshot or pooled VM."""
        processes = descendants(os.getpid())
        # On Firecracker, the reaper and the server's copy of the programs last as long as it does.
        own = {pid for pid in descendants(server) if "(airlock-reaper)" in command_of(pid)}
        lasting = LASTING | ({"spare-jails"} if own else set())
        new_mounts = mounts() - self._mounts
        # Only a process, a descriptor or a mount keeps a namespace alive.
        namespaces = {what for what, _ in new_mounts if NAMESPACE.fullmatch(what)}
        namespaces = namespaces.union(*map(namespaces_held_by, processes)) - self._namespaces
        scratch = self._data_dir.parent
        return {
            "process": [command_of(pid) for pid in processes - {server} - own],
            "namespace": sorted(namespaces),
            "cgroup": sorted(abandoned_cgroups() - self._cgroups),
            "mount": [where for _, where in new_mounts if Path(where).is_relative_to(scratch)],
            "file": [str(path) for path in self._files(lasting)],
        }

    def _files(self, lasting: set[str]) -> list[Path]:
        found = list(self._temp_dir.iterdir())
        for entry in self._data_dir.iterdir():
            if entry.name not in lasting:
                # A sandbox's folder for output goes only with its history.
                pattern = "*/*" if entry.name == "output" else "*"
                found += entry.glob(pattern) if entry.is_dir() else [entry]
        return found
