"""The rates and latencies of the control plane, with no VM in the way."""

import contextlib
import functools
import json
import random
import re
import shutil
import sys
from collections.abc import Iterator
from typing import Any

from client import Client
from programs import BUILD, Server, output_of, run_load
from rig import Rig
from rows import Row, Target, p50, take_turns

CLIENTS = 256
WRK_CONNECTIONS = 32
FILL_SECONDS_MAX = 1800
# On the command line, every user of the host could read the token.
WRK_SCRIPT = 'wrk.headers["Authorization"] = os.getenv("AUTHORIZATION")\n'


def gets(rig: Rig) -> Iterator[Row]:
    if not shutil.which("wrk"):
        raise RuntimeError("wrk is not installed")
    script = rig.new_path().with_name("token.lua")
    script.write_text(WRK_SCRIPT)
    row = Row("GET a sandbox, with its token checked", "requests/s", against="/healthz")
    row.target = Target(0.6, at_least=True)
    latencies = {}

    def rate(url: str, **variables: str) -> float:
        flags = ("-t1", f"-c{WRK_CONNECTIONS}", f"-d{rig.sizes.load_seconds / 2:.0f}s", "--latency")
        printed = output_of("wrk", *flags, "-s", script, url, **variables)
        row.faults += re.findall(r"(?:Non-2xx|Socket errors).*", printed)
        latencies[url] = dict(re.findall(r"^ +(\d+)% +(\S+)", printed, re.MULTILINE))
        return float(printed.partition("Requests/sec:")[2].split()[0])

    with contextlib.ExitStack() as stack:
        # A tenant's token is looked up, which the operator's first one is not.
        client = rig.remote or stack.enter_context(rig.fake_server()).client.for_tenant("reader")
        url = f"{client.url}/v1/sandboxes/{stack.enter_context(client).create()}"
        row.samples, row.floor = take_turns(
            rig.sizes.long_rounds,
            lambda: rate(url, AUTHORIZATION=f"Bearer {client.token}"),
            lambda: rate(f"{client.url}/healthz"),
        )
    last = latencies[url]
    row.notes.append(f"the last run's requests took {last['50']} (p50) and {last['99']} (p99)")
    yield row


def faults_of(load: Any) -> list[str]:
    if not load["failed"] and not load["unfinished"]:
        return []
    counts = f"{load['failed']} lives failed and {load['unfinished']} did not end"
    return [f"{counts} {load['first_failure'][:300]}".strip()]


def lives(rig: Rig) -> Iterator[Row]:
    seconds = rig.sizes.load_seconds
    loads, logs = [], []
    with rig.fake_server() as server:
        for _ in range(rig.sizes.long_rounds):
            loads.append(run_load(server.client, "--clients", CLIENTS, "--seconds", seconds))
            logs.append(json.loads(output_of(BUILD / "airlock-log-rate", rig.new_path(), seconds)))

    def median(runs: list[Any], key: str) -> str:
        return f"{p50([run[key] or 0 for run in runs]):,.0f}"

    yield Row(
        f"Whole lives from {CLIENTS} clients",
        "lives/s",
        [load["lives_per_second"] for load in loads],
        [log["lives_per_second"] for log in logs],
        "the bare log",
        Target(1000, at_least=True, of_ratio=False),
        notes=[
            f"a life took {median(loads, 'p50_ms')} ms (p50) and {median(loads, 'p99_ms')} (p99)",
            f"the log alone takes {median(logs, 'projected_lives_per_second')} lives/s with its"
            f" projections, and {median(logs, 'syncs_per_second')} single events/s",
        ],
        faults=[fault for load in loads for fault in faults_of(load)],
    )


def lives_against_first_release(rig: Rig) -> Iterator[Row]:
    row = Row(f"Whole lives from {CLIENTS} clients", "lives/s", against="0.1.0")
    row.target = Target(1.5, at_least=True)

    def rate(server: Server) -> float:
        load = run_load(server.client, "--clients", CLIENTS, "--seconds", rig.sizes.load_seconds)
        row.faults += faults_of(load)
        return float(load["lives_per_second"])

    with rig.fake_server() as new, rig.fake_server(BUILD / "airlock-0.1.0/build") as old:
        row.samples, row.floor = take_turns(
            rig.sizes.long_rounds, lambda: rate(new), lambda: rate(old)
        )
    yield row


def fill(server: Server, count: int) -> list[str]:
    """Stores that many suspended sandboxes, and returns their ids."""
    print(f"  storing {count:,} sandboxes...", file=sys.stderr)
    ids = server.data_dir.with_name("ids")
    flags = ("--suspend", "--count", count, "--seconds", FILL_SECONDS_MAX, "--accepted", ids)
    load = run_load(server.client, *flags)
    if load["whole"] != count:
        raise RuntimeError(f"stored only {load['whole']} of {count}: {faults_of(load)}")
    return ids.read_text().split()


def time_create(client: Client, _stored: list[str]) -> float:
    milliseconds = client.milliseconds(client.create)
    client.delete_all()
    return milliseconds


def time_get(client: Client, stored: list[str]) -> float:
    path = f"/v1/sandboxes/{random.choice(stored)}"
    return client.milliseconds(lambda: client.call("GET", path))


def time_page(client: Client, _stored: list[str]) -> float:
    return client.milliseconds(lambda: client.call("GET", "/v1/sandboxes"))


def with_many_stored(rig: Rig) -> Iterator[Row]:
    many, few = rig.sizes.stored_sandboxes, rig.sizes.stored_sandboxes // 10
    with rig.fake_server() as large, rig.fake_server() as small:
        sides = [(large.client, fill(large, many)), (small.client, fill(small, few))]
        timers = {"Create": time_create, "Get": time_get, "One page of the list": time_page}
        for what, timer in timers.items():
            measures = (functools.partial(timer, *side) for side in sides)
            ours, floor = take_turns(2 * rig.sizes.short_rounds, *measures)
            name = f"{what}, with {many:,} sandboxes stored"
            yield Row(name, "ms", ours, floor, f"with {few:,}", Target(1.5))
