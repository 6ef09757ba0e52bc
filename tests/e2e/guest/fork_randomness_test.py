"""Copies of a guest must not draw the same randomness from its kernel."""

import pytest

from harness.api import failure_of
from harness.waiting import wait_until

# The time is read first, so a line that was begun after a fork has a time of its own in each copy.
DRAW = """
import os, time
with open("/dev/shm/drawn", "w", buffering=1) as drawn:
    while True:
        print(time.monotonic_ns(), os.getrandom(16).hex(), file=drawn)
        time.sleep(0.005)
"""


def lines_after_more_draws(sandbox):
    def read():
        # The last line may be half written.
        return sandbox.output_of("touch /dev/shm/drawn; cat /dev/shm/drawn").splitlines()[:-1]

    enough = len(read()) + 30
    return set(wait_until(lambda: len(lines := read()) > enough and lines, "it has drawn more"))


@pytest.mark.lab
def test_forks_share_no_value_that_was_drawn_after_the_fork(new_sandbox):
    parent = new_sandbox()
    parent.command(["python3", "-c", DRAW]).attach()
    inherited = lines_after_more_draws(parent)
    drawn = [lines_after_more_draws(each) for each in [*parent.fork(count=3), parent]]

    assert all(lines > inherited for lines in drawn)
    values = [line.split()[1] for line in set.union(*drawn)]
    assert len(values) == len(set(values))


@pytest.mark.parametrize("rest", [None, "pause", "suspend"])
def test_a_guest_that_cannot_freeze_is_not_copied(new_sandbox, rest):
    sandbox = new_sandbox()
    script = (
        "cd /lib/modules/*/bin; ./busybox mount -t tmpfs hider /sys/fs/cgroup; echo hidden;"
        "read line; ./busybox umount /sys/fs/cgroup; echo shown"
    )
    hider = sandbox.command(["sh", "-ec", script], user="root", stdin=True)
    hider.input(0, b"go").expect(200)
    stream = hider.attach().read_until_stdout(b"hidden\n")
    if rest:
        sandbox.do(rest)
    for verb in ("fork", "checkpoint"):
        operation = sandbox.attempt(verb)
        assert failure_of(operation)[0] == "operation_failed"
        assert "did not freeze" in str(operation["terminal_error"])

    if rest:
        sandbox.do("resume" if rest == "pause" else "wake")
    hider.input(2, b"\n").expect(200)
    stream.read_until_stdout(b"shown\n")
    if rest:
        sandbox.do(rest)
    assert len(sandbox.fork()) == 1
