"""Sessions, and their WebSockets."""

import base64
import contextlib
import json

from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness.api import bearer, unique
from harness.waiting import DEADLINE_SECONDS


def open_socket(api, target, *, host=None, **options):
    """`host` goes only into the Host header: the connection is always to the test's server."""
    url = "ws://{}{}".format(host or "{}:{}".format(*api.address()), target)
    patience = {"open_timeout": DEADLINE_SECONDS, "close_timeout": 1, "ping_interval": None}
    opening = connect(url, sock=api.connect(), max_size=None, **patience, **options)
    return contextlib.ExitStack().enter_context(opening)


def refusal_of(opening):
    """The status and code with which the handshake in `opening()` is refused."""
    try:
        opening()
    except InvalidStatus as refused:
        return refused.response.status_code, json.loads(refused.response.body)["error"]["code"]
    raise AssertionError("the handshake succeeded")


class Session:
    def __init__(self, sandbox, kind, key=None, **fields):
        self.api = sandbox.api
        answer = self.api.post(f"{sandbox.path}/{kind}-sessions", fields, key=key or unique())
        self.created = answer.expect(201)
        self.id = self.created["id"]
        self.token = self.created["attach"]["token"]
        self.path = f"{sandbox.path}/sessions/{self.id}"
        self.attach_path = f"/v1/sessions/{self.id}/attach"

    def attach(self, output_offset=None):
        query = "" if output_offset is None else f"?output_offset={output_offset}"
        return Socket(self.api, self.attach_path + query, additional_headers=bearer(self.token))

    def revoke(self):
        return self.api.request("DELETE", self.path).expect(200)


def shell_session(sandbox, script, **fields):
    return Session(sandbox, "process", command=["sh", "-c", script], **fields)


class Socket:
    """An attachment. It reads only when asked to, and keeps what it has read."""

    def __init__(self, api, target, **options):
        self.raw = open_socket(api, target, **options)
        self.frames = []
        self.binary = bytearray()
        self._seq = 0

    def send(self, kind, **fields):
        self._seq += 1
        self.raw.send(json.dumps({"type": kind, "seq": self._seq, **fields}))
        return self._seq

    def type(self, data, **fields):
        return self.send("input", data_base64=base64.b64encode(data).decode(), **fields)

    def read(self):
        message = self.raw.recv(DEADLINE_SECONDS)
        if isinstance(message, bytes):
            self.binary += message
            return {"type": "binary"}
        self.frames.append(json.loads(message))
        return self.frames[-1]

    def read_until(self, kind):
        while (frame := self.read())["type"] != kind:
            pass
        return frame

    def read_until_output(self, text):
        while text not in self.output():
            self.read()
        return self

    def finish(self):
        with contextlib.suppress(ConnectionClosed):
            while True:
                self.read()
        return self

    def named(self, kind):
        return [frame for frame in self.frames if frame["type"] == kind]

    def output(self, channel="stdout"):
        return b"".join(base64.b64decode(frame["data_base64"]) for frame in self.named(channel))

    @property
    def exit_code(self):
        assert self.frames[-1] == {"type": "closed", "reason": "backend_closed"}, self.frames[-3:]
        return self.named("process_exited")[0]["exit_code"]

    @property
    def errors(self):
        return [frame["code"] for frame in self.named("error")]
