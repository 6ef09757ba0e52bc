"""Takes the place of a guest's agent, so that a test decides every byte that the server gets."""

import contextlib
import json
import socket
import struct
import threading

from harness.api import unique

REQUEST, NOTICE, DATA, CREDIT, RESULT, CANCEL = range(1, 7)
HEADER = struct.Struct("<IIB")
PAYLOAD_BYTES_MAX = 64 * 1024
WINDOW_BYTES = 1024 * 1024


def frame(kind, stream, payload):
    """`payload` is sent as JSON, or as it is if it is bytes."""
    if not isinstance(payload, bytes):
        payload = json.dumps(payload).encode()
    return HEADER.pack(len(payload), stream, kind) + payload


class Link:
    """One connection from the server. Calls raise ConnectionError once that has closed it."""

    def __init__(self, connection, stand_in):
        self._connection = connection
        self._stand_in = stand_in
        self.number = stand_in.links

    def send(self, data):
        self._connection.sendall(data)
        self._stand_in.sent_bytes += len(data)

    def rest(self, seconds=None):
        """Neither reads nor writes."""
        if self._stand_in.closing.wait(seconds):
            raise ConnectionError

    def _read_raw(self, count):
        data = self._connection.recv(count, socket.MSG_WAITALL)
        if len(data) < count:
            raise ConnectionError
        return data

    def _read(self, count):
        data = b""
        while len(data) < count:
            part = self._read_raw(count - len(data))
            if part.endswith(b"\xfe"):
                part += self._read_raw(1)
            data += part.replace(b"\xfe\x00", b"\xfe")
        return data

    def read_marker(self):
        return self._read_raw(34).removeprefix(b"\xfe\x01")

    def read_frame(self):
        length, stream, kind = HEADER.unpack(self._read(HEADER.size))
        return kind, stream, self._read(length)

    def serve_until(self, wanted):
        """Grants every request until the op or frame type `wanted`. Returns (stream, payload)."""
        while True:
            kind, stream, payload = self.read_frame()
            op = json.loads(payload.partition(b"\n")[0])["op"] if kind == REQUEST else None
            if wanted in (kind, op or kind):
                return stream, payload
            if op:
                self.send(frame(RESULT, stream, {"ok": {"version": 1} if op == "hello" else {}}))

    def serve(self):
        self.serve_until("nothing")

    def await_request(self, op):
        """Opens the link properly, and returns the stream of the first `op`, unanswered."""
        self.send(self.read_marker())
        return self.serve_until(op)[0]

    def shake_hands(self):
        self.send(frame(RESULT, self.await_request("set_clock"), {"ok": {}}))

    def start_command(self):
        stream = self.await_request("run")
        self.send(frame(NOTICE, stream, {"pid": 2}))
        return stream


class StandIn:
    """Listens in place of a paused sandbox's QEMU, and runs `script(link)` on each link in turn."""

    def __init__(self, server, sandbox, script):
        self.links = 0
        self.sent_bytes = 0
        self.closing = threading.Event()
        self._script = script
        self._listener = socket.socket(socket.AF_UNIX)
        self._connection = None
        # The final path may be too long for a socket address.
        draft = server.data_dir.parent / unique()[:8]
        self._listener.bind(str(draft))
        self._listener.listen()
        link_socket = server.vm_folder(sandbox) / "link.sock"
        assert link_socket.is_socket()
        draft.replace(link_socket)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self):
        while True:
            try:
                self._connection, _ = self._listener.accept()
            except OSError:
                return
            self.links += 1
            with self._connection, contextlib.suppress(ConnectionError):
                self._script(Link(self._connection, self))

    def close(self):
        self.closing.set()
        for end in filter(None, (self._listener, self._connection)):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
