"""What a checkpoint, a rollback and a fork cost in a sandbox that has written much."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from client import Client, wait_until
from disks import allocated_mib, loop_disk
from groups.starts import FORKS, create_to_first_exit
from programs import Server
from rig import Rig
from rows import Row, Target, take_turns

PIECE_MIB = 64
CHANGE_MIB = 16
# The server frees deleted pages some seconds after a delete.
COLLECTION_SECONDS = 10

# The host sets the guest's clock when it lets the guest run on, which shows as a step between the
# two clocks. The processes may thaw just before that, so the turn before the step counts too.
STANDSTILL_WATCH = """
import collections, time
TICK = 0.002

def read_clocks():
    before, now, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
    return now, now - after, now - before

turns = collections.deque([read_clocks()] * 3, 3)
least, most = turns[0][1:]
open("/dev/shm/watching", "w").close()
while least <= most:
    time.sleep(TICK)
    turns.append(read_clocks())
    least, most = max(least, turns[-1][1]), min(most, turns[-1][2])
print((turns[-1][0] - turns[0][0]) / 1e6 - 2000 * TICK)
"""


def shell(client: Client, sandbox: str, script: str) -> bytes:
    return client.run(sandbox, ("sh", "-ec", script))


def filled_sandbox(client: Client, mib: int) -> str:
    sandbox = client.create()
    for _ in range(mib // PIECE_MIB):
        shell(client, sandbox, f"head -c {PIECE_MIB}M /dev/urandom >> large; sync")
    return sandbox


def change_a_little(client: Client, sandbox: str) -> None:
    shell(client, sandbox, "head -c 4096 /dev/urandom > small")


def checkpoint(client: Client, sandbox: str) -> str:
    return str(client.act(sandbox, "checkpoint")["controller_response"]["snapshot_id"])


def stored_mib(server: Server) -> float:
    return allocated_mib(*(server.data_dir / name for name in ("sandboxes", "snapshots", "images")))


def new_bytes(rig: Rig) -> Iterator[Row]:
    large = f"head -c {CHANGE_MIB}M /dev/urandom"
    changes = [
        ("4 KiB", 4 / 1024, "head -c 4096 /dev/urandom > small"),
        (f"{CHANGE_MIB} MiB of files", CHANGE_MIB, f"{large} >> more"),
        (f"{CHANGE_MIB} MiB of memory", CHANGE_MIB, f"{large} > /dev/shm/more"),
    ]
    with rig.server() as server:
        client = server.client
        sandbox = filled_sandbox(client, rig.sizes.written_mib)

        def growth(script: str) -> float:
            shell(client, sandbox, f"{script}; sync")
            before = stored_mib(server)
            checkpoint(client, sandbox)
            return stored_mib(server) - before

        written = rig.sizes.written_mib
        for what, mib, script, rounds in [
            (f"{written} MiB of files, the first", written, "true", 1),
            *((*change, rig.sizes.long_rounds) for change in changes),
        ]:
            samples = [growth(script) for _ in range(rounds)]
            target = Target(1.5 * mib + 8, of_ratio=False)
            yield Row(f"Stored by a checkpoint of {what}", "MiB", samples, [mib], "changed", target)


def checkpoint_times(rig: Rig) -> Iterator[Row]:
    with rig.server() as server:
        client, rounds, last = server.client, rig.sizes.rounds, rig.sizes.checkpoints

        def step(sandbox: str) -> float:
            change_a_little(client, sandbox)
            return client.milliseconds(lambda: checkpoint(client, sandbox))

        def step_in_new_sandbox() -> float:
            sandbox = client.create_used()
            step(sandbox)
            milliseconds = step(sandbox)
            client.delete(sandbox)
            return milliseconds

        large = filled_sandbox(client, rig.sizes.written_mib)
        step(large)
        rounds = min(rounds, (last - 1) // 2)
        for first in (2, last - rounds + 1):
            ours, new = take_turns(rounds, lambda: step(large), step_in_new_sandbox)
            name = f"Checkpoints {first} to {first + rounds - 1}, each after a small change"
            notes = [f"number {first + rounds - 1} took {ours[-1]:.0f} ms"]
            yield Row(name, "ms", ours, new, "in a new sandbox", Target(1.5), notes)
            for _ in range(last - 2 * rounds - 1 if first == 2 else 0):
                step(large)


def rollbacks(rig: Rig) -> Iterator[Row]:
    with rig.server() as server:
        client = server.client
        sandbox = filled_sandbox(client, rig.sizes.written_mib)

        def one_step_back() -> float:
            change_a_little(client, sandbox)
            body = {"snapshot_name": checkpoint(client, sandbox), "auto_restart": True}
            change_a_little(client, sandbox)
            return client.milliseconds(
                lambda: (client.act(sandbox, "rollback", body), client.run(sandbox))
            )

        ours, creates = take_turns(
            rig.sizes.rounds, one_step_back, lambda: create_to_first_exit(client)
        )
    name, notes = "Rollback by one small step, to first exit", [f"the first took {ours[0]:.0f} ms"]
    yield Row(name, "ms", ours, creates, "a create with no pool", Target(1.5), notes)


def standstill_during(client: Client, sandbox: str, action: Callable[[], object]) -> float:
    change_a_little(client, sandbox)
    with Client(client.url, client.token) as own, ThreadPoolExecutor(1) as pool:
        watch = pool.submit(own.run, sandbox, ("python3", "-c", STANDSTILL_WATCH))
        wait_until(
            lambda: watch.done() or shell(client, sandbox, "rm -fv /dev/shm/watching"),
            "the guest watches its clocks",
        )
        action()
        return float(watch.result())


def standstills(rig: Rig) -> Iterator[Row]:
    with rig.server() as server:
        client = server.client
        sandbox = filled_sandbox(client, rig.sizes.written_mib)

        def in_checkpoint() -> float:
            return standstill_during(client, sandbox, lambda: checkpoint(client, sandbox))

        def in_fork() -> float:
            milliseconds = standstill_during(client, sandbox, lambda: client.fork(sandbox, FORKS))
            for child in client.sandboxes[1:]:
                client.delete(child)
            return milliseconds

        in_checkpoint()
        forks, checkpoints = take_turns(max(rig.sizes.rounds // 3, 1), in_fork, in_checkpoint)
    name = f"The parent's standstill in a fork of {FORKS}"
    yield Row(name, "ms", forks, checkpoints, "in a checkpoint", Target(1.5))


def fork_space_on(rig: Rig, filesystem: str) -> Iterator[Row]:
    with (
        loop_disk(rig.new_path(), filesystem) as disk,
        rig.server(data_dir=disk.folder / "data") as server,
    ):
        client = server.client
        sandbox = filled_sandbox(client, rig.sizes.written_mib)
        copy = [allocated_mib(server.data_dir / "sandboxes" / sandbox / "disk.ext4")]
        for which in ("first", "second"):
            change_a_little(client, sandbox)
            before = disk.used_mib()
            children = client.fork(sandbox, FORKS)
            for child in children:
                client.run(child)
            peak = disk.used_mib()
            for child in children:
                client.delete(child)
            time.sleep(COLLECTION_SECONDS)
            for what, mib in (("The children's", peak - disk.used_mib()), ("All", peak - before)):
                name = f"{what} new disk in a {which} fork of {FORKS}, on {filesystem}"
                yield Row(name, "MiB", [mib], copy, "one copy of the disk", Target(0.1))


def fork_space(rig: Rig) -> Iterator[Row]:
    for filesystem in ("xfs", "btrfs"):
        yield from fork_space_on(rig, filesystem)
