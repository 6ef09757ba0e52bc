"""What the server holds between rounds of work, and whether that stays flat."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from processes import descendants, memory_mib, open_files
from programs import Server

QUARTERS = 4


@dataclass
class Gauge:
    name: str
    read: Callable[[], float]
    growth_max: float | None  # None: it is only reported.
    samples: list[float] = field(default_factory=list)

    def lows(self) -> tuple[float, float]:
        """Of the second quarter and the last. Only a leak raises them."""
        length = len(self.samples) // QUARTERS
        return min(self.samples[length : 2 * length]), min(self.samples[-length:])

    def is_flat(self) -> bool:
        early, late = self.lows()
        return self.growth_max is None or late - early <= self.growth_max


def disk_mib(folder: Path, counts: Callable[[Path], bool]) -> float:
    blocks = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            with contextlib.suppress(FileNotFoundError):
                if counts(path):
                    status = path.lstat()
                    blocks[status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512 / 2**20


def gauges_of(server: Server) -> list[Gauge]:
    pid, data = server.pid, server.data_dir

    def is_history(path: Path) -> bool:
        """Retention keeps a sandbox's events, and its folder for output, for a day at least."""
        return path.is_relative_to(data / "log") or path.parent == data / "output"

    def descriptors() -> int:
        return sum(not target.endswith(".sst") for target in open_files(pid))

    return [
        # RocksDB's buffers and cache fill slowly, up to their bounds.
        Gauge("memory in MiB", lambda: memory_mib(pid, "RssAnon"), 16),
        Gauge("descriptors", descriptors, 0),
        Gauge("threads", lambda: len(list(Path(f"/proc/{pid}/task").iterdir())), 0),
        Gauge("processes", lambda: len(descendants(pid)), 0),
        Gauge("disk in MiB", lambda: disk_mib(data, lambda path: not is_history(path)), 2),
        Gauge("history in MiB", lambda: disk_mib(data, is_history), None),
    ]
