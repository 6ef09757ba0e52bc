"""Everything that descends from a token: credentials, and requests that stay open."""

import base64
import contextlib
import hashlib
import json
import re
import socket
import struct
from urllib.parse import quote

from harness import contract, images
from harness.api import EVENT_STREAM, bearer, unique
from harness.guest_site import ECHO_PORT, WEB_PORT
from harness.ports import Port
from harness.route_walk import e2b, send
from harness.sockets import Session
from harness.tenants import TOKENS
from harness.waiting import DEADLINE_SECONDS

HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(),
}
CONNECT = {"Content-Type": "application/connect+json"}


def envd_routes():
    def source(name):
        return (contract.ROOT / "http/e2b" / name).read_text()

    files = source("filesystem_routes.cpp")
    processes = re.findall(r'service \+ "(\w+)"', source("process_routes.cpp"))
    calls = re.findall(r'(?:Filesystem/|filesystem_method\(")(\w+)"', files)
    return [
        *(("POST", f"/process.Process/{name}") for name in processes),
        *(("POST", f"/filesystem.Filesystem/{name}") for name in calls),
        *[("GET", "/files"), ("POST", "/files"), ("GET", "/envs")],
    ]


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


class OpenRequest:
    """A request that the server has begun to answer, or whose body has begun to arrive."""

    def __init__(self, api, method, target, headers, body=b"", *, expects=None):
        fields = {"Host": "localhost", "Content-Length": len(body), **headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.socket = api.connect()
        self.socket.sendall(f"{method} {target} HTTP/1.1\r\n{head}\r\n".encode() + body)
        received = b""
        while expects and expects not in received:
            part = self.socket.recv(4096)
            assert part, received
            received += part
            assert received.split()[1] < b"300", received

    def is_open(self, patience=0.0):
        """Reads what has come. With patience, it waits that long for the end."""
        self.socket.settimeout(patience)
        try:
            while self.socket.recv(1 << 16):
                pass
        except (BlockingIOError, TimeoutError):
            return True
        except ConnectionResetError:
            pass
        return False

    def close(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


class Holder:
    """What `sandbox.api`'s token can get for a sandbox that runs the guest site."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.api = api = sandbox.api
        self.own = bearer(api.token)
        self.command = sandbox.command("echo up; sleep 600")
        self.command.attach().read_until_stdout(b"up").close()
        self.unstarted = sandbox.command("true")
        self.port = Port(sandbox, WEB_PORT)
        self.link = self.port.link()
        self.cookie = {
            "Host": self.port.host,
            "Cookie": self.port.by_host(self.link).headers["Set-Cookie"].split(";")[0],
        }
        self.proxy = Session(sandbox, "port", port=WEB_PORT, protocol="http")
        details = e2b(api, "GET", f"/sandboxes/{sandbox.id}")
        self.access_token = details["envdAccessToken"]
        address = {"E2b-Sandbox-Id": details["sandboxID"]}
        self.envd = address | {"E2b-Sandbox-Port": "49983", "X-Access-Token": self.access_token}
        self.traffic = address | {
            "E2b-Sandbox-Port": str(WEB_PORT),
            "E2b-Traffic-Access-Token": details["trafficAccessToken"],
        }
        url = e2b(api, "GET", f"/templates/any/files/{unique()}")["url"]
        self.upload = url[url.index("/templates") :]
        self.ticket = api.post(f"{TOKENS}:link").expect(201)["ticket"]
        self.console = self.redeem(api.post(f"{TOKENS}:link").json["ticket"]).json["token"]

    def redeem(self, ticket):
        return self.api.post(
            f"{TOKENS}:redeem", {"ticket": ticket}, headers={"Authorization": None}
        )

    def signed(self, path, operation="read"):
        digest = hashlib.sha256(f"{path}:{operation}::{self.access_token}".encode()).digest()
        signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
        return f"/files?path={path}&signature={quote(signature, safe='')}"

    def statuses(self):
        """Of a request with each derived credential. The console's ticket is used up by it."""
        session, proxy = bearer(self.command.token), bearer(self.proxy.token)
        by_address = {name: value for name, value in self.envd.items() if name.startswith("E2b")}
        requests = {
            "attachment": ("GET", self.command.events_path, None, session),
            "port session": ("GET", f"/v1/sessions/{self.proxy.id}/proxy/", None, proxy),
            "link": ("GET", self.link, None, {"Host": self.port.host}),
            "cookie": ("GET", "/", None, self.cookie),
            "envd": ("GET", "/envs", None, self.envd),
            "traffic": ("GET", "/", None, self.traffic),
            "signed URL": ("GET", self.signed("/etc/hostname")),
            "signed URL with its sandbox": ("GET", self.signed("/etc/hostname"), None, by_address),
            "upload URL": ("PUT", self.upload, images.tar()),
            "console": ("GET", "/v1/caller", None, bearer(self.console)),
        }
        found = {name: send(self.api, *request)[0] for name, request in requests.items()}
        return found | {"ticket": self.redeem(self.ticket).status}

    def open_requests(self):
        sandbox, own, envd = self.sandbox, self.own, self.envd | CONNECT

        def stream(target, headers, expects=b"\r\n\r\n"):
            return OpenRequest(self.api, "GET", target, headers, expects=expects)

        def call(name, message, expects=b'"start"'):
            return OpenRequest(self.api, "POST", name, envd, envelope(message), expects=expects)

        def upload(method, target, headers):
            waits = {"Content-Length": 1 << 20, "Expect": "100-continue"}
            octets = {"Content-Type": "application/octet-stream", "Idempotency-Key": unique()}
            fields = octets | headers | waits
            return OpenRequest(self.api, method, target, fields, expects=b"100 Continue")

        def attach(kind, **fields):
            session = Session(sandbox, kind, **fields)
            return stream(session.attach_path, HANDSHAKE | bearer(session.token), b"attached")

        watch = Session(sandbox, "file-watch", path="/var")
        body = json.dumps({"command": ["sleep", "600"]}).encode()
        keyed = (
            own | EVENT_STREAM | {"Idempotency-Key": unique(), "Content-Type": "application/json"}
        )
        process = {"process": {"pid": self.command.process()["pid"]}}
        return {
            "events": stream(self.command.events_path, bearer(self.command.token)),
            "output": stream(f"{sandbox.path}/sessions/{self.command.id}/output", own),
            "history": stream(f"{sandbox.path}/history", own | EVENT_STREAM),
            "console's history": stream(
                f"{sandbox.path}/history", bearer(self.console) | EVENT_STREAM
            ),
            "watch": stream(f"/v1/sessions/{watch.id}/events", bearer(watch.token)),
            "streamed command": OpenRequest(
                self.api, "POST", f"{sandbox.path}/commands", keyed, body, expects=b"attached"
            ),
            "terminal socket": attach("terminal"),
            "process socket": attach("process", command=["sleep", "600"]),
            "watch socket": attach("file-watch", path="/var"),
            "TCP socket": attach("port", port=ECHO_PORT, protocol="tcp"),
            "port by token": stream(f"{self.port.prefix}/socket", own | HANDSHAKE),
            "port by cookie": stream("/socket", self.cookie | HANDSHAKE),
            "port by session": stream(
                f"/v1/sessions/{self.proxy.id}/proxy/socket", bearer(self.proxy.token) | HANDSHAKE
            ),
            "port by traffic token": stream("/socket", self.traffic | HANDSHAKE),
            "envd's start": call(
                "/process.Process/Start", {"process": {"cmd": "sleep", "args": ["600"]}}
            ),
            "envd's connect": call("/process.Process/Connect", process),
            "envd's watch": call("/filesystem.Filesystem/WatchDir", {"path": "/var"}),
            "envd's input": upload("POST", "/process.Process/StreamInput", envd),
            "envd's upload": upload("POST", "/files?path=/tmp/cut", self.envd),
            "signed upload": upload("POST", self.signed("/tmp/cut", "write"), {}),
            "template upload": upload("PUT", self.upload, {}),
            "upload": upload("PUT", f"{sandbox.path}/files?path=/tmp/cut", own),
        }


def still_open(requests, *, wait=False):
    patience = DEADLINE_SECONDS if wait else 0.0
    return {name for name, request in requests.items() if request.is_open(patience)}
