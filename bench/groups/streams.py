"""Many readers of commands' output at once."""

import base64
import contextlib
import http.client
import io
import resource
import selectors
import time
from collections.abc import Iterator

from client import EVENT_STREAM, Arrivals, Client, Outcome
from processes import memory_mib
from rig import Rig
from rows import Row, Target

READERS_PER_COMMAND = 100
MESSAGES = 5
SPARE_DESCRIPTORS = 100
SILENCE_SECONDS_MAX = 10


class Readers:
    """Open streams. Their bytes are only gathered, and are parsed when all is over."""

    def __init__(self) -> None:
        self.received: list[bytearray] = []
        self._selector = selectors.DefaultSelector()

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._drop(key)
        self._selector.close()

    def _drop(self, key: selectors.SelectorKey) -> None:
        self._selector.unregister(key.fileobj)
        key.data[0].close()

    def open(self, client: Client, path: str) -> None:
        connection = client.new_connection()
        self.received.append(bytearray())
        self._selector.register(connection, selectors.EVENT_READ, (connection, self.received[-1]))
        connection.sendall(client.head("GET", path, EVENT_STREAM))

    def await_all(self, mark: bytes) -> None:
        """Reads until each open stream has shown `mark`, or none has for a long time."""
        keys = self._selector.get_map().values()
        waiting = {key.fd for key in keys if mark not in key.data[1]}
        progress = time.monotonic()
        while waiting and time.monotonic() - progress < SILENCE_SECONDS_MAX:
            for key, _ in self._selector.select(1):
                connection, received = key.data
                piece = b""
                with contextlib.suppress(ConnectionError):
                    piece = connection.recv(2**16)
                received += piece
                if key.fd in waiting and (not piece or mark in received):
                    waiting.remove(key.fd)
                    progress = time.monotonic()
                if not piece:
                    self._drop(key)


def outcome_of(received: bytearray) -> Outcome | None:
    try:
        return Outcome.of_stream(Arrivals(io.BytesIO(received).readinto).response().read())
    except (http.client.HTTPException, ConnectionError):
        return None


def allow_descriptors(count: int) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count:
        raise RuntimeError(f"it needs {count} descriptors, and `ulimit -Hn` is {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def open_streams(rig: Rig) -> Iterator[Row]:
    count = rig.sizes.streams
    allow_descriptors(count + SPARE_DESCRIPTORS)
    with rig.fake_server() as server, contextlib.closing(Readers()) as readers:
        client = server.client
        sandboxes = [client.create() for _ in range(count // READERS_PER_COMMAND)]
        commands = [(sandbox, client.start(sandbox, "cat")) for sandbox in sandboxes]
        before = most = memory_mib(server.pid, "RssAnon")
        for sandbox, process in commands:
            attach = client.call("POST", f"/v1/sandboxes/{sandbox}/sessions/{process}:attach")
            for _ in range(READERS_PER_COMMAND):
                readers.open(Client(client.url, attach["token"]), attach["events_url"])
            readers.await_all(b"event: process_started\n")

        def send_to_all(mark: bytes, **fields: object) -> float:
            start = time.perf_counter()
            for sandbox, process in commands:
                client.tell(sandbox, process, "input", fields)
            readers.await_all(mark)
            return time.perf_counter() - start

        sent, seconds = b"", []
        for number in range(MESSAGES):
            message = f"message {number}\n".encode()
            coded = base64.b64encode(message)
            seconds.append(send_to_all(coded, offset=len(sent), data_base64=coded.decode()))
            sent += message
            most = max(most, memory_mib(server.pid, "RssAnon"))
        send_to_all(b"event: closed\n", offset=len(sent), close=True)
        readers.await_all(b"\r\n0\r\n\r\n")
        short = sum(outcome_of(received) != Outcome(0, sent) for received in readers.received)

    row = Row(f"Memory for each of {count:,} open SSE streams", "KiB")
    row.samples, row.target = [(most - before) * 1024 / count], Target(32, of_ratio=False)
    row.notes.append(f"a line for every stream took up to {max(seconds):.2f} s to reach them all")
    if short:
        row.faults.append("not all streams were served")
    yield row
    yield Row("Streams that lacked an event", "", [short], target=Target(0, of_ratio=False))
