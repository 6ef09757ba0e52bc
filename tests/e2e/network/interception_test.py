"""What the gateway does to intercepted HTTPS. The clients run on the host, in the VM's network."""

import base64
import gzip
import http.client
import http.server
import json
import queue
import select
import socket
import socketserver
import threading

import pytest
import websockets.sync.client
import websockets.sync.server

from harness.api import Sandbox
from harness.far_servers import Greeter, TcpServer
from harness.guest_network import GuestNetwork
from harness.http2_server import Http2Handler
from harness.https_site import Authority, Site
from harness.island import OTHER_PUBLIC, PUBLIC, Island, give_names, policy
from harness.route_walk import e2b

VALUE = "s3cret-value-0123456789"
MASK = "*" * len(VALUE)
NAMES = {
    "api.test": PUBLIC,
    "neighbour.test": PUBLIC,
    "plain.test": PUBLIC,
    "bad.test": OTHER_PUBLIC,
}
ODD_PORT, HTTP2_PORT, CLEAR_HTTP2_PORT, SOCKET_PORT, GREETER_PORT = 444, 445, 446, 447, 448
MIB = 1024 * 1024


class OddAnswers(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        self.request = self.server.context.wrap_socket(self.request, server_side=True)
        super().setup()

    def log_message(self, *_):
        pass

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_GET(self):
        token = self.headers["Authorization"].encode()
        if self.path == "/steps":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for step in iter(self.server.steps.get, None):
                self.chunk(step)
            self.wfile.write(b"0\r\n\r\n")
        elif self.path == "/split":
            head = b"HTTP/1.1 200 %s\r\nX-Echo: %s\r\nTransfer-Encoding: chunked\r\n\r\n"
            chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in token)
            self.wfile.write(head % (token, token) + chunks + b"0\r\nX-Last: %s\r\n\r\n" % token)
        elif self.path == "/large":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (256 * MIB))
            for _ in range(256):
                self.wfile.write(bytes(MIB))
        else:
            body = gzip.compress(token if self.path == "/gzip-echo" else b"a file", mtime=0)
            head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n"
            self.wfile.write(head % len(body) + body)

    def do_PUT(self):
        left = size = int(self.headers["Content-Length"])
        while left:
            left -= len(self.rfile.read(min(left, MIB)))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n%d" % size)
        self.close_connection = True


class TlsGreeter(Greeter):
    def setup(self):
        self.request = self.server.context.wrap_socket(self.request, server_side=True)


class TlsSocks(socketserver.BaseRequestHandler):
    """A SOCKS5 proxy behind TLS, which leads every connection to the site."""

    def handle(self):
        near = self.server.context.wrap_socket(self.request, server_side=True)
        near.recv(99)
        near.sendall(b"\5\0")
        self.server.asked.append(near.recv(300))
        near.sendall(b"\5\0\0\3\1x\0\0")
        with self.server.island.far_side(socket.create_connection, (PUBLIC, 443)) as far:
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                (far if source is near else near).sendall(data)


def talk(line):
    line.send(line.request.headers["Authorization"])
    for message in line:
        line.send(message)


@pytest.fixture(scope="module")
def authority(module_workspace):
    return Authority(module_workspace.root / "authority")


@pytest.fixture(scope="module")
def island(authority):
    with Island() as island:
        hosts = ["api.test", "neighbour.test", "plain.test"]
        island.site = Site(island, PUBLIC, authority, hosts)
        island.odd = island.serve(TcpServer, (PUBLIC, ODD_PORT), OddAnswers)
        island.odd.context, island.odd.steps = authority.context_for(hosts), queue.Queue()
        island.serve(TcpServer, (PUBLIC, GREETER_PORT), TlsGreeter).context = island.odd.context
        island.http2_requests = []
        island.serve(TcpServer, (PUBLIC, CLEAR_HTTP2_PORT), Http2Handler).requests = []
        secure = island.serve(TcpServer, (PUBLIC, HTTP2_PORT), Http2Handler)
        secure.context, secure.requests = authority.context_for(hosts), island.http2_requests
        secure.context.set_alpn_protocols(["h2"])
        yield island


