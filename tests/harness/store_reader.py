"""Reads a stored disk or memory by docs/internals/storage.md, with none of the server's code."""

import contextlib
import json
import os
import struct

from harness.pages import PAGE, ZERO_PAGE, page_digest

LEAF_PAGES = PAGE // 8


def read_stored(folder, table):
    """Yields the number and bytes of each page of an image's "disk" or "memory", but for zeroes."""
    record = json.loads((folder / "image.json").read_text())
    assert record["version"] == 3
    packs = {}
    with contextlib.ExitStack() as stack:

        def read(page_id):
            pack, slot = divmod(page_id, 2**16)
            if pack not in packs:
                packs[pack] = stack.enter_context((folder / f"{pack:012x}.pack").open("rb"))
            return os.pread(packs[pack].fileno(), PAGE, slot * PAGE)

        for number, leaf_id in record[table]["leaves"]:
            for place, page_id in enumerate(struct.unpack(f"<{LEAF_PAGES}Q", read(leaf_id))):
                if page_id and (page := read(page_id)) != ZERO_PAGE:
                    yield number * LEAF_PAGES + place, page


def stored_pages(folder, table):
    """A copy, as in harness.pages."""
    return {number: page_digest(page) for number, page in read_stored(folder, table)}
