"""Counts the pages of a VM that change, from outside it and with no help from Airlock."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from disks import MIB

PAGE_BYTES = 4096
ZEROS = bytes(MIB)


def vmm_of(folder: Path) -> Path:
    """The folder in /proc of the process that has the disk open."""
    disk = (folder / "disk.ext4").stat()
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        try:
            is_vmm = re.match("qemu|firecracker", (descriptor.parents[1] / "comm").read_text())
            if is_vmm and os.path.samestat(descriptor.stat(), disk):
                return descriptor.parents[1]
        except OSError:
            continue  # It has just ended, or is another user's.
    raise RuntimeError(f"no VM runs in {folder}")


class ChangedPages:
    def __init__(self, folder: Path, memory_mib: int) -> None:
        self._disk = folder / "disk.ext4"
        self._vmm = vmm_of(folder)
        ranges = re.findall(r"^(\w+)-(\w+) rw-", (self._vmm / "maps").read_text(), re.MULTILINE)
        spans = [range(int(start, 16), int(end, 16), MIB) for start, end in ranges]
        (self._memory,) = (span for span in spans if span.stop - span.start == memory_mib * MIB)
        self._before = dict(self._pieces())

    def _pieces(self) -> Iterator[tuple[tuple[str, int], bytes]]:
        with (self._vmm / "mem").open("rb") as memory:
            for address in self._memory:
                yield ("memory", address), os.pread(memory.fileno(), MIB, address)
        with self._disk.open("rb") as disk:
            offset = 0
            while True:
                try:
                    offset = os.lseek(disk.fileno(), offset, os.SEEK_DATA) // MIB * MIB
                except OSError:
                    return  # Only a hole is left.
                yield ("disk", offset), os.pread(disk.fileno(), MIB, offset)
                offset += MIB

    def take_mib(self) -> float:
        """Since the last call. A page that has become all zeros does not count."""
        pages = 0
        for place, now in self._pieces():
            before, self._before[place] = self._before.get(place, ZEROS), now
            for start in range(0, len(now), PAGE_BYTES) if now != before else ():
                page = now[start : start + PAGE_BYTES]
                pages += page not in (before[start : start + PAGE_BYTES], ZEROS[:PAGE_BYTES])
        return pages * PAGE_BYTES / MIB