@pytest.fixture(scope="module")
def island_server(island, authority, module_workspace):
    give_names(module_workspace, NAMES)
    server = module_workspace.serve(env=authority.env)
    secret = {"value": VALUE, "hosts": ["api.test", "bad.test"]}
    assert server.api.request("PUT", "/v1/secrets/TOKEN", secret).status in {200, 201}
    return server


def start(server, **more):
    rules = policy({"domain": "neighbour.test"}, {"domain": "plain.test"}) | more
    sandbox = server.api.create(secrets=[{"name": "TOKEN"}], network_policy=rules)
    network = GuestNetwork(server, sandbox)
    network.placeholder = sandbox.output_of("printf %s $TOKEN")
    return network


@pytest.fixture(scope="module")
def network(island_server):
    return start(island_server)


def send(network, path, port=443, host="api.test", method="GET", **headers):
    client = http.client.HTTPConnection(host, port)
    client.default_port = 443
    client.sock = network.connect_tls(host, port)
    client.request(method, path, headers={"Authorization": network.placeholder, **headers})
    return client.getresponse()


def curl(network, url, *options, **more):
    host, port = url.split("/")[2].split(":")
    network.addresses(host)
    route = ["--resolve", f"{host}:{port}:{NAMES[host]}"]
    header = ["-H", f"Authorization: {network.placeholder}"]
    return network.run("curl", "-sSk", *route, *header, *options, url, **more)


def test_the_value_reaches_its_host_and_is_recorded_without_query_or_value(island_server, island):
    network = start(island_server)
    answer = send(network, "/repos/app?key=private-query", Other=network.placeholder)
    assert json.load(answer)["headers"]["authorization"] == MASK
    seen = island.site.requests[-1].headers
    assert (seen["authorization"], seen["other"]) == (VALUE, network.placeholder)
    (row,) = network.await_row("requests", name="api.test")
    assert row == {
        "name": "api.test",
        "method": "GET",
        "path": "/repos/app",
        "status": 200,
        "secrets": ["TOKEN"],
        "count": 1,
    }
    network.sandbox.delete()


def test_basic_authentication_is_masked_in_the_form_that_was_sent(network, island):
    login = base64.b64encode(f"me:{network.placeholder}".encode()).decode()
    answer = json.load(send(network, "/", Authorization=f"Basic {login}"))
    assert island.site.requests[-1].token == VALUE
    assert set(answer["headers"]["authorization"].removeprefix("Basic ")) == {"*"}


def test_no_other_host_gets_it_even_at_the_same_address(network, island):
    before = len(island.site.requests)
    assert send(network, "/", Host="neighbour.test").status == 421
    assert send(network, "https://neighbour.test/", Host="api.test").status == 400
    assert len(island.site.requests) == before
    send(network, "/", host="neighbour.test", Host="api.test").read()
    assert island.site.requests[-1].headers["authorization"] == network.placeholder


@pytest.mark.parametrize("fault", ["unknown authority", "wrong name"])
def test_a_server_whose_certificate_fails_gets_nothing(network, island, authority, tmp_path, fault):
    is_unknown = fault == "unknown authority"
    issuer, port = (Authority(tmp_path / "rogue"), 443) if is_unknown else (authority, 444)
    site = Site(island, OTHER_PUBLIC, issuer, ["bad.test" if is_unknown else "x.test"], port=port)
    answer = send(network, "/", port, "bad.test")
    assert answer.status == 502
    assert b"its certificate is not trusted" in answer.read()
    assert site.requests == []


