"""Every group of rows, in the order of the tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from groups import (
    checkpoints,
    cluster,
    commands,
    control,
    counts,
    history,
    idle,
    network,
    pressure,
    rollouts,
    starts,
    steps,
    streams,
    tracking,
)
from rig import Rig
from rows import Row

TABLES = {
    "vms": "On real VMs",
    "control": "Control plane, on the fake VMM",
    "pressure": "Under pressure",
    "store": "The store",
    "steps": "Steps",
    "rollouts": "Rollouts and volumes",
    "network": "Network",
    "more": "More",
}

# What scripts/bench must provide: programs to build, Debian packages, E2B's SDK, 0.1.0's
# fake server, the tools of the cluster's tests, and those of the network's rows.
VMS = ("airlock", "airlock-floor")
FAKE = ("airlock", "airlock-fake-server")
LOAD = (*FAKE, "airlock-load")
OLD = (*LOAD, "0.1.0")
SERVER = ("airlock",)
HISTORY = ("airlock", "airlock-history")


@dataclass(frozen=True)
class Group:
    name: str
    table: str
    title: str
    measure: Callable[[Rig], Iterator[Row]]
    needs: tuple[str, ...]
    works_by_url: bool = False


GROUPS = (
    Group("command", "vms", "Command round trip", commands.round_trip, VMS, True),
    Group("warm", "vms", "Create to first exit, warm pool", starts.from_pool, VMS, True),
    Group("create", "vms", "Create to first exit, no pool", starts.from_snapshot, VMS, True),
    Group("output", "vms", "Output through SSE", commands.output, VMS, True),
    Group("idle", "vms", "Idle sandboxes", idle.beside_idle_sandboxes, VMS, True),
    Group("runc", "vms", "runc run of the same root", starts.with_runc, (*VMS, "runc")),
    Group("boot", "vms", "Cold boot to first exit", starts.from_disk, VMS, True),
    Group("get", "control", "GET a sandbox", control.gets, (*FAKE, "wrk"), True),
    Group("lives", "control", "Whole lives", control.lives, (*LOAD, "airlock-log-rate")),
    Group("gain", "control", "Lives against 0.1.0", control.lives_against_first_release, OLD),
    Group("stored", "control", "With many sandboxes stored", control.with_many_stored, LOAD),
    Group("streams", "control", "Open SSE streams", streams.open_streams, FAKE),
    Group("overload", "pressure", "Ten times the peak", pressure.overload, LOAD),
    Group("flood", "pressure", "Beside a tenant's flood", pressure.beside_flood, LOAD),
    Group("crowd", "pressure", "Beside a crowded sandbox", pressure.beside_crowded_sandbox, LOAD),
    Group("endless", "pressure", "Beside endless output", pressure.beside_endless_output, VMS),
    Group("quiet", "pressure", "An idle server's CPU", pressure.quiet_server, FAKE),
    Group("bytes", "store", "Bytes stored by a checkpoint", checkpoints.new_bytes, SERVER),
    Group("checkpoint", "store", "Time for a checkpoint", checkpoints.checkpoint_times, SERVER),
    Group("rollback", "store", "Rollback to first exit", checkpoints.rollbacks, SERVER),
    Group("standstill", "store", "Standstill in a fork", checkpoints.standstills, SERVER),
    Group("reflinks", "store", "New disk for forks", checkpoints.fork_space, SERVER),
    Group("counts", "store", "Counted on Firecracker", counts.on_firecracker, SERVER),
    Group("tracking", "store", "A guest's own work", tracking.guest_work, SERVER),
    Group("task", "steps", "A coding task with steps", steps.coding_task, SERVER),
    Group("compile", "steps", "Compiling with the record", steps.compiling, SERVER),
    Group("sharing", "rollouts", "Memory that forks share", rollouts.memory_of_forks, SERVER),
    Group("thousand", "rollouts", "A thousand rollouts", rollouts.many_rollouts, SERVER),
    Group("volume", "rollouts", "Reading from a volume", rollouts.reading_a_volume, SERVER),
    Group("network", "network", "Guests' bytes", network.guests_bytes, ("airlock", "proxies")),
    Group("lifecycle", "more", "First start, wake and forks", starts.lifecycle, VMS, True),
    Group("files", "more", "Large files", commands.files, VMS, True),
    Group("sdk", "more", "E2B's Python SDK", commands.through_sdk, (*VMS, "sdk")),
    Group("cluster", "more", "Through another node", cluster.two_nodes, ("airlock", "cluster")),
    Group("moves", "more", "Moves", cluster.moves, ("airlock", "cluster")),
    Group("replay", "more", "Replay", history.replay, (*HISTORY, "airlock-scan")),
    Group("start-up", "more", "Start-up with history", history.start_up, HISTORY),
    Group("live-start-up", "more", "Start-up with live history", history.live_start_up, HISTORY),
)

# What --only takes.
SELECTIONS = {
    "fleet": {group.name for group in GROUPS if group.table in ("vms", "control", "pressure")},
    **{table: {group.name for group in GROUPS if group.table == table} for table in TABLES},
    "sandboxes": {"create", "lifecycle"},
    **{group.name: {group.name} for group in GROUPS},
}
