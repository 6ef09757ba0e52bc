"""Searches for a secret, in the spellings that it may have been given on the way."""

import base64
import re
from urllib.parse import quote


def content_of(file):
    """Empty unless it is a regular file. A server may have renamed it since it was listed."""
    try:
        return file.read_bytes() if file.is_file() else b""
    except FileNotFoundError:
        return b""


def spellings_of(secret):
    """Without its prefix: as it is, as the bytes that its hex stands for, in hex and in base64."""
    core = re.sub(r"^(alk|e2b|dpt|v1)_", "", secret)
    originals = [core.encode(), quote(core, safe="").encode()]
    if re.fullmatch(r"([0-9a-f]{2})+", core):
        originals.append(bytes.fromhex(core))
    for original in originals:
        yield from (original, original.hex().encode(), original.hex().upper().encode())
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            # At each of the three alignments, less the ends, which depend on the text around it.
            yield from (encode(original[start:])[:-4] for start in range(3))


def places_holding(secret, places):
    spellings = set(spellings_of(secret))
    return {place for place, data in places.items() if any(one in data for one in spellings)}