def test_only_hosts_with_a_rule_are_intercepted_unless_the_policy_asks_for_all(
    island_server, network
):
    def is_intercepted(network, host, port=443):
        with network.connect_tls(host, port) as line:
            return b"Airlock authority" in line.getpeercert(binary_form=True)

    hosts = ["api.test", "neighbour.test", "plain.test"]
    assert [is_intercepted(network, host) for host in hosts] == [True, False, False]
    exempt = [{"domain": "plain.test"}]
    other = start(island_server, tls_interception="on", tls_interception_exemptions=exempt)
    assert [is_intercepted(other, host) for host in hosts] == [True, True, False]
    with other.connect_tls("neighbour.test", GREETER_PORT) as line:
        assert line.recv(99) == b"220 ready\r\n"
        line.sendall(b"QUIT\r\n")
        assert line.recv(99) == b"QUIT\r\n"
    other.sandbox.delete()


def test_an_echo_is_masked_in_every_part_of_an_answer(network):
    shown = curl(network, f"https://api.test:{ODD_PORT}/split", "-i").stdout.decode()
    assert shown.count(MASK) == 4
    assert VALUE[:4] not in shown


def test_a_compressed_file_passes_unchanged_but_a_compressed_echo_does_not(network):
    assert send(network, "/gzip", ODD_PORT).read() == gzip.compress(b"a file", mtime=0)
    done = curl(network, f"https://api.test:{ODD_PORT}/gzip-echo")
    assert (done.returncode != 0, done.stdout) == (True, b"")


def test_each_step_of_a_streamed_answer_arrives_before_the_next_is_sent(network, island):
    answer = send(network, "/steps", ODD_PORT)
    for step in (b"data: one\n\n", b"word"):
        island.odd.steps.put(step)
        assert answer.read(len(step)) == step
    island.odd.steps.put(None)
    assert answer.read() == b""


def test_a_web_socket_carries_the_value_and_messages_both_ways(network, island):
    def listen():
        return websockets.sync.server.serve(talk, PUBLIC, SOCKET_PORT, ssl=island.odd.context)

    with island.far_side(listen) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with websockets.sync.client.connect(
            f"ws://api.test:{SOCKET_PORT}",
            sock=network.connect_tls("api.test", SOCKET_PORT),
            additional_headers={"Authorization": network.placeholder},
        ) as line:
            assert line.recv(30) == MASK
            for message in ("hello", bytes(500_000)):
                line.send(message)
                assert line.recv(30) == message


def test_http2_carries_the_value_and_masks_its_echoes(network, island):
    url = f"https://api.test:{HTTP2_PORT}/echo"
    shown = curl(network, url, "--http2", "-i", "-d", "body").stdout.decode()
    assert shown.startswith("HTTP/2 200")
    assert (shown.count(MASK), shown.count(VALUE)) == (3, 0)
    seen = island.http2_requests[-1]
    assert (seen["authorization"], seen["body_bytes"]) == (VALUE, 4)
    refused = curl(network, url, "--http2", "-i", "-H", "Host: neighbour.test")
    assert refused.stdout.startswith(b"HTTP/2 421")
    assert island.http2_requests[-1] is seen


def test_many_http2_streams_share_a_connection(network):
    url = f"https://api.test:{HTTP2_PORT}/bytes/[100001-100200]"
    assert len(curl(network, url, "--http2", "--parallel").stdout) == sum(range(100_001, 100_201))


def test_http2_without_tls_is_held_to_its_name_too(network):
    url = f"http://plain.test:{CLEAR_HTTP2_PORT}/bytes/3"
    assert curl(network, url, "--http2-prior-knowledge").stdout == bytes(3)
    refused = curl(network, url, "--http2-prior-knowledge", "-H", "Host: other.test")
    assert (refused.returncode != 0, refused.stdout) == (True, b"")


