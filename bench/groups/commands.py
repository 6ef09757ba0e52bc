"""Commands, output and files in a sandbox that runs."""

import importlib
import json
import os
import time
from collections.abc import Callable, Iterator

from client import Client
from processes import memory_mib
from programs import BUILD, milliseconds_since, output_of
from rig import Rig
from rows import Row, Target, take_turns

MIB = 2**20
# As many as the floor's VM gets. Under emulation the first ones translate the guest's code.
WARM_UP_COMMANDS = 20
TRANSFER_MIB = 1024
TRANSFER_MEMORY_MIB = 256


def warm_sandbox(client: Client) -> str:
    sandbox = client.create()
    for _ in range(WARM_UP_COMMANDS):
        client.run(sandbox)
    return sandbox


def rates(mib: int, milliseconds: list[float]) -> list[float]:
    return [mib * 1000 / each for each in milliseconds]


def round_trip(rig: Rig) -> Iterator[Row]:
    with rig.subject() as subject:
        client = subject.client
        sandbox = warm_sandbox(client)
        ours, bare = take_turns(
            2 * rig.sizes.short_rounds, lambda: client.round_trip(sandbox), subject.bare("run")
        )
    yield Row("Command round trip over HTTP", "ms", ours, bare, "the bare link", Target(1.15))


def output(rig: Rig) -> Iterator[Row]:
    mib = rig.sizes.output_mib
    argv = ("head", "-c", str(mib * MIB), "/dev/zero")
    with rig.subject() as subject:
        client = subject.client
        sandbox = warm_sandbox(client)

        def read_all() -> None:
            if client.run(sandbox, argv) != bytes(mib * MIB):
                raise RuntimeError("the stream differs from what the command printed")

        ours, bare = take_turns(
            rig.sizes.long_rounds,
            lambda: client.milliseconds(read_all),
            subject.bare(f"run {json.dumps(argv)}"),
        )
    name, target = f"{mib} MiB of output through SSE, stored durably", Target(0.7, at_least=True)
    yield Row(name, "MiB/s", rates(mib, ours), rates(mib, bare), "the bare link", target)


def files(rig: Rig) -> Iterator[Row]:
    block = os.urandom(MIB)
    with rig.subject(memory_mib=TRANSFER_MEMORY_MIB) as subject:
        client, server = subject.client, subject.server
        peak_before = memory_mib(server.pid, "VmHWM") if server else None

        def upload() -> float:
            client.delete_all()
            sandbox = client.create_used(resources={"memory_mib": TRANSFER_MEMORY_MIB})
            return client.milliseconds(lambda: client.upload(sandbox, block, TRANSFER_MIB))

        def download() -> float:
            sandbox = client.sandboxes[-1]
            return client.milliseconds(lambda: client.download(sandbox, block, TRANSFER_MIB))

        measures = (upload, subject.bare("link-in"), download, subject.bare("link-out"))
        samples = take_turns(rig.sizes.long_rounds, *measures)
        ours_in, bare_in, ours_out, bare_out = (rates(TRANSFER_MIB, each) for each in samples)
        for way, ours, bare in (("in", ours_in, bare_in), ("out", ours_out, bare_out)):
            name = f"{TRANSFER_MIB} MiB {way}, with a {TRANSFER_MEMORY_MIB} MiB sandbox"
            yield Row(name, "MiB/s", ours, bare, "the bare link", Target(0.6, at_least=True))
        if server and peak_before:
            peak = memory_mib(server.pid, "VmHWM")
            yield Row("The server's peak memory after them", "MiB", [peak], [peak_before], "before")


def through_sdk(rig: Rig) -> Iterator[Row]:
    def timed(run: Callable[[], object]) -> Callable[[], float]:
        """The SDK's own cost is the point here, so the other client's counts too."""

        def measure() -> float:
            start = time.perf_counter()
            run()
            return milliseconds_since(start)

        return measure

    output_of(BUILD / "airlock", "doctor", "--build-images", "--template", "base", *rig.host_flags)
    with rig.server() as server:
        client = server.client
        sandbox = client.create(template="base")
        os.environ.update(server.settings, NO_PROXY="*")
        commands = importlib.import_module("e2b").Sandbox.connect(sandbox).commands
        sdk, native, no_shell = take_turns(
            rig.sizes.short_rounds,
            timed(lambda: commands.run("/bin/true")),
            timed(lambda: client.run(sandbox, ("/bin/bash", "-l", "-c", "/bin/true"))),
            timed(lambda: client.run(sandbox)),
        )
    yield Row("A command through E2B's SDK", "ms", sdk, native, "the native API", Target(1.2))
    yield Row("The same through the native API, with no login shell", "ms", no_shell)
