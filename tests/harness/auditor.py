"""Verifies an audit export by the steps in docs/reference/audit.md, with none of Airlock's code."""

import hashlib
import json
import re
import subprocess
import tempfile
from pathlib import Path

EVENT = re.compile(rb',"hash":"([0-9a-f]{64})",(.*)', re.DOTALL)
MANIFEST = re.compile(rb'(.*),"signature":"([0-9a-f]{128})"\}', re.DOTALL)


def require(holds, step):
    if not holds:
        raise ValueError(f"the export fails step {step}")


def signature_fits(pem, message, signature):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"key": pem, "signed": message, "signature": signature}.items():
            Path(folder, name).write_bytes(content)
        command = "openssl pkeyutl -verify -pubin -inkey key -rawin -in signed -sigfile signature"
        done = subprocess.run(command.split(), cwd=folder, capture_output=True, check=False)
    return done.returncode == 0


def verify(export, pem):
    """Returns the parsed lines, or raises ValueError."""
    *raw, rest = export.split(b"\n")
    lines = [json.loads(line) for line in raw]
    kinds = [line["kind"] for line in lines]
    require(not rest and kinds[:1] == ["header"] and lines[0]["version"] == 1, 1)
    require(kinds[-1] == "manifest" and kinds.count("manifest") == 1, 1)

    before = [bytes(32).hex(), *(hashlib.sha256(line).hexdigest() for line in raw[:-1])]
    require([line["previous_line"] for line in lines] == before, 2)

    due, found, last_hash = [], [], b""
    for text, line in zip(raw, lines, strict=True):
        if line["kind"] == "chain":
            last_hash = bytes.fromhex(line["previous_hash"])
            links = range(line["first_link"], line["last_link"] + 1)
            due += [(line["sandbox"], link) for link in links]
        elif line["kind"] == "event":
            digits, stored = EVENT.search(text).groups()
            last_hash = hashlib.sha256(last_hash + b"{" + stored).digest()
            require(last_hash.hex() == digits.decode(), 3)
            if "typed_text" in line:
                digest = hashlib.sha256(line["typed_text"].encode()).hexdigest()
                require(digest == line["text_sha256"], 3)
            found.append((line["sandbox"], line["link"]))
    require(found == due, 4)

    counts = [lines[-1][name] for name in ("lines", "chains", "events")]
    require(counts == [len(lines) - 1, kinds.count("chain"), kinds.count("event")], 5)
    signed, signature = MANIFEST.fullmatch(raw[-1]).groups()
    require(signature_fits(pem, signed, bytes.fromhex(signature.decode())), 6)
    return lines
