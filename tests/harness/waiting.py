"""Waiting on conditions, and racing requests."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.settings import scaled

# Only a failing test waits this long, so it can allow for an emulated VM on a busy host.
DEADLINE_SECONDS = scaled(90)


def wait_until(condition, what):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.05)
    return value


def at_once(action, items):
    """Calls `action` on every item at the same moment, and returns the results in order."""
    if not items:
        return []
    barrier = threading.Barrier(len(items))

    def call(item):
        barrier.wait()
        return action(item)

    pool = ThreadPoolExecutor(len(items))
    try:
        return list(pool.map(call, items))
    finally:
        # A call that hangs ends only with its server, so waiting here would block the teardown.
        pool.shutdown(wait=False)
