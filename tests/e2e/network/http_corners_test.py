"""Clients and servers that use HTTP's corners, through a gateway that reads it."""

import http.client
import json
import queue
import select
import socket
import socketserver
import ssl
import struct
import time

import h2.connection
import h2.events
import h2.settings
import hpack
import pytest

from harness.far_servers import TcpServer
from harness.guest_network import GuestNetwork, read_to_end
from harness.http2_server import Http2Handler
from harness.https_site import Authority
from harness.island import PUBLIC, Island, give_names
from harness.vault import set_secret
from harness.waiting import wait_until

VALUE = "s3cret-value-0123456789"
MIB = 1024 * 1024
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 7, 8
END_STREAM, END_HEADERS = 1, 4


class Scene:
    def __init__(self, island, workspace):
        self.island = island
        self.authority = Authority(workspace.root / "authority")
        give_names(workspace, {"api.test": PUBLIC})
        self.server = workspace.serve(env=self.authority.env)
        set_secret(self.server.api, "TOKEN", VALUE, "api.test")
        sandbox = self.server.api.create(secrets=[{"name": "TOKEN"}])
        self.placeholder = sandbox.output_of("printf %s $TOKEN")
        self.network = GuestNetwork(self.server, sandbox)

    def connect(self, handler, protocol="http/1.1"):
        """Starts a TLS server on a new port, and returns the guest's line to it."""
        self.far = self.island.serve(TcpServer, (PUBLIC, 0), handler)
        self.far.context, self.far.requests = self.authority.context_for(["api.test"]), []
        self.far.context.set_alpn_protocols([protocol])
        return self.network.connect_tls(
            "api.test", self.far.server_address[1], protocols=[protocol]
        )

    def connect_to_script(self, script, protocol="http/1.1"):
        class Scripted(socketserver.BaseRequestHandler):
            def handle(self):
                with self.server.context.wrap_socket(self.request, server_side=True) as line:
                    script(line)

        return self.connect(Scripted, protocol)

    def fields(self, path):
        return [
            (":method", "GET"),
            (":scheme", "https"),
            (":authority", "api.test"),
            (":path", path),
            ("authorization", self.placeholder),
        ]


@pytest.fixture(scope="module")
def scene(module_workspace):
    with Island() as island:
        yield Scene(island, module_workspace)


def read_head(line):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        byte = line.recv(1)
        assert byte, head
        head += byte
    return head


def exchange(scene, request, answer):
    """The head that the server got, if any, and the answer that the guest got."""
    heads = []

    def script(line):
        heads.append(read_head(line))
        line.sendall(answer)
        read_to_end(line)

    line = scene.connect_to_script(script)
    line.sendall(request.replace(b"\r\n", b"\r\nHost: api.test\r\n", 1))
    got = http.client.HTTPResponse(line)
    got.begin()
    return heads, got


OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (b"HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n", 200),
        (b"HTTP/1.1 304 Not Modified\r\nContent-Encoding: br\r\n\r\n", 304),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 1\r\n\r\n!", 502),
        (b"nonsense\r\n\r\n", 502),
    ],
    ids=["no reason", "no body", "unreadable", "malformed"],
)
def test_an_odd_answer_passes_if_it_can_be_searched(scene, answer, status):
    assert exchange(scene, b"GET / HTTP/1.1\r\n\r\n", answer)[1].status == status


def test_a_target_with_a_fragment_is_refused(scene):
    heads, answer = exchange(scene, b"GET /v1#/../admin HTTP/1.1\r\n\r\n", OK)
    assert (heads, answer.status) == ([], 400)


def test_no_upgrade_header_can_ask_for_http2(scene):
    (head,), _ = exchange(scene, b"GET / HTTP/1.1\r\nUpgrade: x\r\nUpgrade: h2c\r\n\r\n", OK)
    assert b"h2c" not in head


def test_both_sides_are_told_that_a_get_with_a_body_is_the_last(scene):
    (head,), answer = exchange(scene, b"GET / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}", OK)
    assert b"Connection: close" in head
    assert answer.will_close


def test_an_upload_goes_on_after_an_early_answer(scene):
    uploads = queue.Queue()

    def script(line):
        read_head(line)
        line.sendall(OK)
        uploads.put(read_to_end(line))

    with scene.connect_to_script(script) as line:
        line.sendall(b"PUT / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n")
        line.sendall(b"Content-Length: 200000\r\n\r\n")
        assert read_head(line) == OK
        line.sendall(bytes(200_000))
        assert len(uploads.get(timeout=30)) == 200_000


