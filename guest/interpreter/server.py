"""The HTTP routes. Airlock's proxy has checked the caller's token."""

import asyncio
import base64
import contextlib
import json
import os
import socket
from pathlib import Path
from typing import Any

from tornado import httpserver, iostream, web

from .contexts import KERNELS, Context, Execution
from .kernel import KernelDiedError, Line, Variables

CONTEXTS_MAX = 64
REQUEST_BYTES_MAX = 16 << 20
MASK_SOCKET = "/dev/.airlock-mask"
WARM_UP = f"__import__('importlib').import_module('{__package__}.rich_results').warm_up()"


class RefusalError(web.HTTPError):
    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(status)
        self.sentence = sentence


def language_named(name: str | None) -> str:
    language = (name or "python").lower()
    language = "javascript" if language == "js" else language
    if language not in KERNELS:
        raise RefusalError(400, f"Airlock does not run {name!r}; use {', '.join(KERNELS)}")
    return language


def is_text(value: object) -> bool:
    """JSON can hold half a surrogate pair, which UTF-8 cannot."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def hide_from_record(variables: Variables) -> None:
    """Has the agent mask these values. One that is too long for a datagram is for `exec` too."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as agent:
        for name, value in variables.items():
            with contextlib.suppress(OSError):
                agent.sendto(f"{name}={value}".encode(), MASK_SOCKET)


def variables_in(given: object) -> Variables:
    if not isinstance(given, dict) or not all(map(is_text, [*given, *given.values()])):
        raise RefusalError(400, "environment variables must be an object of strings")
    if any(not name or "=" in name or "\0" in name + value for name, value in given.items()):
        raise RefusalError(400, "a variable needs a name without '=', and cannot hold a NUL")
    return given


class Contexts:
    def __init__(self) -> None:
        self.home = Path.cwd()
        self.by_id: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}

    def add(self, language: str, cwd: str | None = None) -> Context:
        folder = self.home / (cwd or "")
        if "\0" in str(folder) or not os.access(f"{folder}/.", os.X_OK):
            raise RefusalError(400, f"{cwd!r} is not a folder that the code can enter")
        if len(self.by_id) >= CONTEXTS_MAX:
            raise RefusalError(409, f"there are {CONTEXTS_MAX} contexts already; remove one")
        context = Context(language, str(folder))
        self.by_id[context.id] = context
        return context

    def find(self, context_id: str) -> Context:
        if context_id not in self.by_id:
            raise RefusalError(404, f"there is no context {context_id!r}")
        return self.by_id[context_id]

    def default_for(self, language: str) -> Context:
        if language not in self._defaults or self._defaults[language].id not in self.by_id:
            self._defaults[language] = self.add(language)
        return self._defaults[language]

    async def remove(self, context: Context) -> None:
        self.by_id.pop(context.id, None)
        await context.remove()


class Route(web.RequestHandler):
    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts

    def read_body(self, *text_fields: str) -> dict[str, Any]:
        try:
            body = json.loads(self.request.body or "{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise RefusalError(400, "the body must be a JSON object")
        for name in text_fields:
            if body.setdefault(name, None) is not None and not is_text(body[name]):
                raise RefusalError(400, f"{name} must be a string of Unicode text")
        return body

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(value))

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(error.sentence if isinstance(error, RefusalError) else str(error))


class Health(Route):
    def get(self) -> None:
        self.answer("OK")


class WarmUp(Route):
    """The template's ready check, so its snapshot has all that this loads."""

    async def post(self) -> None:
        errors = []

        async def keep_errors(line: Line) -> None:
            if line["type"] == "error":
                errors.append(line)

        context = self.contexts.default_for("python")
        await context.execute(Execution(WARM_UP, keep_errors, counts=False))
        # A template may have replaced those libraries, and is of use without them.
        for error in errors:
            print("The warm-up failed:", error["name"], error["value"], flush=True)
        await context.start()
        self.answer("OK")


class Execute(Route):
    def prepare(self) -> None:
        self.abandoned = asyncio.Event()

    def on_connection_close(self) -> None:
        self.abandoned.set()

    async def post(self) -> None:
        body = self.read_body("code", "context_id", "language")
        if body["code"] is None:
            raise RefusalError(400, "code is missing")
        if body["context_id"] and body["language"]:
            raise RefusalError(400, "give a context or a language, not both")
        own_variables = variables_in(body.get("env_vars") or {})
        lasting = self.sandbox_variables()
        hide_from_record(lasting)
        hide_from_record(own_variables)
        execution = Execution(body["code"], self.emit, lasting, own_variables, self.abandoned)
        if body["context_id"]:
            context = self.contexts.find(body["context_id"])
        else:
            context = self.contexts.default_for(language_named(body["language"]))
        self.set_header("Content-Type", "application/x-ndjson")
        # The JavaScript SDK allows the head less time than the execution.
        await self.send()
        await context.execute(execution)
        self.write('{"type": "end_of_execution"}\n')

    def sandbox_variables(self) -> Variables:
        header = self.request.headers.get("X-Airlock-Environment")
        try:
            return variables_in(json.loads(base64.b64decode(header))) if header else {}
        except ValueError as error:
            raise RefusalError(400, "X-Airlock-Environment must be JSON in base64") from error

    async def emit(self, line: Line) -> None:
        if not self.abandoned.is_set():
            self.write(json.dumps(line) + "\n")
            await self.send()

    async def send(self) -> None:
        try:
            await self.flush()
        except iostream.StreamClosedError:
            self.abandoned.set()


class AllContexts(Route):
    def get(self) -> None:
        self.answer([context.describe() for context in self.contexts.by_id.values()])

    async def post(self) -> None:
        body = self.read_body("language", "cwd")
        context = self.contexts.add(language_named(body["language"]), body["cwd"])
        try:
            await context.start()
        except KernelDiedError as error:
            await self.contexts.remove(context)
            raise RefusalError(500, str(error)) from error
        self.answer(context.describe())


class OneContext(Route):
    async def delete(self, context_id: str) -> None:
        await self.contexts.remove(self.contexts.find(context_id))


class Restart(Route):
    async def post(self, context_id: str) -> None:
        await self.contexts.find(context_id).restart()


async def serve(listener: socket.socket) -> None:
    contexts = Contexts()
    routes = {
        "/health": Health,
        "/warm-up": WarmUp,
        "/execute": Execute,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
    }
    application = web.Application(
        [(path, route, {"contexts": contexts}) for path, route in routes.items()],
        log_function=lambda _: None,
    )
    server = httpserver.HTTPServer(
        application, max_body_size=REQUEST_BYTES_MAX, max_header_size=REQUEST_BYTES_MAX
    )
    server.add_socket(listener)
    # The first execution tries again, and has someone to tell.
    with contextlib.suppress(KernelDiedError):
        await contexts.default_for("python").start()
    await asyncio.Event().wait()
