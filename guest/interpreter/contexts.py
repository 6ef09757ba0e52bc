"""A context is a language, a folder, and a kernel that is replaced when it is lost."""

import asyncio
import signal
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from .kernel import Cell, Emit, Kernel, KernelDiedError, Variables, error_line, output_line
from .piped_kernels import BashKernel, JavaScriptKernel
from .python_kernel import PythonKernel

KERNELS: dict[str, Callable[[], Kernel]] = {
    "python": PythonKernel,
    "javascript": JavaScriptKernel,
    "bash": BashKernel,
}
INTERRUPT_INTERVAL_SECONDS = 2
INTERRUPTS_MAX = 15
STATE_LOST = "The context has lost its kernel, and goes on with a new one and no state.\n"


@dataclass(frozen=True)
class Execution:
    code: str
    emit: Emit
    sandbox_variables: Variables = field(default_factory=dict)
    own_variables: Variables = field(default_factory=dict)
    abandoned: asyncio.Event = field(default_factory=asyncio.Event)
    counts: bool = True


async def interrupt_when(abandoned: asyncio.Event, kernel: Kernel) -> None:
    await abandoned.wait()
    # A signal can come too early, or be caught.
    for _ in range(INTERRUPTS_MAX):
        kernel.send_signal(signal.SIGINT)
        await asyncio.sleep(INTERRUPT_INTERVAL_SECONDS)
    kernel.send_signal(signal.SIGKILL)


class Context:
    def __init__(self, language: str, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._turn = asyncio.Lock()
        self._kernel: Kernel | None = None
        self._variables_given: Variables = {}
        self._is_removed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def start(self) -> None:
        async with self._turn:
            await self._live_kernel()

    async def restart(self) -> None:
        await self._stop()
        await self.start()

    async def remove(self) -> None:
        self._is_removed = True
        await self._stop()

    async def execute(self, execution: Execution) -> None:
        """Waits for those that came before it."""
        async with self._turn:
            if execution.abandoned.is_set():
                return
            if self._kernel and not self._kernel.is_alive:
                await execution.emit(output_line("stderr", STATE_LOST))
            try:
                await self._run(await self._live_kernel(), execution)
            except KernelDiedError as error:
                value = f"{error}, and the context's state is lost"
                await execution.emit(error_line("DeadKernelError", value))
                # Otherwise nobody has heard of it, so the next execution must.
                if not execution.abandoned.is_set():
                    await self._drop_kernel()

    async def _run(self, kernel: Kernel, execution: Execution) -> None:
        if execution.abandoned.is_set():
            return
        # Each is set once, so that code can change it for good.
        news = dict(execution.sandbox_variables.items() - self._variables_given.items())
        self._variables_given |= news
        cell = Cell(execution.code, news, execution.own_variables, execution.counts)
        interrupting = asyncio.create_task(interrupt_when(execution.abandoned, kernel))
        try:
            await kernel.while_alive(kernel.run(cell, execution.emit))
        finally:
            interrupting.cancel()

    async def _live_kernel(self) -> Kernel:
        if self._is_removed:
            raise KernelDiedError("the context was removed")
        if not self._kernel or not self._kernel.is_alive:
            await self._drop_kernel()
            self._kernel = KERNELS[self.language]()
            await self._kernel.start(self.cwd)
        return self._kernel

    async def _drop_kernel(self) -> None:
        kernel, self._kernel = self._kernel, None
        self._variables_given = {}
        if kernel:
            await kernel.close()

    async def _stop(self) -> None:
        # Ends what is running, which would keep its turn.
        if self._kernel:
            self._kernel.send_signal(signal.SIGKILL)
        async with self._turn:
            await self._drop_kernel()
