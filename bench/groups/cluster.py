"""What it costs to ask a node that does not own the sandbox, and to move one."""

import contextlib
import functools
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from client import Client
from groups.commands import warm_sandbox
from programs import harness
from rig import Rig
from rows import Row, Target, take_turns

LEASE_SECONDS = 30
MOVES = 5
WRITE_MIB = 128


@contextlib.contextmanager
def running_cluster(rig: Rig) -> Iterator[Any]:
    """Two nodes, as the tests set them up."""
    if os.geteuid() != 0:
        raise RuntimeError("its network namespaces need root")
    workspaces, sites, clusters = map(harness, ("workspace", "cluster_site", "cluster"))
    names = (flag.removeprefix("--") for flag in rig.host_flags[::2])
    flags = dict(zip(names, rig.host_flags[1::2], strict=True))
    with workspaces.Workspace(rig.new_path()) as workspace, sites.Site(workspace) as site:
        yield clusters.Cluster(
            site, workspace, size=2, lease=LEASE_SECONDS, upload_interval=0, **flags
        )


def two_nodes(rig: Rig) -> Iterator[Row]:
    with running_cluster(rig) as cluster:
        clients = {node.name: Client(node.url, node.api.token) for node in cluster.nodes}
        with next(iter(clients.values())) as maker:
            sandbox = warm_sandbox(maker)
            path = f"/v1/sandboxes/{sandbox}"
            direct = clients.pop(maker.call("GET", path)["node"])
            (other,) = clients.values()
            other.run(sandbox)

            def time_get(client: Client) -> float:
                return client.milliseconds(lambda: client.call("GET", path))

            rounds = 2 * rig.sizes.short_rounds
            gets = take_turns(
                10 * rounds, *(functools.partial(time_get, each) for each in (other, direct))
            )
            revision = cluster.etcd.revision()
            commands = take_turns(
                rounds, *(functools.partial(each.round_trip, sandbox) for each in (other, direct))
            )
            writes = cluster.etcd.revision() - revision
    for what, (through, straight) in (("GET a sandbox", gets), ("A command", commands)):
        yield Row(f"{what} through another node", "ms", through, straight, "its owner", Target(2))
    yield Row(
        "Writes to etcd for each command",
        "writes",
        [writes / (2 * rounds)],
        target=Target(0, of_ratio=False),
        notes=[f"{writes} during {2 * rounds} commands"],
    )


def last_standstill_ms(sandbox: Any) -> float:
    """From the start of its latest suspend until it ran again, by its history."""
    times = {
        event["data"]["state"]: datetime.fromisoformat(event["time"])
        for event in sandbox.api.list(f"{sandbox.path}/history")
        if event["type"] in ("sandbox.transition_began", "sandbox.state_reached")
    }
    return (times["running"] - times["suspending"]).total_seconds() * 1000


def moves(rig: Rig) -> Iterator[Row]:
    with running_cluster(rig) as cluster:

        def written() -> Any:
            sandbox = cluster.nodes[0].create()
            for part in range(max(rig.sizes.written_mib // WRITE_MIB, 1)):
                sandbox.output_of(f"head -c {WRITE_MIB}M /dev/urandom >/tmp/{part}; sync")
            return sandbox

        def settle() -> None:
            harness("waiting").wait_until(
                lambda: (
                    not any(
                        node.api.get(f"/admin/api/v1/nodes/{node.name}").json["unshipped"]
                        for node in cluster.nodes
                    )
                ),
                "nothing is left to upload",
            )

        def move(sandbox: Any) -> float:
            (other,) = (node for node in cluster.nodes if node is not cluster.owner_of(sandbox))
            other.take(sandbox)
            sandbox.await_state("running")
            settle()
            return last_standstill_ms(sandbox)

        def stay(sandbox: Any) -> float:
            # Queued together, so that nothing lies between the two.
            sandbox.begin("suspend")
            sandbox.do("wake")
            settle()
            return last_standstill_ms(sandbox)

        moved, kept = written(), written()
        first = take_turns(1, lambda: move(moved), lambda: stay(kept))
        later = take_turns(MOVES, lambda: move(moved), lambda: stay(kept))
    name = f"A move's standstill with {rig.sizes.written_mib} MiB written"
    for when, (ours, floor) in (("just before", first), ("earlier", later)):
        yield Row(f"{name} {when}", "ms", ours, floor, "a suspend and a wake", Target(2))
