"""What steps and the record cost an agent that reads, edits, checks and commits code."""

import io
import tarfile
import time
from collections.abc import Iterator
from functools import partial

from changes import ChangedPages
from client import Client
from disks import MIB, loop_disk
from groups.checkpoints import shell, stored_mib
from groups.starts import create_to_first_exit
from programs import BUILD, Server
from rig import Rig
from rows import Row, Target, take_turns

THINKING_SECONDS = 1
RECENT_STEPS = 10
REPOSITORY = ("actors", "bench", "cli", "docs", "events", "http", "service")
SET_UP = """
cd work; git init -q; git config user.name agent; git config user.email agent@example.com
echo __pycache__ > .gitignore; git add .; git commit -qm start; sync
"""
CYCLE = [
    "git status --short",
    "grep -rn take_turns .",
    "sed -n 1,120p bench/rows.py",
    "echo 'LIMIT_{number} = {number}' >> bench/rows.py",
    "python3 -m py_compile bench/rows.py",
    "sed -i '1a Revision {number}.' docs/README.md",
    "cd bench; python3 -c 'import rows; assert rows.p50([{number}]) == {number}'",
    "git diff",
    "git commit -qam 'Change {number}'",
    "git log --stat -1",
]
# Many small files, since the record's cost comes with each process and each path.
C_PROJECT = """
mkdir work; cd work
for n in $(seq 20); do
  printf '#include <stdio.h>\\nint f%s(int x) { return printf("%%d", x * %s); }\\n' $n $n > f$n.c
done
echo 'int main(void) { return 0; }' > main.c
printf 'main: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n' > Makefile
"""


def with_repository(client: Client, **fields: object) -> str:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for folder in REPOSITORY:
            archive.add(BUILD.parent / folder, folder)
    sandbox = client.create(**fields)
    client.unpack(sandbox, "work", packed.getvalue())
    shell(client, sandbox, SET_UP)
    return sandbox


def script_of(number: int) -> str:
    return "cd work; " + CYCLE[number % len(CYCLE)].format(number=number)


def run_command(client: Client, sandbox: str, number: int, pause: float = 0) -> float:
    milliseconds = client.milliseconds(lambda: shell(client, sandbox, script_of(number)))
    time.sleep(pause)
    return milliseconds


def steps_of(client: Client, sandbox: str) -> list[int]:
    """Waits for the step that is being taken."""
    listed = client.call("GET", f"/v1/sandboxes/{sandbox}/steps?limit=1000")["data"]
    return [step["number"] for step in listed]


def changed_mib(server: Server, commands: int) -> float:
    """The pages that differ after each command from before it, in a sandbox with no steps."""
    client = server.client
    sandbox = with_repository(client)
    pages = ChangedPages(server.data_dir / "sandboxes" / sandbox, 512)
    total = 0.0
    for number in range(commands):
        shell(client, sandbox, script_of(number) + "; sync")
        total += pages.take_mib()
    client.delete(sandbox)
    return total


def returns_to(rig: Rig, client: Client, sandbox: str, steps: list[int]) -> Iterator[Row]:
    targets = iter(steps * 2 * rig.sizes.rounds)

    def rewind() -> float:
        body = {"step": next(targets)}
        milliseconds = client.milliseconds(
            lambda: (client.act(sandbox, "rewind", body), client.run(sandbox))
        )
        steps_of(client, sandbox)
        return milliseconds

    def fork() -> float:
        body = {"at": next(targets), "steps": False}

        def fork_and_run() -> None:
            client.sandboxes.append(client.act(sandbox, "fork", body)["results"][0]["sandbox_id"])
            client.run(client.sandboxes[-1])

        milliseconds = client.milliseconds(fork_and_run)
        client.delete(client.sandboxes[-1])
        return milliseconds

    *ours, creates = take_turns(
        rig.sizes.rounds, rewind, fork, lambda: create_to_first_exit(client)
    )
    for verb, samples in zip(("Rewind", "Fork"), ours, strict=True):
        name = f"{verb} to steps {steps[0]} to {steps[-1]}, to first exit"
        yield Row(name, "ms", samples, creates, "a create with no pool", Target(1.5))


def coding_task(rig: Rig) -> Iterator[Row]:
    commands = range(rig.sizes.checkpoints)
    name = f"Time in {len(commands)} commands with steps and the record"
    with (
        loop_disk(rig.new_path(), "xfs") as disk,
        rig.server(data_dir=disk.folder / "data") as server,
    ):
        client = server.client
        plain, stepping = with_repository(client, record=False), with_repository(client, steps=True)
        first = steps_of(client, stepping)[-1]
        before = stored_mib(server)
        # Command by command, and with either first, so that both meet the same noise.
        spent = {plain: 0.0, stepping: 0.0}
        for number in commands:
            for each in sorted(spent, reverse=number // len(CYCLE) % 2 == 1):
                spent[each] += run_command(client, each, number, THINKING_SECONDS)
        off, on = spent.values()
        yield Row(f"{name}, a second apart", "ms", [on], [off], "without", Target(1.05))
        steps = [step for step in steps_of(client, stepping) if step > first]
        stored = stored_mib(server) - before
        for some in (steps[-RECENT_STEPS:], steps[:: len(steps) // RECENT_STEPS]):
            yield from returns_to(rig, client, stepping, some)
        idle = client.create(steps=True)
        for _ in range(rig.sizes.rounds):
            client.run(idle)
        listed = client.call("GET", f"/v1/sandboxes/{idle}/steps")["data"][1:]
        yield Row(
            "Stored for a step of /bin/true", "MiB", [one["own_bytes"] / MIB for one in listed]
        )
        client.delete_all()

        changed = changed_mib(server, len(commands))
        yield Row(
            f"Stored for {len(steps)} steps", "MiB", [stored], [changed], "changed", Target(1.5)
        )
        fresh = with_repository(client, record=False), with_repository(client, steps=True)
        off, on = (sum(run_command(client, each, number) for number in commands) for each in fresh)
        yield Row(f"{name}, with no pauses", "ms", [on], [off], "without")


def compiling(rig: Rig) -> Iterator[Row]:
    with rig.server() as server:
        client = server.client
        sandboxes = [client.create(template="base", record=on) for on in (True, False)]

        def build(sandbox: str) -> float:
            return client.milliseconds(lambda: shell(client, sandbox, "cd work; make -sB"))

        for sandbox in sandboxes:
            shell(client, sandbox, C_PROJECT)
            build(sandbox)
        on, off = take_turns(rig.sizes.rounds, *(partial(build, each) for each in sandboxes))
        yield Row("Compiling a C project with the record", "ms", on, off, "without", Target(1.05))
