"""Cuts the lab's power under load, boots it again, and has it check what it had acknowledged.

This half runs on the host and keeps the ledger, where no cut can reach it.
"""

import argparse
import collections
import json
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TIME_SCALE = float(os.environ["AIRLOCK_TEST_TIME_SCALE"])
DISK = "power-cut-disk"
# What the cuts follow, by turns. A missing sync is likeliest to show straight after an
# acknowledgement, and a wrong order of writes in the middle of the work.
TRIGGERS = [
    *("rollback", "checkpoint_begun", "suspend", "rollback_begun", "checkpoint", "fork_begun"),
    *("fork", "snapshot_deleting", "snapshot_deleted"),
]
BOOT_SECONDS_MAX = 360 * TIME_SCALE


def after(seconds, action):
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()


def boot(run, ledger, flags, trigger=None, share=0):
    """Adds to `ledger`. Once that has grown by every kind of step, the cut follows a `trigger`.

    If that begins a step, the cut waits for `share` of the step's usual time.
    """
    (run / "ledger.json").write_text(json.dumps(ledger))
    client = [sys.executable, ROOT / "tests/lab/power_cut_client.py", *flags]
    command = [ROOT / "scripts/lab/boot", run, DISK, "env", f"PYTHONPATH={ROOT}/tests", *client]
    was_cut, seen = threading.Event(), set()

    def cut():
        was_cut.set()
        lab.kill()

    with subprocess.Popen(command, stdout=subprocess.PIPE) as lab:
        after(BOOT_SECONDS_MAX, lab.kill)
        try:
            for line in lab.stdout:
                if not line.startswith(b"{"):
                    print(line.decode(errors="replace"), end="", flush=True)
                elif line.endswith(b"\n"):
                    ledger.append(json.loads(line))
                    seen.add(ledger[-1]["kind"])
                    if ledger[-1]["kind"] == trigger and seen.issuperset(TRIGGERS):
                        after(share * ledger[-1].get("usual_seconds", 0), cut)
                        trigger = None
        finally:
            lab.kill()
    return was_cut.is_set()


def run_rounds(options):
    rng, ledger = random.Random(options.seed), []
    load = ["--load", *(["--without-syncs"] if options.without_syncs else [])]
    for number in range(1, options.rounds + 1):
        trigger, share = TRIGGERS[(options.seed + number - 2) % len(TRIGGERS)], rng.random()
        was_cut = boot(options.run, ledger, load, trigger, share)
        if not was_cut or (options.run / "status").read_text():
            return False
        counts = dict(collections.Counter(entry["kind"] for entry in ledger))
        print(f"Cut {number}, after {trigger}. Acknowledged: {counts}", flush=True)
    boot(options.run, ledger, [])
    return (options.run / "status").read_text() == "0\n"


def main():
    parser = argparse.ArgumentParser(prog="scripts/kvm-lab --power-cut")
    parser.add_argument("run", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=4, help="how many cuts")
    parser.add_argument("--seed", type=int, default=1, help="sets where the cuts land")
    parser.add_argument("--without-syncs", action="store_true", help="must make the check fail")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    title = f"power cut, {os.environ['AIRLOCK_TEST_VMM']}, seed {options.seed}"
    print(f"== {title}", flush=True)
    # A copy, so that no cut can harm the cached images.
    disk = options.run / DISK
    subprocess.run(["cp", "--reflink=auto", options.run.parent / "disk", disk], check=True)
    passed = run_rounds(options)
    if passed:
        disk.unlink()
    print(f"{title}: {'passed' if passed else f'FAILED. The disk is {disk}'}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
