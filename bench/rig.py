"""What a group of rows works with: sizes, scratch space, and the server under test."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from client import TIME_SCALE, Client
from programs import AIRLOCK, BUILD, Floor, Server

# Admission is not what these rows measure, and the sizes of idle VMs add up to a lot.
ROOMY = ("--max-sandboxes", 1_000_000, "--overcommit", 1000)


@dataclass(frozen=True)
class Sizes:
    rounds: int = 15
    load_seconds: float = 5
    output_mib: int = 64
    idle_sandboxes: int = 100
    stored_sandboxes: int = 100_000
    streams: int = 10_000
    history_events: int = 1_000_000
    quiet_seconds: float = 30
    written_mib: int = 1024
    checkpoints: int = 100
    rollouts: int = 1000

    @property
    def long_rounds(self) -> int:
        """For what takes seconds each time."""
        return max(self.rounds // 5, 1)

    @property
    def short_rounds(self) -> int:
        """For what takes milliseconds."""
        return self.rounds * 10


QUICK = Sizes(
    rounds=5,
    load_seconds=2,
    output_mib=8,
    idle_sandboxes=10,
    stored_sandboxes=2000,
    streams=1000,
    history_events=50_000,
    quiet_seconds=3,
    written_mib=128,
    checkpoints=20,
    rollouts=200,
)


@dataclass
class Subject:
    """An Airlock with real VMs. One that is given by its URL has neither server nor floor."""

    client: Client
    server: Server | None = None
    floor: Floor | None = None

    def bare(self, request: str) -> Callable[[], float] | None:
        floor = self.floor
        return (lambda: floor.milliseconds(request)) if floor else None


@dataclass
class Rig:
    sizes: Sizes
    scratch: Path
    host_flags: list[str]
    remote: Client | None = None
    platform: dict[str, Any] = field(default_factory=dict)  # Known once VMs have run.

    def new_path(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / "data"

    def server(
        self,
        warm: int = 0,
        data_dir: Path | None = None,
        program: Path = AIRLOCK,
        more: Sequence[object] = (),
        room: Sequence[object] = ROOMY,
    ) -> Server:
        flags = (*self.host_flags, *room, "--warm", warm, "--boot-timeout", round(60 * TIME_SCALE))
        command = (program, "serve", *flags, *more)
        return Server(command, data_dir or self.new_path())

    def fake_server(self, build: Path = BUILD) -> Server:
        command = (build / "airlock-fake-server", *ROOMY, "--warm", 0, "--on-exit", "keep")
        return Server(command, self.new_path())

    @contextlib.contextmanager
    def subject(self, warm: int = 0, memory_mib: int = 512) -> Iterator[Subject]:
        """It has served one sandbox of that size, so no row pays for a first use."""
        with contextlib.ExitStack() as stack:
            server = None if self.remote else stack.enter_context(self.server(warm))
            client = server.client if server else self.remote
            assert client
            stack.enter_context(client)
            client.delete(client.create_used(resources={"memory_mib": memory_mib}))
            floor = None
            if server:
                image = server.base_image(memory_mib)
                floor = stack.enter_context(Floor(self.host_flags, image, self.new_path()))
                self.platform = floor.ask("platform")
            yield Subject(client, server, floor)
