"""What it costs to ask a node that does not own the sandbox."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from client import Client
from groups.commands import warm_sandbox
from programs import harness
from rig import Rig
from rows import Row, Target, take_turns

LEASE_SECONDS = 30


@contextlib.contextmanager
def running_cluster(rig: Rig) -> Iterator[Any]:
    """Two nodes, as the tests set them up."""
    if os.geteuid() != 0:
        raise RuntimeError("its network namespaces need root")
    workspaces, sites, clusters = map(harness, ("workspace", "cluster_site", "cluster"))
    names = (flag.removeprefix("--") for flag in rig.host_flags[::2])
    flags = dict(zip(names, rig.host_flags[1::2], strict=True))
    with workspaces.Workspace(rig.new_path()) as workspace, sites.Site(workspace) as site:
        yield clusters.Cluster(site, workspace, size=2, lease=LEASE_SECONDS, **flags)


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
