"""Full copies of a guest's disk and memory, taken from outside.

A copy maps the number of each page that is not all zeroes to its digest.
"""

import errno
import hashlib
import os
import re
from pathlib import Path

from harness.guest import MIB

PAGE = 4096
ZEROES = bytes(MIB)
ZERO_PAGE = bytes(PAGE)
# Firecracker maps the memory from here on as a second region, beyond the hole for devices.
SECOND_REGION = 3 * 2**30
MAPPING = re.compile(r"^(\w+)-\w+ rw-p (\w+) .*/memory(?: \(deleted\))?$", re.MULTILINE)


def page_digest(page):
    return hashlib.sha1(page).digest()


def pages_in(data, offset=0):
    if data == ZEROES:
        return {}
    pages = ((at, data[at : at + PAGE]) for at in range(0, len(data), PAGE))
    return {(offset + at) // PAGE: page_digest(page) for at, page in pages if page != ZERO_PAGE}


def pages_of_file(path):
    pages, offset = {}, 0
    with path.open("rb", buffering=0) as file:
        while True:
            try:
                offset = file.seek(offset, os.SEEK_DATA) // PAGE * PAGE
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return pages
            pages |= pages_in(os.pread(file.fileno(), MIB, offset), offset)
            offset += MIB


def pages_of_ram(vm_pids, memory_mib):
    """Of a paused guest that was restored. A balloon splits the mapping, but does not move it."""
    mappings = {pid: MAPPING.findall(Path(f"/proc/{pid}/maps").read_text()) for pid in vm_pids}
    (pid,) = (pid for pid in vm_pids if mappings[pid])
    pieces = [(int(start, 16), int(offset, 16)) for start, offset in mappings[pid]]
    bases = {offset >= SECOND_REGION: start - offset for start, offset in pieces}
    pages = {}
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for offset in range(0, memory_mib * MIB, MIB):
            base = bases.get(offset >= SECOND_REGION, bases[False])
            data = os.pread(memory.fileno(), MIB, base + offset)
            assert len(data) == MIB
            pages |= pages_in(data, offset)
    return pages


def assert_same_pages(found, expected, what):
    assert expected, f"the copy of {what} is empty"
    wrong = sorted({number for number, _ in found.items() ^ expected.items()})
    lost, extra = len(expected.keys() - found.keys()), len(found.keys() - expected.keys())
    assert not wrong, f"{what}: {len(wrong)} pages differ, {lost} lost, {extra} extra: {wrong[:20]}"


def allocated_bytes(paths):
    """A file with several names counts once, and one that is removed meanwhile not at all."""
    blocks = {}
    for path in paths:
        try:
            status = path.lstat()
        except FileNotFoundError:
            continue
        blocks[status.st_ino] = status.st_blocks
    return 512 * sum(blocks.values())
