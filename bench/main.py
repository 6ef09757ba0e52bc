"""Measures Airlock beside its floor, taking turns so that both meet the same noise."""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

from subject import BUILD, Floor, Server, milliseconds_since


def report(name: str, ours: list[float], floor: list[float], target: float) -> None:
    ours_median, floor_median = statistics.median(ours), statistics.median(floor)
    ratio = ours_median / floor_median
    verdict = "met" if ratio <= target else "MISSED"
    print(
        f"{name}: {ours_median:.0f} ms against {floor_median:.0f} ms = {ratio:.2f}"
        f" (target {target}: {verdict}; medians of {len(ours)})",
        flush=True,
    )


def create_to_first_exit(server: Server) -> float:
    start = time.perf_counter()
    sandbox = server.create()
    server.run_true(sandbox)
    elapsed = milliseconds_since(start)
    server.delete(sandbox)
    return elapsed


def measure_sandboxes(scratch: Path, accel: str, rounds: int) -> None:
    start = time.perf_counter()
    with contextlib.closing(Server(scratch / "data", accel)) as server:
        first = server.create()
        server.run_true(first)
        print(f"New data directory to first exit: {milliseconds_since(start):.0f} ms", flush=True)
        server.delete(first)

        with contextlib.closing(Floor(server, accel)) as floor:
            ours, bare = [], []
            for _ in range(rounds):
                bare.append(floor.milliseconds("restore"))
                ours.append(create_to_first_exit(server))
            report("Create to first exit, against a bare restore", ours, bare, 1.25)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--accel", choices=["tcg", "kvm"], default="tcg")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()

    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.partition(": ")[2] for line in cpuinfo if line.startswith("model name"))
    print(f"{os.cpu_count()} CPUs ({model}), QEMU with {options.accel}", flush=True)
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD, prefix="bench-") as scratch:
        measure_sandboxes(Path(scratch), options.accel, options.rounds)


if __name__ == "__main__":
    main()
