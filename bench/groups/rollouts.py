"""Many forks of one prepared sandbox, and the volumes that they share."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from client import Client
from groups.checkpoints import shell
from groups.idle import SETTLE_SECONDS, idle_sandboxes
from processes import descendants, pss_mib
from programs import Server
from rig import Rig
from rows import Row, Target, take_turns

FILLED_MIB = 300
AT_A_TIME = 50
WORKERS = 4
LARGE_FILE_MIB = 256
FILL = f"head -c {FILLED_MIB}M /dev/urandom > /dev/shm/filled"
# A guest's /dev/shm has half of its memory.
FILLED_SIZE = {"memory_mib": 768}


@contextlib.contextmanager
def mounted_volume(client: Client) -> Iterator[list[dict[str, str]]]:
    volume = client.call("POST", "/v1/volumes", {"name": "data"})["id"]
    try:
        yield [{"volume": volume, "path": "/data"}]
    finally:
        client.delete_all()
        client.call("DELETE", f"/v1/volumes/{volume}")


def mib_each(server: Server, others: set[int], count: int) -> float:
    vms = descendants(server.pid) - others
    if len(vms) < count:
        raise RuntimeError(f"found the processes of only {len(vms)} VMs")
    return sum(map(pss_mib, vms)) / count


def memory_of_forks(rig: Rig) -> Iterator[Row]:
    count = rig.sizes.idle_sandboxes
    with rig.server() as server:
        client = server.client
        client.delete(client.create_used())
        others = descendants(server.pid)
        with idle_sandboxes(client, count, resources=FILLED_SIZE):
            clones = mib_each(server, others, count)
        parent = client.create(resources=FILLED_SIZE)
        shell(client, parent, FILL)
        others = descendants(server.pid)
        children = client.fork(parent, count)
        for child in children:
            client.run(child)
        time.sleep(SETTLE_SECONDS)
        unread = mib_each(server, others, count)
        for child in children:
            client.run(child, ("dd", "if=/dev/shm/filled", "of=/dev/null", "bs=64k"))
        time.sleep(SETTLE_SECONDS)
        forks = mib_each(server, others, count)
    name = f"Host memory (PSS) for each of {count} forks that have read {FILLED_MIB} MiB"
    row = Row(name, "MiB", [forks], [clones], "idle clones of the template", Target(1.25))
    row.notes.append(f"before reading it, each had {unread:.1f} MiB")
    yield row


def many_rollouts(rig: Rig) -> Iterator[Row]:
    count = rig.sizes.rollouts
    # The prepared sandbox and the volume's keeper take two more.
    room = ("--max-sandboxes", AT_A_TIME + 2, "--overcommit", 1000)
    with (
        rig.server(room=room) as server,
        mounted_volume(server.client) as mounts,
        ThreadPoolExecutor(WORKERS) as threads,
    ):
        client = server.client
        parent = client.create(volumes=mounts)
        shell(client, parent, "echo dataset > /data/in; mkdir /data/out")

        def finish(child: str) -> None:
            with Client(client.url, client.token) as own:
                own.sandboxes.append(child)
                shell(own, child, "cat /data/in > /data/out/$SEED")

        ends = [time.monotonic()]
        for first in range(0, count, AT_A_TIME):
            each = [{"env": {"SEED": str(first + number)}} for number in range(AT_A_TIME)]
            made = client.act(parent, "fork", {"children": each})["results"]
            list(threads.map(finish, [child["sandbox_id"] for child in made]))
            ends.append(time.monotonic())
        results = int(shell(client, parent, "cat /data/out/* | grep -c dataset"))
    hundreds = [end - start for start, end in itertools.pairwise(ends[:: 100 // AT_A_TIME])]
    name = f"The last hundred of {count:,} rollouts, {AT_A_TIME} at a time"
    row = Row(name, "s", hundreds[-1:], hundreds[:1], "the first hundred", Target(1.1))
    row.notes.append("the hundreds took " + ", ".join(f"{each:.1f}" for each in hundreds))
    (row.notes if results == count else row.faults).append(f"{results:,} have left their result")
    yield row


def reading_a_volume(rig: Rig) -> Iterator[Row]:
    with rig.server() as server, mounted_volume(server.client) as mounts:
        client = server.client
        sandbox = client.create(volumes=mounts)
        shell(client, sandbox, f"yes | head -c {LARGE_FILE_MIB}M | tee own > /data/shared; sync")

        def read(path: str) -> float:
            shell(client, sandbox, f"dd if={path} iflag=nocache count=0")
            argv = ("dd", f"if={path}", "of=/dev/null", "bs=1M")
            return client.milliseconds(lambda: client.run(sandbox, argv))

        shared, own = take_turns(
            rig.sizes.long_rounds, lambda: read("/data/shared"), lambda: read("own")
        )
    name = f"Reading {LARGE_FILE_MIB} MiB from a volume"
    yield Row(name, "ms", shared, own, "the sandbox's own disk", Target(2))