def test_large_bodies_pass_in_flat_server_memory(network, island_server, tmp_path):
    upload = tmp_path / "upload"
    with upload.open("wb") as file:
        file.truncate(128 * MIB)
    old, new = (f"https://api.test:{port}" for port in (ODD_PORT, HTTP2_PORT))
    counted = ["-o", "/dev/null", "-w", "%{size_download}", "--limit-rate", "200M"]
    most = before = island_server.memory_bytes()
    is_done = threading.Event()

    def watch():
        nonlocal most
        while not is_done.wait(0.02):
            most = max(most, island_server.memory_bytes())

    threading.Thread(target=watch, daemon=True).start()
    try:
        assert int(curl(network, f"{old}/large", *counted).stdout) == 256 * MIB
        assert int(curl(network, f"{old}/upload", "-T", upload).stdout) == 128 * MIB
        assert int(curl(network, f"{new}/bytes/{128 * MIB}", *counted).stdout) == 128 * MIB
        assert (
            json.loads(curl(network, f"{new}/up", "-T", upload).stdout)["body_bytes"] == 128 * MIB
        )
    finally:
        is_done.set()
    assert most - before < 32 * MIB


def test_an_open_connection_gets_a_new_value_at_once_and_none_once_it_is_removed(
    island_server, island
):
    def set_value(value):
        island_server.api.request(
            "PUT", "/v1/secrets/ROTATED", {"value": value, "hosts": ["api.test"]}
        )

    def sent():
        client.request("GET", "/", headers={"Authorization": placeholder})
        client.getresponse().read()
        return island.site.requests[-1].headers["authorization"]

    set_value("the-first-value")
    rules = policy({"domain": "api.test"})
    sandbox = island_server.api.create(secrets=[{"name": "ROTATED"}], network_policy=rules)
    placeholder = sandbox.output_of("printf %s $ROTATED")
    client = http.client.HTTPConnection("api.test")
    client.sock = GuestNetwork(island_server, sandbox).connect_tls("api.test")
    assert sent() == "the-first-value"
    set_value("the-second-value")
    assert sent() == "the-second-value"
    island_server.api.request("DELETE", "/v1/secrets/ROTATED")
    assert sent() == placeholder
    client.close()
    sandbox.delete()


def create_through_e2b(server, **network):
    before = set(server.api.sandbox_ids())
    closed = {"allowOut": ["api.test"], "denyOut": ["0.0.0.0/0"]}
    e2b(server.api, "POST", "/sandboxes", {"templateID": "seed", "network": closed | network})
    (made,) = set(server.api.sandbox_ids()) - before
    return GuestNetwork(server, Sandbox(server.api, {"sandbox_id": made}))


def test_interception_works_through_a_proxy_that_speaks_tls_itself(island_server, island, tmp_path):
    own = Authority(tmp_path / "own")
    proxy = island.serve(TcpServer, (OTHER_PUBLIC, 1080), TlsSocks)
    proxy.context, proxy.island, proxy.asked = own.context_for(["proxy.test"]), island, []
    rules = {"api.test": [{"transform": {"headers": {"Key": "added"}}}]}
    for name, is_trusted in (("proxy.test", True), ("other.test", False)):
        tls = {"enabled": True, "serverName": name, "caCert": own.pem.decode()}
        settings = {"address": f"{OTHER_PUBLIC}:1080", "tls": tls}
        network = create_through_e2b(island_server, rules=rules, egressProxy=settings)
        network.placeholder = ""
        if is_trusted:
            assert json.load(send(network, "/"))["headers"]["key"] == "added"
        else:
            with pytest.raises(ConnectionRefusedError):
                send(network, "/")
        network.sandbox.delete()
    assert proxy.asked == [b"\5\1\0\3\x08api.test\x01\xbb"]


def test_with_its_own_dns_a_guest_reaches_the_allowed_name_whatever_it_dials(island_server):
    network = create_through_e2b(island_server, dnsServers=[])
    with network.connect_tls("198.51.100.9", name="api.test") as line:
        assert b"api.test" in line.getpeercert(binary_form=True)
    with pytest.raises(OSError, match=r"reset|EOF"):
        network.connect_tls("198.51.100.9", name="neighbour.test")
    network.sandbox.delete()
