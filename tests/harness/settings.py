"""What the tests run on, and how patient they are."""

import math
import os

VMM = os.environ.get("AIRLOCK_TEST_VMM") or "qemu"
# Never `auto` by default: on some hosts /dev/kvm opens and then hangs the process that uses it.
ACCEL = os.environ.get("AIRLOCK_TEST_ACCEL") or "tcg"
# The program of 0.1.0, for the tests of upgrades.
OLD_BINARY = os.environ.get("AIRLOCK_TEST_OLD_BINARY")
TIME_SCALE = float(os.environ.get("AIRLOCK_TEST_TIME_SCALE") or 1)

if VMM not in ("auto", "qemu", "firecracker"):
    raise ValueError(f"AIRLOCK_TEST_VMM must be auto, qemu or firecracker, not {VMM!r}")
if ACCEL not in ("auto", "kvm", "tcg"):
    raise ValueError(f"AIRLOCK_TEST_ACCEL must be auto, kvm or tcg, not {ACCEL!r}")
if not 0 < TIME_SCALE < math.inf:
    raise ValueError(f"AIRLOCK_TEST_TIME_SCALE must be a positive number, not {TIME_SCALE}")


def scaled(seconds):
    """Whole seconds, which is what the server's flags take."""
    return math.ceil(seconds * TIME_SCALE)
