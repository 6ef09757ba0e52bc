"""Whether a guest works more slowly than under 0.1.0, which did not track its writes."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from client import Client
from groups.checkpoints import checkpoint, filled_sandbox, shell
from programs import output_of
from rig import Rig
from rows import Row, Target, take_turns

OLD_BINARY = "AIRLOCK_TEST_OLD_BINARY"

SCATTER = """
import mmap, os, random
file, block = os.open("large", os.O_WRONLY | os.O_DIRECT), mmap.mmap(-1, 4096)
blocks = os.fstat(file).st_size // 4096
for number in random.Random(1).sample(range(blocks), 5000):
    block[:16] = os.urandom(16)
    os.pwrite(file, block, number * 4096)
os.fsync(file)
"""

SMALL_FILES = """
import os, shutil
os.mkdir("tree")
for number in range(2000):
    with open(f"tree/{number}", "wb") as file:
        file.write(b"x" * 6000)
os.sync()
shutil.rmtree("tree")
os.sync()
"""

SEQUENTIAL = "yes | dd of=large bs=1M count=64 iflag=fullblock conv=notrunc,fsync status=none"

# Each has a name, a unit, how many of those it does, and a command.
WORK = (
    ("sequential writes", "MiB/s", 64, ("sh", "-ec", SEQUENTIAL)),
    ("scattered 4 KiB writes", "writes/s", 5000, ("python3", "-c", SCATTER)),
    ("small files", "files/s", 2000, ("python3", "-c", SMALL_FILES)),
    ("CPU work", "sums/s", 2_000_000, ("python3", "-c", "sum(n * n for n in range(2_000_000))")),
)


def rate(client: Client, sandbox: str, amount: int, argv: tuple[str, ...]) -> float:
    return amount * 1000 / client.milliseconds(lambda: client.run(sandbox, argv))


def guest_work(rig: Rig) -> Iterator[Row]:
    if not os.environ.get(OLD_BINARY):
        note = f"set {OLD_BINARY} to Airlock 0.1.0, which scripts/test-upgrade builds"
        yield Row("A guest's own work", notes=[note])
        return
    old_binary = Path(os.environ[OLD_BINARY])
    output_of(old_binary, "doctor", "--build-images", *rig.host_flags)
    with rig.server() as new, rig.server(program=old_binary) as old:
        guests = []
        for client in (new.client, old.client):
            sandbox = filled_sandbox(client, rig.sizes.written_mib)
            checkpoint(client, sandbox)
            shell(client, sandbox, "sync")
            guests.append((client, sandbox))
        for what, unit, amount, argv in WORK:
            measures = [functools.partial(rate, *guest, amount, argv) for guest in guests]
            take_turns(1, *measures)
            ours, theirs = take_turns(rig.sizes.rounds, *measures)
            target = Target(0.95, at_least=True)
            yield Row(f"A guest's {what}", unit, ours, theirs, "0.1.0", target)
