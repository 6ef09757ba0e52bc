"""Measures Airlock beside its floor, taking turns so that both meet the same noise."""

import argparse
import contextlib
import functools
import importlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from subject import BUILD, Floor, Server, milliseconds_since

FORKS = 10
TRANSFER_MIB = 1024
TRANSFER_MEMORY_MIB = 256
RATE = "MiB/s"
HISTORY_SIZES = (1_000_000, 100_000)


def report(
    name: str, ours: list[float], floor: list[float], target: float, unit: str = "ms"
) -> None:
    ours_median, floor_median = statistics.median(ours), statistics.median(floor)
    ratio = ours_median / floor_median
    verdict = "met" if (ratio >= target if unit.endswith("/s") else ratio <= target) else "MISSED"
    print(
        f"{name}: {ours_median:.0f} {unit} against {floor_median:.0f} {unit} = {ratio:.2f}"
        f" (target {target}: {verdict}; medians of {len(ours)})",
        flush=True,
    )


def create_to_first_exit(server: Server) -> float:
    start = time.perf_counter()
    server.run_true(server.create())
    return milliseconds_since(start)


def wake_to_first_exit(server: Server, sandbox: str) -> float:
    server.call("POST", f"/v1/sandboxes/{sandbox}:suspend")
    start = time.perf_counter()
    server.call("POST", f"/v1/sandboxes/{sandbox}:wake")
    server.run_true(sandbox)
    return milliseconds_since(start)


def forks_to_first_exits(server: Server, sandbox: str) -> float:
    start = time.perf_counter()
    answer = server.call("POST", f"/v1/sandboxes/{sandbox}:fork", {"count": FORKS})
    children = [child["sandbox_id"] for child in answer["operation"]["result"]["results"]]
    with ThreadPoolExecutor(FORKS) as clients:
        list(clients.map(server.run_true, children))
    return milliseconds_since(start)


def used_sandbox(server: Server) -> str:
    sandbox = server.create()
    server.run_true(sandbox)
    return sandbox


