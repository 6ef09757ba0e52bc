"""Each way to a sandbox's first exit."""

import json
import os
import shutil
import statistics
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from client import ApiError, Client
from groups.commands import warm_sandbox
from programs import milliseconds_of, milliseconds_since, output_of
from rig import Rig
from rows import Row, Target, take_turns

FORKS = 10
GUEST_USER_ID = 1000


def create_to_first_exit(client: Client) -> float:
    milliseconds = client.milliseconds(client.create_used)
    client.delete(client.sandboxes[-1])
    return milliseconds


def visible_pools(client: Client) -> list[dict[str, Any]] | None:
    """None if the token is no operator's, or the server has no such route."""
    try:
        return list(client.pools())
    except ApiError as error:
        if error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return None
        raise


def from_pool(rig: Rig) -> Iterator[Row]:
    row = Row("Create to first exit, warm pool", "ms", against="a round trip", target=Target(1.5))
    with rig.subject(warm=1) as subject:
        client = subject.client
        if not visible_pools(client):
            row.notes.append("the server shows this token no pool of seed at its default size")
            yield row
            return
        sandbox = warm_sandbox(client)

        def claims() -> int:
            return sum(pool["claimed_slots"] for pool in client.pools())

        def claim() -> float:
            client.await_full_pools()
            return create_to_first_exit(client)

        def round_trip() -> float:
            client.await_full_pools()  # A refill would slow it.
            client.run(sandbox)  # So would caches that have gone cold.
            return client.round_trip(sandbox)

        claims_before = claims()
        row.samples, row.floor = take_turns(rig.sizes.rounds, claim, round_trip)
        if (hits := claims() - claims_before) < len(row.samples):
            row.faults.append(f"the pool served only {hits} of the creates")
    yield row


def from_snapshot(rig: Rig) -> Iterator[Row]:
    row = Row("Create to first exit, no pool", "ms", against="a bare restore", target=Target(1.15))
    with rig.subject() as subject:
        pools = [] if subject.server else visible_pools(subject.client)
        if pools:
            row.notes.append("the server has a pool that would serve these creates")
        else:
            row.samples, row.floor = take_turns(
                rig.sizes.rounds,
                lambda: create_to_first_exit(subject.client),
                subject.bare("restore"),
            )
        if pools is None:
            row.notes.append("this token cannot see whether a pool served them")
    yield row


def with_runc(rig: Rig) -> Iterator[Row]:
    if not shutil.which("runc"):
        raise RuntimeError("runc is not installed")
    bundle = rig.new_path()
    bundle.mkdir()
    with rig.subject() as subject:
        assert subject.server
        root_image = subject.server.base_image() / "layer-0.img"
        output_of("fsck.erofs", f"--extract={bundle / 'rootfs'}", root_image)
        is_root = os.geteuid() == 0
        output_of("runc", "spec", "--bundle", bundle, *([] if is_root else ["--rootless"]))
        config = json.loads((bundle / "config.json").read_text())
        config["process"] |= {"terminal": False, "args": ["/bin/true"]}
        if is_root:
            config["process"]["user"] = {"uid": GUEST_USER_ID, "gid": GUEST_USER_ID}
        (bundle / "config.json").write_text(json.dumps(config))

        def run() -> float:
            arguments = ("--root", bundle / "state", "run", "--bundle", bundle)
            return milliseconds_of("runc", *arguments, f"bench-{uuid.uuid4()}")

        run()
        ours, bare = take_turns(rig.sizes.rounds, run, subject.bare("restore"))
    notes = ["a container runs natively, even where VMs are emulated"]
    yield Row("runc run of the same root", "ms", ours, bare, "a bare restore", notes=notes)


def back_to_first_exit(client: Client, away: str, back: str) -> float:
    sandbox = client.create_used()
    client.act(sandbox, away)
    milliseconds = client.milliseconds(lambda: (client.act(sandbox, back), client.run(sandbox)))
    client.delete(sandbox)
    return milliseconds


def from_disk(rig: Rig) -> Iterator[Row]:
    with rig.subject() as subject:
        ours, bare = take_turns(
            rig.sizes.long_rounds,
            lambda: back_to_first_exit(subject.client, "stop", "start"),
            subject.bare("boot"),
        )
    yield Row("Cold boot to first exit", "ms", ours, bare, "a bare boot")


def forks_to_first_exits(client: Client) -> float:
    def run_in(child: str) -> None:
        with Client(client.url, client.token) as own:
            own.run(child)

    sandbox = client.create_used()
    start = time.perf_counter()
    with ThreadPoolExecutor(FORKS) as clients:
        list(clients.map(run_in, client.fork(sandbox, FORKS)))
    milliseconds = milliseconds_since(start)
    client.delete_all()
    return milliseconds


def lifecycle(rig: Rig) -> Iterator[Row]:
    with rig.subject() as subject:
        client = subject.client
        if subject.server:
            start = time.perf_counter()
            with rig.server() as new:
                new.client.create_used()
                first = milliseconds_since(start)
            yield Row("New data directory to first exit", "ms", [first])

        ours, bare = take_turns(
            rig.sizes.rounds,
            lambda: back_to_first_exit(client, "suspend", "wake"),
            subject.bare("wake"),
        )
        yield Row("Wake to first exit", "ms", ours, bare, "the bare VMM", Target(1.25))

        ours, *ways = take_turns(
            max(rig.sizes.rounds // 3, 1),
            lambda: forks_to_first_exits(client),
            subject.bare("fork-shared"),
            subject.bare("fork-copied"),
        )
        # Bare clones can map one memory file or each load their own copy. The faster counts.
        bare = min(ways, key=statistics.median) if subject.floor else []
        yield Row("Ten forks to their first exits", "ms", ours, bare, "the bare VMM", Target(1.25))
