"""The host's layers as one network block device, so that only what is read is transferred."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from . import host
from .programs import MEMORY, run

DEVICE = "/dev/nbd0"
# As in service/templates/layer_drive.cpp.
SLOT_BYTES = 1 << 36
SLOTS = 1 << 13
BLOCK_BYTES = 4096

# From <linux/nbd.h>.
SET_SOCKET, SET_BLOCK_SIZE, DO_IT, SET_FLAGS = 0xAB00, 0xAB01, 0xAB03, 0xAB0A
SET_SIZE_IN_BLOCKS = 0xAB07
READ_ONLY = 0b11


def load_module() -> None:
    run(Path("/proc/sys/kernel/modprobe").read_text().strip(), "nbd", "nbds_max=1", "max_part=0")


def serve() -> None:
    """Hands the standard input, which is a socket to the host, to the kernel."""
    load_module()
    device = os.open(DEVICE, os.O_RDWR)
    fcntl.ioctl(device, SET_BLOCK_SIZE, BLOCK_BYTES)
    # fcntl.ioctl() passes no more than 32 bits.
    import ctypes

    blocks = ctypes.c_ulong(SLOTS * SLOT_BYTES // BLOCK_BYTES)
    ctypes.CDLL(None).ioctl(device, SET_SIZE_IN_BLOCKS, blocks)
    fcntl.ioctl(device, SET_FLAGS, READ_ONLY)
    fcntl.ioctl(device, SET_SOCKET, 0)
    with contextlib.suppress(OSError):
        fcntl.ioctl(device, DO_IT)


def _await_device() -> None:
    size = Path("/sys/block/nbd0/size")
    host.tell("drive")
    while not Path("/sys/block/nbd0/pid").exists() or int(size.read_text()) == 0:
        time.sleep(0.05)


def mount(layer: host.File, target: Path | None = None) -> Path:
    """Returns the folder with the layer's files, and also shows them at `target`."""
    folder = MEMORY / "layers" / layer["digest"]
    if not folder.is_mount():
        _await_device()
        folder.mkdir(parents=True, exist_ok=True)
        size = -(-layer["bytes"] // BLOCK_BYTES) * BLOCK_BYTES
        options = f"ro,loop,offset={layer['slot'] * SLOT_BYTES},sizelimit={size}"
        run("mount", "-t", "erofs,squashfs", "-o", options, DEVICE, folder)
    if target and not target.is_mount():
        run("mount", "--bind", folder, target)
    return folder
