"""Drives an IPython kernel through Jupyter's protocol."""

import asyncio
import contextlib
import queue
import re
import subprocess
import sys
from typing import Any

from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.connect import write_connection_file

from .kernel import Cell, Emit, Kernel, Line, count_line, error_line, output_line

FIELDS_BY_MEDIA_TYPE = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def result_line(content: dict[str, Any], is_main: bool) -> Line:
    line: Line = {"type": "result", "is_main_result": is_main}
    for media_type, value in content["data"].items():
        field = FIELDS_BY_MEDIA_TYPE.get(media_type)
        if field in ("png", "jpeg", "pdf") and isinstance(value, str):
            line[field] = value.replace("\n", "")
        elif field:
            line[field] = value
        else:
            line.setdefault("extra", {})[media_type] = value
    added: Line = content.get("metadata", {}).get("airlock", {})
    return line | added


def exception_line(content: dict[str, Any]) -> Line:
    traceback = "\n".join(part.rstrip("\n") for part in content["traceback"])
    return error_line(content["ename"], content["evalue"], COLOUR.sub("", traceback))


def line_for(kind: str, content: dict[str, Any]) -> Line | None:
    match kind:
        case "execute_input":
            return count_line(content["execution_count"])
        case "stream":
            return output_line(content["name"], content["text"])
        case "execute_result" | "display_data" | "update_display_data":
            return result_line(content, is_main=kind == "execute_result")
        case "error":
            return exception_line(content)
    return None


class PythonKernel(Kernel):
    def __init__(self) -> None:
        super().__init__()
        self._client = AsyncKernelClient()
        self._reader: asyncio.Task[None] | None = None
        self._request_id = ""
        self._emit: Emit | None = None
        self._is_idle = asyncio.Event()
        self._has_shown_error = False

    async def start(self, cwd: str) -> None:
        # Only the folder's owner reaches these sockets, so messages need no signature.
        connection, _ = write_connection_file(
            str(self.folder / "connection.json"), ip=str(self.folder / "socket"), transport="ipc"
        )
        argv = [sys.executable, "-P", "-m", f"{__package__}.ipython_main", "-f", connection]
        # The kernel also copies there what its child processes print.
        await self.spawn(
            argv,
            cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._client.load_connection_file(connection)
        self._client.start_channels(stdin=False, hb=False, control=False)
        await self.while_alive(self._client.wait_for_ready())
        self._reader = asyncio.create_task(self._read_messages())

    async def run(self, cell: Cell, emit: Emit) -> None:
        request = self._client.session.msg(
            "execute_request",
            {
                "code": cell.code,
                "silent": False,
                "store_history": cell.counts,
                "allow_stdin": False,
                "stop_on_error": False,
            },
            metadata={"lasting": cell.lasting_variables, "passing": cell.passing_variables},
        )
        self._request_id = request["header"]["msg_id"]
        self._emit = emit
        self._has_shown_error = False
        self._is_idle.clear()
        self._client.shell_channel.send(request)
        await self._is_idle.wait()
        # The reply is sent first, unless an interrupt has cut it off.
        with contextlib.suppress(queue.Empty):
            reply = await self._next_reply()
            if reply["status"] == "error" and not self._has_shown_error:
                await emit(exception_line(reply))

    async def _next_reply(self) -> dict[str, Any]:
        while True:
            message = await self._client.get_shell_msg(timeout=5)
            if message["parent_header"].get("msg_id") == self._request_id:
                return dict(message["content"])

    async def _read_messages(self) -> None:
        """Goes on between cells, so that a thread that prints is never held up."""
        while True:
            message = await self._client.get_iopub_msg()
            if not self._emit or message["parent_header"].get("msg_id") != self._request_id:
                continue
            kind, content = message["msg_type"], message["content"]
            if kind == "status" and content["execution_state"] == "idle":
                self._emit = None
                self._is_idle.set()
            elif line := line_for(kind, content):
                self._has_shown_error |= kind == "error"
                await self._emit(line)
            # A flood must leave the other requests their turn.
            await asyncio.sleep(0)

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()
        await super().close()
        self._client.context.destroy(linger=0)
