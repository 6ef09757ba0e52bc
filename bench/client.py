"""A client of the native API that keeps its own cost out of the times that it takes.

A request is one write on a connection that is open already. Its answer counts as there when its
last bytes arrive, which is before they are parsed.
"""

import base64
import http.client
import io
import json
import os
import socket
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

TIME_SCALE = float(os.environ.get("AIRLOCK_TEST_TIME_SCALE") or 1)  # The lab sets it.
PATIENCE_SECONDS = round(120 * TIME_SCALE)
# Well below the time after which a server closes an idle connection.
IDLE_SECONDS_MAX = 5
READ_BYTES = 2**20
JSON = "application/json"
EVENT_STREAM = "text/event-stream"
TRUE = ("/bin/true",)
EXIT_MARK = b"event: process_exited\n"


class ApiError(RuntimeError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Arrivals(io.RawIOBase):
    """Gives `receive`'s bytes to an HTTPResponse in place of a socket, and notes when they came."""

    def __init__(self, receive: Callable[[Any], int]) -> None:
        self._receive = receive
        self.latest = 0.0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._receive(buffer)
        self.latest = time.perf_counter()
        return count

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def response(self) -> http.client.HTTPResponse:
        response = http.client.HTTPResponse(cast(socket.socket, self))
        response.begin()
        return response


@dataclass(frozen=True)
class Outcome:
    """How a command ended, if it did, and what it printed."""

    exit_code: int | None
    output: bytes

    @staticmethod
    def of_stream(text: bytes) -> "Outcome":
        events = [json.loads(line[5:]) for line in text.split(b"\n") if line.startswith(b"data:")]
        codes = (event["exit_code"] for event in events if event["type"] == "process_exited")
        chunks = (event["data_base64"] for event in events if event["type"] == "stdout")
        return Outcome(next(codes, None), b"".join(map(base64.b64decode, chunks)))


class Client:
    """For one thread. It waits out each Retry-After, and deletes only what it has made."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self.refusals = 0
        self.sandboxes: list[str] = []
        self._origin = urlsplit(url)
        self._socket: socket.socket | None = None
        self._arrivals = Arrivals(lambda _buffer: 0)
        self._first_sent: float | None = None
        self._answered = 0.0

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()  # An error may have left an answer half read.
        self.delete_all()
        self.disconnect()

    def new_connection(self) -> socket.socket:
        secure = self._origin.scheme == "https"
        host, port = self._origin.hostname, self._origin.port or (443 if secure else 80)
        connection = socket.create_connection((host, port), 2 * PATIENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if secure:
            return ssl.create_default_context().wrap_socket(connection, server_hostname=host)
        return connection

    def disconnect(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connection(self) -> socket.socket:
        if time.perf_counter() - self._answered > IDLE_SECONDS_MAX:
            self.disconnect()
        if not self._socket:
            self._socket = self.new_connection()
            self._answered = time.perf_counter()
        return self._socket

    def head(self, method: str, path: str, accept: str, length: int = 0) -> bytes:
        return (
            f"{method} {path} HTTP/1.1\r\nHost: {self._origin.netloc}\r\n"
            f"Authorization: Bearer {self.token}\r\nIdempotency-Key: {uuid.uuid4()}\r\n"
            f"Prefer: wait={PATIENCE_SECONDS}\r\nAccept: {accept}\r\n"
            f"Content-Type: {JSON}\r\nContent-Length: {length}\r\n\r\n"
        ).encode()

    def _send(self, what: str, parts: Sequence[bytes]) -> http.client.HTTPResponse:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            connection = self._connection()
            self._arrivals = Arrivals(connection.recv_into)
            self._first_sent = self._first_sent or time.perf_counter()
            for part in parts:
                connection.sendall(part)
            response = self._arrivals.response()
            if response.status < http.HTTPStatus.BAD_REQUEST:
                return response
            reason = self._finish(response).decode(errors="replace")
            delay = response.headers["Retry-After"]
            if not delay or time.monotonic() > deadline:
                raise ApiError(f"{what}: {response.status} {reason}", response.status)
            self.refusals += 1
            time.sleep(int(delay))

    def _request(
        self, method: str, path: str, body: object = None, accept: str = JSON
    ) -> http.client.HTTPResponse:
        content = b"" if body is None else json.dumps(body).encode()
        message = self.head(method, path, accept, len(content)) + content
        return self._send(f"{method} {path}", [message])

    def _finish(self, response: http.client.HTTPResponse) -> bytes:
        rest = response.read()
        self._answered = self._arrivals.latest
        if response.will_close:
            self.disconnect()
        return rest

    def milliseconds(self, requests: Callable[[], object]) -> float:
        """From the first byte that `requests` sends to its last answer, or its command's exit."""
        self._connection()
        self._first_sent = None
        requests()
        return (self._answered - cast(float, self._first_sent)) * 1000

    def call(self, method: str, path: str, body: object = None) -> Any:
        answer = json.loads(self._finish(self._request(method, path, body)) or "null")
        is_operation = isinstance(answer, dict) and "operation_id" in answer
        if is_operation and (method, path) == ("POST", "/v1/sandboxes"):
            self.sandboxes.append(answer["sandbox_id"])
        if is_operation and answer.get("operation", {}).get("state") != "succeeded":
            raise ApiError(f"{method} {path}: {answer}")
        return answer

    def create(self, **fields: object) -> str:
        source = {} if "snapshot" in fields else {"template": "seed"}
        return str(self.call("POST", "/v1/sandboxes", source | fields)["sandbox_id"])

    def create_used(self, **fields: object) -> str:
        sandbox = self.create(**fields)
        self.run(sandbox)
        return sandbox

    def act(self, sandbox: str, action: str, body: object = None) -> Any:
        return self.call("POST", f"/v1/sandboxes/{sandbox}:{action}", body)["operation"]["result"]

    def fork(self, sandbox: str, count: int) -> list[str]:
        results = self.act(sandbox, "fork", {"count": count})["results"]
        self.sandboxes += [child["sandbox_id"] for child in results]
        return self.sandboxes[-count:]

    def delete(self, sandbox: str) -> None:
        self.sandboxes.remove(sandbox)
        self.call("DELETE", f"/v1/sandboxes/{sandbox}")

    def delete_all(self) -> None:
        while self.sandboxes:
            self.delete(self.sandboxes[-1])

    def run(self, sandbox: str, argv: Sequence[str] = TRUE) -> bytes:
        """Runs a command that must succeed, and returns its standard output."""
        path = f"/v1/sandboxes/{sandbox}/commands"
        response = self._request("POST", path, {"command": argv}, EVENT_STREAM)
        text = bytearray()
        while piece := response.read1(READ_BYTES):
            text += piece
            if EXIT_MARK in text[-len(piece) - len(EXIT_MARK) :]:
                break
        exited = self._arrivals.latest
        text += self._finish(response)
        self._answered = exited
        outcome = Outcome.of_stream(bytes(text))
        if outcome.exit_code != 0:
            raise ApiError(f"{argv[0]} failed: {text[-500:].decode(errors='replace')}")
        return outcome.output

    def round_trip(self, sandbox: str) -> float:
        return self.milliseconds(lambda: self.run(sandbox))

    def start(self, sandbox: str, *argv: str) -> str:
        """Starts a command with its input open and no reader, and returns its id."""
        body = {"command": argv, "stdin": True}
        process = str(self.call("POST", f"/v1/sandboxes/{sandbox}/commands", body)["process_id"])
        self.tell(sandbox, process, "input", {"offset": 0})
        return process

    def tell(self, sandbox: str, process: str, verb: str, body: object = None) -> None:
        self.call("POST", f"/v1/sandboxes/{sandbox}/processes/{process}:{verb}", body)

    def upload(self, sandbox: str, block: bytes, count: int) -> None:
        path, length = f"/v1/sandboxes/{sandbox}/files?path=large", len(block) * count
        response = self._send("upload", [self.head("PUT", path, JSON, length), *[block] * count])
        if json.loads(self._finish(response))["bytes_written"] != length:
            raise ApiError("the upload was cut short")

    def unpack(self, sandbox: str, folder: str, tar: bytes) -> None:
        path = f"/v1/sandboxes/{sandbox}/files?format=tar&parents=true&path={folder}"
        self._finish(self._send("upload", [self.head("PUT", path, JSON, len(tar)), tar]))

    def download(self, sandbox: str, block: bytes, count: int) -> None:
        response = self._request("GET", f"/v1/sandboxes/{sandbox}/files?path=large", accept="*/*")
        if any(response.read(len(block)) != block for _ in range(count)) or self._finish(response):
            raise ApiError("the download differs from the upload")

    def for_tenant(self, tenant: str) -> "Client":
        made = self.call("POST", "/admin/api/v1/tokens", {"tenant": tenant, "role": "member"})
        return Client(self.url, made["token"])

    def pools(self) -> Iterator[dict[str, Any]]:
        """The warm pools that serve a plain create. It takes an operator's token."""
        for pool in self.call("GET", "/admin/api/v1/warm-pools"):
            is_default = (pool["template_name"], pool["vcpu"], pool["memory_mib"]) == (
                "seed",
                1,
                512,
            )
            if is_default and pool["target_ready_slots"] > 0:
                yield pool

    def await_full_pools(self) -> None:
        wait_until(
            lambda: all(pool["ready_slots"] >= pool["target_ready_slots"] for pool in self.pools()),
            "the warm pool is full",
        )


def wait_until(condition: Callable[[], object], what: str, interval: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(interval)
