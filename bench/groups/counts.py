"""What Firecracker's path writes and starts. Counts mean the same in the lab as on real KVM."""

import runpy
from collections.abc import Callable, Iterator

from client import wait_until
from disks import loop_disk
from programs import BUILD, Server
from rig import Rig
from rows import Row, Target

GUEST_MIB = 2048
WRITTEN_MIB_MAX = 48
SPARE_JAILS = 4


def written_on(rig: Rig, filesystem: str) -> Iterator[Row]:
    with (
        loop_disk(rig.new_path(), filesystem) as disk,
        rig.server(data_dir=disk.folder / "data") as server,
    ):
        client = server.client
        sandbox = client.create_used(resources={"memory_mib": GUEST_MIB})

        def suspend_and_wake() -> float:
            before = disk.written_mib()
            client.act(sandbox, "suspend")
            client.act(sandbox, "wake")
            client.run(sandbox)
            return disk.written_mib() - before

        first, *later = (suspend_and_wake() for _ in range(1 + rig.sizes.long_rounds))
    target = Target(WRITTEN_MIB_MAX, of_ratio=False) if filesystem == "xfs" else None
    for which, samples in (("the first", [first]), ("a later", later)):
        name = f"Written by {which} suspend and wake of an idle 2 GiB guest, on {filesystem}"
        yield Row(name, "MiB", samples, target=target)


def programs_during(server: Server, request: Callable[[], object]) -> float:
    watch = runpy.run_path(str(BUILD.parent / "tests/harness/programs.py"))
    spares = server.data_dir / "spare-jails"
    wait_until(
        lambda: len(list(spares.glob("*/*/vmm/control.sock"))) == SPARE_JAILS,
        "the spare jails listen",
    )
    with watch["programs_started_by"](server.pid) as started:
        request()
    return len(started)


def programs_started(rig: Rig, server: Server) -> Iterator[Row]:
    client, creates, wakes = server.client, [], []
    for _ in range(rig.sizes.long_rounds):
        creates.append(programs_during(server, client.create))
        client.act(client.sandboxes[-1], "suspend")
        wakes.append(programs_during(server, lambda: client.act(client.sandboxes[-1], "wake")))
        client.delete(client.sandboxes[-1])
    for what, counts in (("create", creates), ("wake", wakes)):
        name = f"Most programs started while a {what} waits"
        yield Row(name, "programs", [max(counts)], target=Target(0, of_ratio=False))


def on_firecracker(rig: Rig) -> Iterator[Row]:
    with rig.server() as server:
        sandbox = server.client.create()
        runtime = server.client.call("GET", f"/v1/sandboxes/{sandbox}")["runtime"]
        if runtime != "firecracker":
            yield Row("Counted on Firecracker", notes=[f"this server's VMs run on {runtime}"])
            return
        yield from programs_started(rig, server)
    for filesystem in ("xfs", "ext4"):
        yield from written_on(rig, filesystem)
