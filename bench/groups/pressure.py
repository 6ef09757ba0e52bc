"""A server with too much to do, and one with nothing."""

import functools
import json
import resource
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from client import Client, wait_until
from groups.commands import MIB, warm_sandbox
from groups.control import CLIENTS, faults_of
from processes import cpu_seconds, memory_mib
from programs import BUILD, output_of, run_load
from rig import Rig
from rows import Row, Target

OVERLOAD = 10
CROWD = 500
# The load client's clock and the server's do not start and end quite together.
OVERLOAD_TOLERANCE = 0.95
FLOOD_CLIENTS_MAX = 8000
# The bound that docs/reference/limits.md states.
BASE_MEMORY_MIB = 150
CONNECTION_MEMORY_KIB = 32
SANDBOX_MEMORY_KIB = 48
IDLE_CPU_PERCENT_MAX = 0.1
SECONDS_BETWEEN_COMMANDS = 0.02
NONE = Target(0, of_ratio=False)


def peak_rate(rig: Rig, client: Client) -> float:
    load = run_load(client, "--clients", CLIENTS, "--seconds", rig.sizes.load_seconds)
    if faults_of(load):
        raise RuntimeError(f"even with no overload, {faults_of(load)[0]}")
    return float(load["lives_per_second"])


def flood(rig: Rig, client: Client, peak: float) -> Any:
    clients = min(FLOOD_CLIENTS_MAX, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2)
    rate = ("--rate", OVERLOAD * peak, "--seconds", 2 * rig.sizes.load_seconds)
    return run_load(client, *rate, "--clients", clients)


def add_offer(row: Row, load: Any, peak: float) -> None:
    offered = load["offered_per_second"]
    row.notes.append(f"{offered:,.0f} lives/s were offered, {offered / peak:.1f} times the peak")
    if offered < OVERLOAD_TOLERANCE * OVERLOAD * peak:
        row.faults.append("too little was offered, since all clients were waiting for answers")


def sandboxes_in_log(data_dir: Path) -> set[str]:
    flags = ("--data-dir", data_dir, "--type", "sandbox.created", "--json")
    lines = output_of(BUILD / "airlock", "log", *flags).splitlines()
    return {json.loads(line)["sandbox"] for line in lines}


