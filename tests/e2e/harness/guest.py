"""Commands for the guest whose timing or output a test controls."""

import hashlib

from harness.api import unique

MIB = 2**20


class Gate:
    """Holds a shell script at `gate.wait` until the test opens it."""

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._file = f"/tmp/gate-{unique()}"
        self.wait = f"until [ -e {self._file} ]; do sleep 0.1; done"

    def open(self):
        self._sandbox.output_of(["touch", self._file])


class Flood:
    """Binary output in which no two blocks are alike, and which is cheap to emulate."""

    def __init__(self, mib):
        program = f"""
import hashlib, sys
block = hashlib.shake_128().digest({MIB} - 4)
for number in range({mib}):
    sys.stdout.buffer.write(number.to_bytes(4, "big") + block)
"""
        self.argv = ["python3", "-c", program]
        block = hashlib.shake_128().digest(MIB - 4)
        self.output = b"".join(number.to_bytes(4, "big") + block for number in range(mib))


def summary(data):
    """Stands in for long output in a comparison, where a failure would otherwise print it all."""
    return len(data), hashlib.sha256(data).hexdigest()
