"""Commands for the guest whose timing or output a test controls."""

import hashlib
from collections import namedtuple

from harness.api import unique

MIB = 2**20

Identity = namedtuple("Identity", ["host_name", "machine_id", "boot_id"])


class Gate:
    """Holds a shell script at `gate.wait` until the test opens it."""

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._file = f"/tmp/gate-{unique()}"
        self.is_open = f"[ -e {self._file} ]"
        self.wait = f"until {self.is_open}; do sleep 0.1; done"

    def open(self, copy=None):
        """Opens it in its own sandbox, or in a `copy` of that."""
        (copy or self._sandbox).output_of(["touch", self._file])


class Counter:
    """A running command that prints 1, 2, 3 and so on, so that a gap or a repeat shows."""

    def __init__(self, sandbox):
        self.gate = Gate(sandbox)
        script = f"until {self.gate.is_open}; do echo $((n += 1)); sleep 0.05; done; echo end"
        self.command = sandbox.command(script)
        self.stream = self.command.attach().read_until_stdout(b"1\n2\n")

    def assert_undisturbed(self):
        self.gate.open()
        assert self.stream.finish().ending == ("exited", 0)
        assert first_of_count(self.stream.stdout) == 1


def first_of_count(output):
    """Checks that a Counter's output is unbroken up to its end, and returns its first number."""
    *lines, end = output.split()
    numbers = [int(line) for line in lines]
    assert (numbers, end) == (list(range(numbers[0], numbers[-1] + 1)), b"end")
    return numbers[0]


def identity_of(sandbox):
    script = "cat /proc/sys/kernel/hostname /etc/machine-id /proc/sys/kernel/random/boot_id"
    return Identity(*sandbox.output_of(script).split())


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
