"""Bash and JavaScript, for which Debian has no Jupyter kernel.

Each reads requests from standard input, prints as any program does, and ends a cell by writing one
line to a pipe of its own: a JSON array of the lines to send last.
"""

import asyncio
import codecs
import contextlib
import json
import os
import shlex
import subprocess
from abc import abstractmethod
from pathlib import Path

from .kernel import Cell, Emit, Kernel, Variables, count_line, error_line, output_line

PIPE_BYTES_MAX = 1 << 20


class Pipe:
    """Text from the kernel. While no cell runs, it is thrown away."""

    def __init__(self) -> None:
        self.reading_end, self.writing_end = os.pipe()
        os.set_blocking(self.reading_end, False)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def take(self) -> str:
        with contextlib.suppress(BlockingIOError):
            return self._decoder.decode(os.read(self.reading_end, PIPE_BYTES_MAX))
        return ""

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self.reading_end)
        os.close(self.reading_end)
        os.close(self.writing_end)


class PipedKernel(Kernel):
    def __init__(self) -> None:
        super().__init__()
        self._outputs = {"stdout": Pipe(), "stderr": Pipe()}
        self._replies = Pipe()
        self._pipes = [*self._outputs.values(), self._replies]
        self._count = 0
        self.reply_descriptor = self._replies.writing_end

    @abstractmethod
    def argv(self) -> list[str]: ...

    @abstractmethod
    def request_for(self, cell: Cell) -> str: ...

    async def start(self, cwd: str) -> None:
        outputs = {name: pipe.writing_end for name, pipe in self._outputs.items()}
        await self.spawn(
            self.argv(), cwd, stdin=subprocess.PIPE, pass_fds=[self.reply_descriptor], **outputs
        )

    async def run(self, cell: Cell, emit: Emit) -> None:
        assert self._process
        assert self._process.stdin
        self._count += 1
        await emit(count_line(self._count))
        self._process.stdin.write(f"{self.request_for(cell)}\n".encode())
        reply = ""
        while not reply.endswith("\n"):
            await self._until_readable()
            # In this order, since all that was printed before the reply is then in the pipes.
            reply += self._replies.take()
            for name, pipe in self._outputs.items():
                if text := pipe.take():
                    await emit(output_line(name, text))
        for pipe in self._outputs.values():
            asyncio.get_running_loop().add_reader(pipe.reading_end, pipe.take)
        for line in json.loads(reply):
            await emit(line)

    async def _until_readable(self) -> None:
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        for pipe in self._pipes:
            loop.add_reader(pipe.reading_end, readable.set)
        try:
            await readable.wait()
        finally:
            for pipe in self._pipes:
                loop.remove_reader(pipe.reading_end)

    async def close(self) -> None:
        await super().close()
        while self._pipes:
            self._pipes.pop().close()


def assignments(variables: Variables) -> str:
    """Bash has no way to set a variable whose name is not an identifier."""
    names = [name for name in variables if name.isascii() and name.isidentifier()]
    return " ".join(f"{name}={shlex.quote(variables[name])}" for name in names)


class BashKernel(PipedKernel):
    def argv(self) -> list[str]:
        return ["/bin/bash", "-l", "-s"]

    def request_for(self, cell: Cell) -> str:
        script = self.folder / "cell"
        script.write_text(cell.code)
        lasting = assignments(cell.lasting_variables)
        failure = shlex.quote(json.dumps([error_line("ExitStatus", "%d")]) + "\n")
        return "; ".join(
            [
                "trap 'return 130 2>/dev/null' INT",
                f"export {lasting}" if lasting else ":",
                f"{assignments(cell.passing_variables)} source {script} </dev/null",
                f'case $? in 0) echo "[]" ;; *) printf {failure} $? ;; esac'
                f" >&{self.reply_descriptor}",
            ]
        )


class JavaScriptKernel(PipedKernel):
    def argv(self) -> list[str]:
        return ["node", str(Path(__file__).with_name("node_main.js")), str(self.reply_descriptor)]

    def request_for(self, cell: Cell) -> str:
        return json.dumps(
            {
                "code": cell.code,
                "lasting": cell.lasting_variables,
                "passing": cell.passing_variables,
            }
        )