def measure_sandboxes(scratch: Path, accel: str, rounds: int) -> None:
    start = time.perf_counter()
    with contextlib.closing(Server(scratch / "data", accel)) as server:
        used_sandbox(server)
        print(f"New data directory to first exit: {milliseconds_since(start):.0f} ms", flush=True)
        server.delete_all()

        with contextlib.closing(Floor(server, accel)) as floor:
            ours, bare = [], []
            for _ in range(rounds):
                bare.append(floor.milliseconds("restore"))
                ours.append(create_to_first_exit(server))
                server.delete_all()
            report("Create to first exit, against a bare restore", ours, bare, 1.25)

            ours, bare = [], []
            for _ in range(rounds):
                bare.append(floor.milliseconds("wake"))
                ours.append(wake_to_first_exit(server, used_sandbox(server)))
                server.delete_all()
            report("Wake to first exit, against the bare VMM", ours, bare, 1.25)

            ours, shared, copied = [], [], []
            for _ in range(max(rounds // 3, 1)):
                shared.append(floor.milliseconds("fork-shared"))
                copied.append(floor.milliseconds("fork-copied"))
                ours.append(forks_to_first_exits(server, used_sandbox(server)))
                server.delete_all()
            # Bare clones can map one memory file or each load their own copy. The faster counts.
            bare = min(shared, copied, key=statistics.median)
            report("Ten forks to their first exits, against the bare VMM", ours, bare, 1.25)


def measure_files(scratch: Path, accel: str, rounds: int) -> None:
    block = os.urandom(2**20)
    size = {"memory_mib": TRANSFER_MEMORY_MIB}
    ours: dict[str, list[float]] = {"in": [], "out": []}
    bare: dict[str, list[float]] = {"in": [], "out": []}
    with contextlib.closing(Server(scratch / "files", accel)) as server:
        server.run_true(server.create(resources=size))
        server.delete_all()
        peak_before = server.resident_mib("VmHWM")
        with contextlib.closing(Floor(server, accel, TRANSFER_MEMORY_MIB)) as floor:
            for _ in range(max(rounds // 5, 1)):
                sandbox = server.create(resources=size)
                server.run_true(sandbox)
                for way, transfer in (("in", server.upload), ("out", server.download)):
                    bare[way].append(TRANSFER_MIB * 1000 / floor.milliseconds(f"link-{way}"))
                    start = time.perf_counter()
                    transfer(sandbox, block, TRANSFER_MIB)
                    ours[way].append(TRANSFER_MIB * 1000 / milliseconds_since(start))
                server.delete_all()
        for way, rates in ours.items():
            name = f"1 GiB {way}, with a 256 MiB sandbox, against the bare link"
            report(name, rates, bare[way], 0.6, RATE)
        peak = server.resident_mib("VmHWM")
        print(f"The server's peak memory: {peak_before:.0f} MiB before, {peak:.0f} MiB after")


def measure_sdk(scratch: Path, accel: str, rounds: int) -> None:
    with contextlib.closing(Server(scratch / "sdk", accel)) as server:
        native = server.create(template="base")
        os.environ.update(server.settings, NO_PROXY="*")
        commands = importlib.import_module("e2b").Sandbox.connect(native).commands
        ways: dict[str, Callable[[], object]] = {
            "sdk": lambda: commands.run("/bin/true"),
            "native": lambda: server.run_true(native, ("/bin/bash", "-l", "-c", "/bin/true")),
            "no shell": lambda: server.run_true(native),
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(10 * rounds):
            for name, run in ways.items():
                start = time.perf_counter()
                run()
                times[name].append(milliseconds_since(start))
    name = "A command through E2B's Python SDK, against the same argv through the native API"
    report(name, times["sdk"], times["native"], 1.2)
    print(f"The same with no login shell: {statistics.median(times['no shell']):.0f} ms")


def run_timed(program: str, *arguments: str | Path) -> tuple[float, str]:
    start = time.perf_counter()
    printed = subprocess.check_output([BUILD / program, *arguments], text=True)
    return milliseconds_since(start), printed


@functools.cache
def fill_history(scratch: Path, events: int) -> str:
    """Makes the data directory `scratch / events`, and returns the id of a sandbox in it."""
    return run_timed("airlock-history", scratch / str(events), str(events))[1].strip()


def measure_replay(scratch: Path, _accel: str, rounds: int) -> None:
    sandboxes = {scratch / str(events): fill_history(scratch, events) for events in HISTORY_SIZES}
    large, small = sandboxes
    ours, bare = [], []
    for _ in range(max(rounds // 3, 1)):
        scan_ms, events = run_timed("airlock-scan", large)
        bare.append(int(events) * 1000 / scan_ms)
        verify_ms, _ = run_timed("airlock", "log", "verify", "--data-dir", large)
        ours.append(int(events) * 1000 / verify_ms)
    report("Verifying 1,000,000 events, against a scan that parses", ours, bare, 0.5, "events/s")

    for command in ("replay", "audit export"):
        times: dict[Path, list[float]] = {folder: [] for folder in sandboxes}
        for _ in range(rounds):
            for folder, sandbox in sandboxes.items():
                arguments = (*command.split(), sandbox, "--data-dir", str(folder))
                times[folder].append(run_timed("airlock", *arguments)[0])
        name = f"One sandbox's {command} with 1,000,000 events, against 100,000"
        report(name, times[large], times[small], 1.5)


def measure_start_up(scratch: Path, accel: str, rounds: int) -> None:
    sizes = HISTORY_SIZES
    for events in sizes:
        fill_history(scratch, events)
    times: dict[int, list[float]] = {events: [] for events in sizes}
    memory: dict[int, list[float]] = {events: [] for events in sizes}
    for _ in range(rounds):
        for events in sizes:
            start = time.perf_counter()
            with contextlib.closing(Server(scratch / str(events), accel)) as server:
                server.call("GET", "/v1/sandboxes")
                times[events].append(milliseconds_since(start))
                memory[events].append(server.resident_mib())
    name = "with 1,000,000 events, against 100,000"
    report(f"Start-up to first answer {name}", times[sizes[0]], times[sizes[1]], 1.5)
    report(f"Memory {name}", memory[sizes[0]], memory[sizes[1]], 1.5, "MiB")


def main() -> None:
    groups = {
        "sandboxes": measure_sandboxes,
        "files": measure_files,
        "sdk": measure_sdk,
        "replay": measure_replay,
        "start-up": measure_start_up,
    }
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--accel", choices=["tcg", "kvm"], default="tcg")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", choices=list(groups))
    options = parser.parse_args()

    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.partition(": ")[2] for line in cpuinfo if line.startswith("model name"))
    print(f"{os.cpu_count()} CPUs ({model}), QEMU with {options.accel}", flush=True)
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD, prefix="bench-") as scratch:
        for name, measure in groups.items():
            if options.only in (None, name):
                measure(Path(scratch), options.accel, options.rounds)


if __name__ == "__main__":
    main()
