"""What Linux tells about processes."""

import contextlib
import ctypes
import os
import time
from collections import defaultdict
from pathlib import Path


def _mib_in(file: str, field: str) -> float:
    return int(Path(file).read_text().partition(f"\n{field}:")[2].split()[0]) / 1024


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    return _mib_in(f"/proc/{pid}/status", field)


def pss_mib(pid: int) -> float:
    return _mib_in(f"/proc/{pid}/smaps_rollup", "Pss")


def cpu_seconds(pid: int) -> float:
    """Unlike the ticks in /proc, it is exact."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def main_thread_cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def descendants(pid: int) -> set[int]:
    children = defaultdict(list)
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(process.name))
    found = children[pid]
    for child in found:
        found += children[child]
    return set(found)


def open_files(pid: int) -> list[str]:
    targets = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            targets.append(str(descriptor.readlink()))
    return targets
