"""A filesystem of a test's own for the data directory, mounted where only its servers see it."""

import ctypes
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.guest import MIB

DATA_DIR = "disk/data"
SECTOR_BYTES = 512
MKFS_OPTIONS = {
    "ext4": ["-b", "4096", "-m", "0", "-E", "lazy_itable_init=0"],
    "xfs": ["-m", "reflink=1"],
    "btrfs": [],
}


class HostDisk:
    """Makes the workspace run Airlock in a mount namespace in which `disk/` is this filesystem."""

    def __init__(self, workspace, filesystem, mib):
        if not (shutil.which("unshare") and shutil.which("nsenter")):
            pytest.skip("unshare or nsenter is missing")
        (workspace.root / "disk").mkdir()
        if filesystem == "tmpfs":
            unshare, enter = "-Urm", ["-U", "-m", "--preserve-credentials"]
            mount = f"mount -t tmpfs -o size={mib}m tmpfs disk"
        else:
            _make_image(workspace.root / "disk.img", filesystem, mib)
            unshare, enter, mount = "-m", ["-m"], "mount -o loop,noatime disk.img disk"
        script = f"{mount} && echo mounted && exec sleep infinity"
        holder = workspace.spawn(unshare, "sh", "-c", script, program="unshare")
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip(f"cannot mount {filesystem} here: {holder.stderr.read().decode()}")

        words = ["nsenter", "-t", holder.pid, *enter, "env", "-C", workspace.root, workspace.binary]
        workspace.binary = workspace.root / "airlock-in-namespace"
        workspace.binary.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        workspace.binary.chmod(0o755)
        self._workspace = workspace
        self._root = Path(f"/proc/{holder.pid}/root")
        self.folder = self.reach(workspace.root / "disk")
        self._filler = self.folder / "filler"

    def reach(self, path):
        """The path by which the test opens what its servers call `path`."""
        return self._root / path.relative_to("/")

    def serve(self, **flags):
        return self._workspace.serve(data_dir=DATA_DIR, **{"min_free_disk_mib": 1, **flags})

    def sync(self):
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            assert ctypes.CDLL(None).syncfs(descriptor) == 0
        finally:
            os.close(descriptor)

    def free_mib(self):
        return shutil.disk_usage(self.folder).free / MIB

    def used_bytes(self):
        self.sync()
        return shutil.disk_usage(self.folder).used

    def written_bytes(self):
        """All that its device has taken so far."""
        self.sync()
        device = self.folder.stat().st_dev
        counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
        return int(counters.split()[6]) * SECTOR_BYTES

    def fill(self, leaving_mib):
        with self._filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, int((self.free_mib() - leaving_mib) * MIB))

    def free(self):
        self._filler.unlink()


def _make_image(image, filesystem, mib):
    if os.geteuid() != 0:
        pytest.skip(f"only root can mount {filesystem}")
    with image.open("wb") as file:
        file.truncate(mib * MIB)
    command = [f"/sbin/mkfs.{filesystem}", "-q", *MKFS_OPTIONS[filesystem], image]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
