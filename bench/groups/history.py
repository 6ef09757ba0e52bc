"""What a long history costs: verifying it, replaying one sandbox, and starting on it."""

import functools
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from client import wait_until
from processes import memory_mib
from programs import BUILD, milliseconds_of, milliseconds_since, output_of
from rig import Rig
from rows import Row, Target, take_turns


@dataclass(frozen=True)
class History:
    events: int
    data_dir: Path
    sandbox: str


@functools.cache
def history_of(scratch: Path, events: int) -> History:
    print(f"  writing a log of {events:,} events...", file=sys.stderr)
    data_dir = scratch / f"history-{events}"
    return History(events, data_dir, output_of(BUILD / "airlock-history", data_dir, events).strip())


def large_and_small(rig: Rig) -> tuple[History, History]:
    events = rig.sizes.history_events
    return history_of(rig.scratch, events), history_of(rig.scratch, events // 10)


def time_tool(history: History, *words: str) -> float:
    return milliseconds_of(BUILD / "airlock", *words, "--data-dir", history.data_dir)


def replay(rig: Rig) -> Iterator[Row]:
    large, small = large_and_small(rig)
    counts = []

    def scan() -> float:
        start = time.perf_counter()
        counts.append(int(output_of(BUILD / "airlock-scan", large.data_dir)))
        return milliseconds_since(start)

    times = take_turns(rig.sizes.long_rounds, lambda: time_tool(large, "log", "verify"), scan)
    ours, bare = ([counts[0] * 1000 / each for each in side] for side in times)
    name, target = f"Verifying {large.events:,} events", Target(0.5, at_least=True)
    yield Row(name, "events/s", ours, bare, "a scan that parses", target)

    for tool in ("replay", "audit export"):
        measures = (
            functools.partial(time_tool, history, *tool.split(), history.sandbox)
            for history in (large, small)
        )
        ours, floor = take_turns(rig.sizes.rounds, *measures)
        name = f"One sandbox's {tool} with {large.events:,} events"
        yield Row(name, "ms", ours, floor, f"with {small.events:,}", Target(1.5))


def start_up(rig: Rig) -> Iterator[Row]:
    large, small = large_and_small(rig)
    memory: dict[History, list[float]] = {large: [], small: []}

    def start(history: History) -> float:
        began = time.perf_counter()
        with rig.server(data_dir=history.data_dir) as server:
            server.client.call("GET", "/v1/sandboxes")
            milliseconds = milliseconds_since(began)
            memory[history].append(memory_mib(server.pid))
        return milliseconds

    ours, floor = take_turns(rig.sizes.rounds, lambda: start(large), lambda: start(small))
    size, against = f"with {large.events:,} events", f"with {small.events:,}"
    yield Row(f"Start-up to first answer {size}", "ms", ours, floor, against, Target(1.5))
    yield Row(f"Memory {size}", "MiB", memory[large], memory[small], against, Target(1.5))


def live_history_of(rig: Rig, events: int) -> History:
    """Three sandboxes that run and one that is suspended, which share the events."""
    data_dir = rig.new_path()
    with rig.server(data_dir=data_dir) as server:
        sandboxes = [server.client.create(resources={"memory_mib": 128}) for _ in range(4)]
        server.client.act(sandboxes[0], "suspend")
        server.stop()
    print(f"  adding {events:,} events to live sandboxes...", file=sys.stderr)
    output_of(BUILD / "airlock-history", data_dir, events, "live")
    return History(events, data_dir, sandboxes[0])


def live_start_up(rig: Rig) -> Iterator[Row]:
    events = rig.sizes.history_events
    large, small = live_history_of(rig, events), live_history_of(rig, events // 10)
    wakes: dict[History, list[float]] = {large: [], small: []}

    def start(history: History) -> float:
        began = time.perf_counter()
        with rig.server(data_dir=history.data_dir) as server:
            client = server.client
            client.call("GET", "/v1/sandboxes")
            milliseconds = milliseconds_since(began)

            def states() -> list[str]:
                return sorted(each["state"] for each in client.call("GET", "/v1/sandboxes")["data"])

            wait_until(lambda: states() == ["running"] * 3 + ["suspended"], "three sandboxes run")
            wakes[history].append(client.milliseconds(lambda: client.act(history.sandbox, "wake")))
            client.act(history.sandbox, "suspend")
            server.stop()
        return milliseconds

    ours, floor = take_turns(rig.sizes.rounds, lambda: start(large), lambda: start(small))
    size, against = f"with {large.events:,} events in live sandboxes", f"with {small.events:,}"
    yield Row(f"Start-up {size}", "ms", ours, floor, against, Target(1.5))
    yield Row(f"First wake {size}", "ms", wakes[large], wakes[small], against, Target(1.5))
