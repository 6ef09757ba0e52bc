"""What the kernels of all languages have in common."""

import asyncio
import contextlib
import os
import shutil
import signal
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Line = dict[str, Any]
Emit = Callable[[Line], Awaitable[None]]
Variables = dict[str, str]


@dataclass(frozen=True)
class Cell:
    code: str
    lasting_variables: Variables
    passing_variables: Variables
    counts: bool = True


class KernelDiedError(Exception):
    pass


def output_line(stream: str, text: str) -> Line:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


def error_line(name: str, value: str, traceback: str = "") -> Line:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def count_line(count: int) -> Line:
    return {"type": "number_of_executions", "execution_count": count}


class Kernel(ABC):
    """A process that runs cells one at a time, and keeps their state."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-kernel-", dir="/dev/shm"))
        self._process: asyncio.subprocess.Process | None = None

    @abstractmethod
    async def start(self, cwd: str) -> None: ...

    @abstractmethod
    async def run(self, cell: Cell, emit: Emit) -> None: ...

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def spawn(self, argv: list[str], cwd: str, **streams: Any) -> None:
        try:
            self._process = await asyncio.create_subprocess_exec(
                *argv, cwd=cwd, start_new_session=True, **streams
            )
        except OSError as error:
            raise KernelDiedError(f"the kernel could not start: {error}") from error

    async def while_alive(self, work: Coroutine[Any, Any, None]) -> None:
        """Raises KernelDiedError if the process ends before `work` does."""
        assert self._process
        working = asyncio.create_task(work)
        ending = asyncio.create_task(self._process.wait())
        try:
            await asyncio.wait([working, ending], return_when=asyncio.FIRST_COMPLETED)
            # Its last output may still be on the way.
            await asyncio.wait([working], timeout=0.2)
            if working.done():
                return working.result()
            status = ending.result()
            cause = f"exited with status {status}" if status >= 0 else f"got signal {-status}"
            raise KernelDiedError(f"the kernel {cause}")
        finally:
            working.cancel()
            ending.cancel()

    def send_signal(self, number: signal.Signals) -> None:
        if self._process and self.is_alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    async def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        if self._process:
            await self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
