"""Filesystems on loop devices that nothing else writes to, and what files take of a disk."""

import contextlib
import ctypes
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from programs import output_of

MIB = 2**20
SECTOR_BYTES = 512
CLONE_NEWNS = 0x20000
IMAGE_GIB = 32
MKFS_OPTIONS = {"ext4": ["-E", "lazy_itable_init=0"], "xfs": ["-m", "reflink=1"], "btrfs": []}


def allocated_mib(*paths: Path) -> float:
    """Of these files and all below them. A file with several names counts once."""
    return int(output_of("du", "-sc", "-B1", *paths).split()[-2]) / MIB


@dataclass(frozen=True)
class LoopDisk:
    folder: Path

    def _sync(self) -> None:
        output_of("sync", "--file-system", self.folder)

    def used_mib(self) -> float:
        self._sync()
        return shutil.disk_usage(self.folder).used / MIB

    def written_mib(self) -> float:
        """All that its device has taken so far."""
        self._sync()
        device = self.folder.stat().st_dev
        counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
        return int(counters.split()[6]) * SECTOR_BYTES / MIB


@contextlib.contextmanager
def loop_disk(folder: Path, filesystem: str) -> Iterator[LoopDisk]:
    """Moves this process into a mount namespace of its own, so no mount can outlive it."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        raise RuntimeError(f"only root can mount {filesystem}")
    output_of("mount", "--make-rprivate", "/")
    image = folder.with_suffix(".img")
    with image.open("wb") as file:
        file.truncate(IMAGE_GIB * 2**30)
    output_of(f"/sbin/mkfs.{filesystem}", "-q", *MKFS_OPTIONS[filesystem], image)
    folder.mkdir()
    output_of("mount", "-o", "loop", image, folder)
    try:
        yield LoopDisk(folder)
    finally:
        output_of("umount", "--lazy", folder)
        image.unlink()
