"""Makes layers as overlayfs wants them, in EROFS."""

import os
import stat
import time
from pathlib import Path
from typing import Any

from . import drive, host
from .host import File, Work
from .programs import WORK, BuildError, empty_folder, extract, find, is_folder, remove, run

OPAQUE = "trusted.overlay.opaque"
WHITEOUT_PREFIX = ".wh."
OPAQUE_MARKER = ".wh..wh..opq"


def store_folder(folder: Path) -> list[File]:
    """Hands the folder to the host as a layer, unless it is empty."""
    if not any(folder.iterdir()):
        return []
    # Without this mark, overlayfs lists the whiteouts of a folder that only one layer has.
    for parent in {device.parent for device in find(folder, "-type", "c")}:
        os.setxattr(parent, "trusted.overlay.origin", b"y")
    os.utime(folder, (0, 0))
    image = WORK / "layer.erofs"
    # LZ4 is the quickest to read, which counts most in an emulated guest.
    run("mkfs.erofs", "--quiet", "-zlz4", "-Uclear", "-T0", "--mkfs-time", image, folder)
    stored = host.store(image)
    image.unlink()
    return [stored]


def _convert_whiteouts(root: Path) -> bool:
    """Returns whether the layer hides all that is below it."""
    hides_all = False
    for marker in find(root, "-name", f"{WHITEOUT_PREFIX}*", "-prune"):
        parent = marker.parent
        times = parent.stat()
        remove(marker)
        name = marker.name.removeprefix(WHITEOUT_PREFIX)
        if name in ("", ".", ".."):
            raise BuildError(f"the whiteout '{marker.relative_to(root)}' names no file")
        if marker == root / OPAQUE_MARKER:
            hides_all = True
        elif marker.name == OPAQUE_MARKER:
            os.setxattr(parent, OPAQUE, b"y")
        elif is_folder(parent / name):
            os.setxattr(parent / name, OPAQUE, b"y")
        elif not os.path.lexists(parent / name):
            os.mknod(parent / name, stat.S_IFCHR, 0)
        os.utime(parent, ns=(times.st_atime_ns, times.st_mtime_ns))
    return hides_all


def _inherit_access(folder: Path, name: Path, below: list[File]) -> None:
    os.utime(folder, (0, 0))
    for layer in reversed(below):
        lower = drive.mount(layer) / name
        if os.path.lexists(lower):
            if is_folder(lower):
                status = lower.stat()
                os.chown(folder, status.st_uid, status.st_gid)
                folder.chmod(stat.S_IMODE(status.st_mode))
            return


def convert(archive: Path, below: list[File] | None = None) -> Work:
    """Stores a layer in OCI's format. The value says whether it hides all that is `below`."""
    began = int(time.time()) - 1
    root = extract(
        archive,
        WORK / "layer",
        *("--numeric-owner", "--same-owner", "--same-permissions"),
        *("--xattrs", "--xattrs-include=*", "--xattrs-exclude=trusted.overlay.*"),
    )
    if below is not None:
        # A folder that the archive does not list has the time at which tar has made it.
        window = ("-newermt", f"@{began}", "!", "-newermt", f"@{time.time()}")
        for folder in find(root, "-type", "d", *window):
            _inherit_access(folder, folder.relative_to(root), below)
    hides_all = _convert_whiteouts(root)
    os.chown(root, 0, 0)
    root.chmod(0o755)
    return Work(layers=store_folder(root), value=hides_all)


def pack(request: Any) -> Work:
    return convert(host.fetch(request["archive"], WORK / "archive"))


def _make_room(merged: Path, upper: Path) -> None:
    for entry in upper.iterdir():
        covered = merged / entry.name
        if not os.path.lexists(covered):
            continue
        if is_folder(entry) and is_folder(covered) and OPAQUE not in os.listxattr(entry):
            _make_room(covered, entry)
            continue
        remove(covered)
        if is_folder(entry):
            covered.mkdir()
            os.setxattr(covered, OPAQUE, b"y")


def merge(request: Any) -> Work:
    """Makes one layer with the effect of several, whiteouts included."""
    merged = empty_folder(WORK / "merged")
    for layer in request["layers"]:
        folder = drive.mount(layer)
        _make_room(merged, folder)
        run("cp", "--archive", "--no-target-directory", folder, merged)
    return Work(layers=store_folder(merged), value=None)