def overload(rig: Rig) -> Iterator[Row]:
    with rig.fake_server() as server:
        ids = server.data_dir.with_name("ids")
        peak = peak_rate(rig, server.client)
        crowd = ("--clients", OVERLOAD * CLIENTS, "--seconds", 4 * rig.sizes.load_seconds)
        patient = run_load(server.client, *crowd)
        load = flood(rig, server.client, peak)
        most_mib = memory_mib(server.pid, "VmHWM")
        with ThreadPoolExecutor(1) as background:
            flags = ("--clients", OVERLOAD * CLIENTS, "--seconds", 4, "--accepted", ids)
            cut_short = background.submit(run_load, server.client, *flags)
            time.sleep(3)
            server.kill()
            cut_short.result()

    share = Target(0.8, at_least=True)
    name = f"Whole lives from {OVERLOAD * CLIENTS:,} clients that obey Retry-After"
    row = Row(name, "lives/s", [patient["lives_per_second"]], [peak], "the peak", share)
    row.notes, row.faults = [f"{patient['refused']:,} refusals"], faults_of(patient)
    yield row

    name = f"Whole lives with creates arriving at {OVERLOAD} times the peak"
    row = Row(name, "lives/s", [load["lives_per_second"]], [peak], "the peak", share)
    add_offer(row, load, peak)
    row.notes.append(f"the load client took {load['client_cpu_seconds']:.1f} s of CPU")
    yield row

    statuses = sum(map(Counter, load["statuses"].values()), Counter[str]())
    wrong = load["refusals_without_retry_after"] + load["failed"] + load["unfinished"]
    row = Row("Failures but for 429 or 503 with Retry-After", "", [wrong], target=NONE)
    row.notes = [", ".join(f"{count:,} x {status}" for status, count in sorted(statuses.items()))]
    row.faults = faults_of(load)
    if not statuses["429"] + statuses["503"]:
        row.faults.append("nothing was shed")
    yield row

    # A client opens a second connection only after a refusal for too many, so these were all open.
    connections = max(patient["connections"], min(load["connections"], FLOOD_CLIENTS_MAX))
    # Those whose lives had not ended with the flood.
    sandboxes = load["whole"] - round(load["lives_per_second"] * load["seconds"])
    more_kib = connections * CONNECTION_MEMORY_KIB + sandboxes * SANDBOX_MEMORY_KIB
    bound = Target(BASE_MEMORY_MIB + more_kib // 1024, of_ratio=False)
    name = f"The server's peak memory, with {connections:,} connections and {sandboxes:,} sandboxes"
    yield Row(name, "MiB", [most_mib], target=bound)

    accepted = set(ids.read_text().split())
    row = Row("Accepted creates that the log lacks after SIGKILL in mid-flood", target=NONE)
    row.samples = [len(accepted - sandboxes_in_log(server.data_dir))]
    (row.notes if accepted else row.faults).append(f"{len(accepted):,} were accepted")
    yield row
    if row.samples[0]:
        raise RuntimeError("the server has lost creates that it had accepted")


def spaced_round_trips(client: Client, sandbox: str, seconds: float) -> list[float]:
    samples, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        samples.append(client.round_trip(sandbox))
        time.sleep(SECONDS_BETWEEN_COMMANDS)
    return samples


def beside_flood(rig: Rig) -> Iterator[Row]:
    seconds = rig.sizes.load_seconds
    row = Row("A command beside another tenant's flood", "ms", against="with no flood")
    row.target = Target(5)
    with (
        rig.fake_server() as server,
        server.client.for_tenant("loud") as loud,
        server.client.for_tenant("calm") as calm,
        ThreadPoolExecutor(1) as background,
    ):
        sandbox = calm.create_used()
        row.floor = spaced_round_trips(calm, sandbox, seconds / 2)
        peak = peak_rate(rig, loud)
        load = background.submit(flood, rig, loud, peak)
        time.sleep(seconds / 2)
        row.samples = spaced_round_trips(calm, sandbox, seconds * 1.4)
        add_offer(row, load.result(), peak)
    if calm.refusals:
        row.faults.append(f"the calm tenant was refused {calm.refusals} times")
    yield row


def beside_crowded_sandbox(rig: Rig) -> Iterator[Row]:
    seconds = rig.sizes.load_seconds
    with (
        rig.fake_server() as server,
        server.client.for_tenant("loud") as loud,
        server.client.for_tenant("calm") as calm,
        ThreadPoolExecutor(1) as background,
    ):
        crowd = ("--sandbox", loud.create_used(), "--clients", CROWD, "--seconds", seconds + 2)
        for whose, client in (("another tenant's", calm), ("the same tenant's", loud)):
            sandbox = client.create_used()
            quiet = spaced_round_trips(client, sandbox, seconds / 2)
            load = background.submit(run_load, loud, *crowd)
            time.sleep(1)
            beside = spaced_round_trips(client, sandbox, seconds)
            name = f"A command beside {CROWD} in flight to {whose} sandbox"
            row = Row(name, "ms", beside, quiet, "with none", Target(3))
            row.notes = [f"that one ran {load.result()['lives_per_second']:,.0f} a second"]
            row.faults = faults_of(load.result())
            yield row


def beside_endless_output(rig: Rig) -> Iterator[Row]:
    seconds = rig.sizes.load_seconds / 2
    beside, alone, rates = [], [], []
    with (
        rig.server() as server,
        server.client.for_tenant("loud") as loud,
        server.client.for_tenant("calm") as calm,
    ):
        talker, sandbox = loud.create_used(), warm_sandbox(calm)
        running = f"/v1/sandboxes/{talker}/processes"

        def stored_mib(process: str) -> float:
            """A segment is named after the offset of its first byte."""
            segments = sorted((server.data_dir / "output" / talker / process).glob("*"))
            return (int(segments[-1].stem) + segments[-1].stat().st_size) / MIB if segments else 0

        for _ in range(rig.sizes.long_rounds):
            alone += spaced_round_trips(calm, sandbox, seconds)
            process = loud.start(talker, "yes")
            wait_until(functools.partial(stored_mib, process), "the output flows")
            before = stored_mib(process)
            beside += spaced_round_trips(calm, sandbox, seconds)
            rates.append((stored_mib(process) - before) / seconds)
            loud.tell(talker, process, "kill")
            wait_until(lambda: not loud.call("GET", running)["data"], "the output has ended")
    row = Row("A command beside another guest's endless output", "ms", beside, alone, "with none")
    row.notes.append(f"on real VMs; the output was stored at {statistics.median(rates):.0f} MiB/s")
    if not min(rates):
        row.faults.append("the output stalled")
    yield row


def quiet_server(rig: Rig) -> Iterator[Row]:
    seconds, count = rig.sizes.quiet_seconds, rig.sizes.idle_sandboxes
    with rig.fake_server() as empty, rig.fake_server() as occupied:
        empty.client.delete(empty.client.create_used())
        for _ in range(count):
            occupied.client.create_used()
        time.sleep(1)
        before = {server: cpu_seconds(server.pid) for server in (empty, occupied)}
        time.sleep(seconds)
        used = [100 * (cpu_seconds(server.pid) - then) / seconds for server, then in before.items()]
    bound = Target(IDLE_CPU_PERCENT_MAX, of_ratio=False)
    yield Row(f"An idle server's CPU over {seconds:g} s", "% of a core", used[:1], target=bound)
    yield Row(f"The same with {count} idle sandboxes", "% of a core", used[1:])
