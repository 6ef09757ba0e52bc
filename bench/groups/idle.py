"""What idle sandboxes cost: memory, and the latency of a busy one."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from client import Client
from groups.commands import warm_sandbox
from processes import descendants, pss_mib
from rig import Rig
from rows import Row, Target

# An idle guest hands its free pages back after about two seconds.
SETTLE_SECONDS = 5
CREATORS = 4


@contextlib.contextmanager
def idle_sandboxes(client: Client, count: int, **fields: object) -> Iterator[None]:
    def create(number: int) -> None:
        for _ in range(number, count, CREATORS):
            creators[number].create_used(**fields)

    with contextlib.ExitStack() as stack:
        creators = [stack.enter_context(Client(client.url, client.token)) for _ in range(CREATORS)]
        with ThreadPoolExecutor(CREATORS) as threads:
            list(threads.map(create, range(CREATORS)))
        time.sleep(SETTLE_SECONDS)
        yield


def beside_idle_sandboxes(rig: Rig) -> Iterator[Row]:
    count = rig.sizes.idle_sandboxes
    name = f"Host memory (PSS) for each of {count} idle sandboxes, server included"
    memory = Row(name, "MiB", against="a bare clone", target=Target(1.15))
    with rig.subject() as subject:
        client, server, floor = subject.client, subject.server, subject.floor
        busy = warm_sandbox(client)

        def round_trips() -> list[float]:
            client.run(busy)
            return [client.round_trip(busy) for _ in range(rig.sizes.short_rounds)]

        # Clones share pages, so each side is weighed while the other does not exist.
        if floor:
            clones = floor.ask(f"hold {count}")["pids"]
            time.sleep(SETTLE_SECONDS)
            memory.floor = [sum(map(pss_mib, clones)) / count]
            floor.ask("release")

        alone = round_trips()
        others = descendants(server.pid) if server else set()
        with idle_sandboxes(client, count):
            if server:
                vms = descendants(server.pid) - others
                if len(vms) < count:
                    raise RuntimeError(f"found the processes of only {len(vms)} VMs")
                own = pss_mib(server.pid)
                memory.samples = [(own + sum(map(pss_mib, vms))) / count]
                memory.notes.append(f"the server has {own:.0f} MiB in all")
            else:
                memory.notes.append("it needs the server's host, so not with --url")
            crowded = round_trips()
        alone += round_trips()
    yield memory
    name = f"Command round trip with {count} idle sandboxes alive"
    yield Row(name, "ms", crowded, alone, "with one", Target(1.25))