def test_tls_that_the_server_cuts_does_not_end_cleanly(scene):
    def script(line):
        read_head(line)
        line.sendall(b"HTTP/1.0 200 OK\r\n\r\npart\n")

    with scene.connect_to_script(script) as line:
        line.suppress_ragged_eofs = False
        line.sendall(b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
        read_head(line)
        assert line.recv(99) == b"part\n"
        with pytest.raises(ssl.SSLError, match="EOF"):
            line.recv(99)


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + payload


def start_http2(line, window):
    client = h2.connection.H2Connection()
    client.initiate_connection()
    client.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: window})
    line.sendall(client.data_to_send())
    return client


def events_until(line, client, is_last):
    events = []
    while not any(map(is_last, events)):
        line.sendall(client.data_to_send())
        data = line.recv(MIB)
        assert data, events
        events += client.receive_data(data)
    return events


def body_in(events):
    return b"".join(event.data for event in events if isinstance(event, h2.events.DataReceived))


def test_a_guest_that_stalls_the_server_inside_a_secret_gets_none_of_it(scene):
    echo = json.dumps(dict(scene.fields("/echo")))
    up_to_the_last_letter = echo.index(scene.placeholder) + len(VALUE) - 1
    with scene.connect(Http2Handler, "h2") as line:
        client = start_http2(line, window=0)

        def ask(stream, path):
            client.send_headers(stream, scene.fields(path), end_stream=True)
            events_until(line, client, lambda event: isinstance(event, h2.events.ResponseReceived))

        # These fill the gateway's window of 16 MiB, but for that much.
        for stream in range(1, 17, 2):
            ask(stream, f"/bytes/{2 * MIB - (up_to_the_last_letter if stream == 15 else 0)}")
        ask(17, "/echo")
        time.sleep(1)  # Well past the time for which a word is held back when there is no stall.
        client.increment_flow_control_window(10_000, 17)
        got = body_in(
            events_until(line, client, lambda event: isinstance(event, h2.events.DataReceived))
        )
    assert got.endswith(b'"authorization": "')


def test_requests_that_wait_for_a_server_count_towards_the_guests_memory(scene):
    def script(line):
        line.sendall(frame(SETTINGS, 0, 0, struct.pack("!HI", 3, 0)))  # It takes no stream.
        read_to_end(line)

    def flood(line):
        encoder = hpack.Encoder()
        fields = [*scene.fields("/"), *[("x", "a" * 3500)] * 35]
        line.sendall(PREFACE + frame(SETTINGS, 0, 0))
        for stream in range(1, 1800, 2):
            line.sendall(frame(HEADERS, END_HEADERS, stream, encoder.encode(fields)))
            line.sendall(frame(RESET, 0, stream, struct.pack("!I", 8)))

    def flood_twice():
        with (
            scene.connect_to_script(script, "h2") as first,
            scene.connect_to_script(script, "h2") as second,
        ):
            flood(first)
            flood(second)
            # Whichever has passed the limit is reset, and the other stays open.
            while True:
                for line in select.select([first, second], [], [])[0]:
                    if not line.recv(MIB):
                        raise ConnectionResetError

    with pytest.raises((ConnectionError, ssl.SSLError)):
        flood_twice()


@pytest.mark.parametrize("farewell", ["goaway", "reset"])
def test_a_whole_answer_outlasts_its_server(scene, farewell):
    gone = []

    def script(line):
        line.sendall(frame(SETTINGS, 0, 0))
        while b"\x82" not in line.recv(MIB):  # HPACK's GET.
            pass
        line.sendall(frame(HEADERS, END_HEADERS, 1, b"\x88"))
        line.sendall(frame(DATA, 0, 1, bytes(16384)) * 3 + frame(DATA, END_STREAM, 1))
        if farewell == "goaway":
            line.sendall(frame(GOAWAY, 0, 0, struct.pack("!II", 1, 0)))
            read_to_end(line)
        else:
            time.sleep(0.3)  # A reset would discard what has not left yet.
            line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        gone.append(True)

    with scene.connect_to_script(script, "h2") as line:
        client = start_http2(line, window=0)
        client.send_headers(1, scene.fields("/"), end_stream=True)
        line.sendall(client.data_to_send())
        if farewell == "reset":
            wait_until(lambda: gone, "the server has gone")
        line.sendall(frame(WINDOW_UPDATE, 0, 1, struct.pack("!I", MIB)))
        got = read_to_end(line)
        # The gateway has ended its side, and must not answer this with a reset.
        for _ in range(3):
            line.sendall(frame(WINDOW_UPDATE, 0, 0, struct.pack("!I", 1)))
            time.sleep(0.05)
    data_bytes = 0
    while got:
        size = int.from_bytes(got[:3])
        data_bytes += size if got[3] == DATA else 0
        got = got[9 + size :]
    assert data_bytes == 3 * 16384
