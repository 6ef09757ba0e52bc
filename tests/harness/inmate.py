"""What the host's /proc and cgroups say about a jailed VMM."""

import contextlib
import os
import re
from collections import namedtuple
from pathlib import Path

from harness.vms import vm_cgroups_of

Mount = namedtuple("Mount", ["type", "writable"])
OpenFile = namedtuple("OpenFile", ["name", "stat", "writable"])
Limits = namedtuple("Limits", ["memory_bytes", "cpu_quota_us", "cpu_period_us", "pids"])


def inode_of(stat):
    return stat.st_dev, stat.st_ino


def entries_below(folder, pruned=()):
    """Maps each path below `folder` to its lstat. Leaves out what is removed meanwhile."""
    found = {}
    with contextlib.suppress(FileNotFoundError):
        for path in set(folder.iterdir()).difference(pruned):
            with contextlib.suppress(FileNotFoundError):
                found[path] = path.lstat()
            if path.is_dir() and not path.is_symlink():
                found |= entries_below(path, pruned)
    return found


def _fields_of(file):
    lines = (line.partition(":") for line in file.read_text().splitlines())
    return {name: value.split() for name, _, value in lines}


class Inmate:
    def __init__(self, pid):
        self.pid = pid
        self.proc = Path(f"/proc/{pid}")
        self.root = self.proc / "root"

    def _each(self, folder, read):
        """Threads and descriptors come and go."""
        found = []
        for entry in (self.proc / folder).iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found.append(read(entry))
        assert found
        return found

    def thread_statuses(self):
        return self._each("task", lambda task: _fields_of(task / "status"))

    def open_files(self):
        def read(link):
            flags = int(_fields_of(self.proc / "fdinfo" / link.name)["flags"][0], 8)
            return OpenFile(str(link.readlink()), link.stat(), flags & os.O_ACCMODE != os.O_RDONLY)

        return self._each("fd", read)

    def namespaces(self):
        kinds = ("mnt", "pid", "net", "ipc", "uts")
        return {str((self.proc / "ns" / kind).readlink()) for kind in kinds}

    def network_devices(self):
        lines = (self.proc / "net/dev").read_text().splitlines()[2:]
        return [line.partition(":")[0].strip() for line in lines]

    def mounts(self):
        rows = (line.split() for line in (self.proc / "mountinfo").read_text().splitlines())
        return {row[4]: Mount(row[row.index("-") + 1], row[5].startswith("rw")) for row in rows}

    def names_mapped_for_writing(self):
        """The files whose mapping writes through, or could be changed so that it does."""
        names = set()
        for line in (self.proc / "smaps").read_text().splitlines():
            first, *rest = line.removesuffix(" (deleted)").split()
            if not first.endswith(":"):
                name = Path(rest[-1]).name
            elif first == "VmFlags:" and {"sh", "mw"} <= set(rest):
                names.add(name)
        return names

    def file_bytes_max(self):
        return int(re.search(r"Max file size +\S+ +(\d+)", (self.proc / "limits").read_text())[1])

    def cgroups(self):
        return vm_cgroups_of(self.pid)

    def limits(self):
        def numbers(*names):
            files = [group / name for group in self.cgroups() for name in names]
            return [int(word) for f in files if f.exists() for word in f.read_text().split()]

        return Limits(
            *numbers("memory.max", "memory.limit_in_bytes"),
            *numbers("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
            *numbers("pids.max"),
        )
