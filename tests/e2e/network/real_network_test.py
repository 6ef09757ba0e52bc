"""A guest's network behaves like a real one, and a name's rule opens only that name."""

import errno
import http.client
import http.server
import json
import random
import resource
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import dns.flags
import dns.query
import dns.rcode
import pytest

from harness.far_servers import (
    DatagramEcho,
    DatagramServer,
    Echo,
    Greeter,
    NeverCloses,
    TcpServer,
    name_server,
)
from harness.guest_network import GuestNetwork, read_to_end
from harness.https_site import Authority, Site
from harness.island import OTHER_PUBLIC, PUBLIC, PUBLIC_V6, Island, give_name_server, policy
from harness.waiting import wait_until

ECHO_PORT = 7
GREETER_PORT = 25
SILENT_PORT = 9
CLOSED_PORT = 81
LONG_TEXTS = [f'"{letter * 250}"' for letter in "abcd"]
RECORDS = {
    ("good.test", "A"): [PUBLIC],
    ("good.test", "AAAA"): [PUBLIC_V6],
    ("good.test", "MX"): ["10 mail.good.test."],
    ("good.test", "TXT"): ['"v=spf1 -all"'],
    ("long.good.test", "TXT"): LONG_TEXTS,
    ("_xmpp._tcp.good.test", "SRV"): ["0 5 5222 chat.good.test."],
    ("www.good.test", "CNAME"): ["good.test."],
    ("neighbour.test", "A"): [PUBLIC],
    ("neighbour.test", "TXT"): ['"private"'],
    ("half-dead.test", "A"): [OTHER_PUBLIC, PUBLIC],
    ("six.test", "AAAA"): [PUBLIC_V6],
}
GOOD = {"domain": "good.test"}
BELOW_GOOD = {"wildcard_domain": "*.good.test"}


class HostPage(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        host = self.headers.get("Host", "").encode()
        self.server.hosts.append(host)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(host), host))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def island():
    with Island() as island:
        island.hosts = []
        for address in (PUBLIC, PUBLIC_V6):
            island.serve(TcpServer, (address, 80), HostPage).hosts = island.hosts
            island.serve(TcpServer, (address, ECHO_PORT), Echo)
            island.serve(DatagramServer, (address, ECHO_PORT), DatagramEcho)
        island.serve(TcpServer, (PUBLIC, GREETER_PORT), Greeter)
        island.serve(NeverCloses, (PUBLIC, SILENT_PORT), None)
        for kind in (TcpServer, DatagramServer):
            island.serve(kind, (OTHER_PUBLIC, 53), name_server(RECORDS))
        yield island


@pytest.fixture(scope="module")
def site(island, module_workspace):
    authority = Authority(module_workspace.root / "authority")
    return Site(island, PUBLIC, authority, ["good.test", "neighbour.test"])


@pytest.fixture(scope="module")
def island_server(island, module_workspace):
    give_name_server(module_workspace, OTHER_PUBLIC)
    return module_workspace.serve()


@pytest.fixture(scope="module")
def network(island_server):
    return GuestNetwork(island_server, island_server.api.create())


@pytest.fixture
def fresh_network(island_server):
    """For a test that reads the record, which comes only once a minute after a burst."""
    sandbox = island_server.api.create()
    yield GuestNetwork(island_server, sandbox)
    sandbox.delete()


def request(host):
    return b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host.encode()


def get(line, sent):
    line.sendall(sent)
    answer = http.client.HTTPResponse(line)
    answer.begin()
    return answer.read().decode()


IN_THE_GUEST = f"""
import json, socket, sys, urllib.request

def outcome(work):
    try:
        return work()
    except OSError as error:
        return type(error).__name__

def datagram(address, payload=b"ping"):
    line = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    line.connect((address, {ECHO_PORT}))
    line.send(payload)
    return line.recv(65535) == payload

def open_and_close():
    with socket.create_connection(("{PUBLIC}", {SILENT_PORT})) as line:
        return line.recv(1)

def page(host):
    return urllib.request.urlopen("http://" + host).read().decode()

print(json.dumps({{
    "closed": outcome(lambda: socket.create_connection(("{PUBLIC}", {CLOSED_PORT}))),
    "denied": outcome(lambda: socket.create_connection(("198.51.100.1", 80))),
    "half dead": outcome(lambda: page("half-dead.test")),
    "six": outcome(lambda: page("six.test")),
    "udp": [outcome(lambda: datagram(each)) for each in ("{PUBLIC}", "{PUBLIC_V6}")],
    "large udp": outcome(lambda: datagram("{PUBLIC}", bytes(20000))),
    "denied udp": [outcome(lambda: datagram(each)) for each in ("198.51.100.1", "2001:db8:1::1")],
    "opened": sum(open_and_close() == b"!" for _ in range(700)),
}}))
"""


@pytest.mark.lab
def test_programs_in_the_guest_find_the_network_as_they_would_outside(network):
    names = [{"domain": "half-dead.test"}, {"domain": "six.test"}]
    network.set_policy(policy({"ip": PUBLIC}, {"ip": PUBLIC_V6, "ports": [ECHO_PORT]}, *names))
    assert json.loads(network.sandbox.output_of(["python3", "-c", IN_THE_GUEST])) == {
        "closed": "ConnectionRefusedError",
        "denied": "ConnectionRefusedError",
        "half dead": "half-dead.test",
        "six": "six.test",
        "udp": [True, True],
        "large udp": True,
        "denied udp": ["ConnectionRefusedError"] * 2,
        "opened": 700,
    }


def test_connections_that_only_the_peer_keeps_open_make_room_for_new_ones(network):
    # The peer is in this process, which may have begun with a limit of 1,024 descriptors.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    network.set_policy(policy({"ip": PUBLIC}))
    with network.connect(PUBLIC, ECHO_PORT) as kept:
        for _ in range(1100):
            with network.connect(PUBLIC, SILENT_PORT) as line:
                assert line.recv(1) == b"!"
        kept.sendall(b"\0still here")
        assert kept.recv(99) == b"\0still here"


def test_an_address_where_nothing_answers_is_unreachable(network):
    network.set_policy(policy(default="allow"))
    with pytest.raises(OSError, match=rf"\[Errno {errno.EHOSTUNREACH}\]"):
        network.connect("198.51.100.1", 80)  # The island has no route there.


@pytest.mark.lab
@pytest.mark.parametrize("query", [dns.query.udp, dns.query.tcp])
def test_allowed_names_have_all_their_records(network, query):
    network.set_policy(policy(GOOD, BELOW_GOOD))
    for (name, kind), texts in RECORDS.items():
        if name.endswith("good.test") and texts != LONG_TEXTS:
            (found,) = network.ask(name, kind, query).answer
            assert [record.to_text() for record in found] == texts
    assert network.ask("neighbour.test", "TXT", query).rcode() == dns.rcode.NXDOMAIN
    assert network.ask("absent.good.test", "MX", query).rcode() == dns.rcode.NXDOMAIN


def test_a_long_answer_comes_over_tcp_from_whatever_server_is_asked(network):
    network.set_policy(policy(BELOW_GOOD))
    assert network.ask("long.good.test", "TXT", server="198.51.100.53").flags & dns.flags.TC
    (found,) = network.ask("long.good.test", "TXT", dns.query.tcp, "198.51.100.53").answer
    assert sorted(record.to_text() for record in found) == LONG_TEXTS


def test_a_domains_rule_covers_its_service_records(network):
    network.set_policy(policy(GOOD))
    assert network.ask("_xmpp._tcp.good.test", "SRV").answer
    assert not network.ask("www.good.test", "CNAME").answer


def test_a_names_rule_opens_no_other_site_at_its_address(fresh_network, island, site):
    network = fresh_network
    network.set_policy(policy(GOOD))
    island.hosts.clear()
    with network.connect_tls("good.test") as line:
        assert "good.test" in get(line, request("good.test"))
    for name in ("neighbour.test", None):
        with pytest.raises((ConnectionError, ssl.SSLError)):
            network.connect_tls("good.test", name=name)
    for wrong in (
        request("neighbour.test"),
        request(PUBLIC),
        b"GET / HTTP/1.0\r\n\r\n",
        b"\r\n" + request("neighbour.test"),
        b"GET http://neighbour.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n",
        b"POST /\r\nHost: neighbour.test\r\n\r\n",
        b"GET / RTSP/1.0\r\nHost: neighbour.test\r\n\r\n",
        b"GET / HTTP/1.1\nHost: neighbour.test\n\n",
    ):
        for first in ([], [request("good.test")]):
            with network.connect("good.test", 80) as line:
                assert [get(line, each) for each in first] == ["good.test"] * len(first)
                with pytest.raises(ConnectionError):
                    get(line, wrong)
    with network.connect("good.test", 80) as line:
        twice = b"GET / HTTP/1.1\r\nHost: good.test\r\nHost: neighbour.test\r\n\r\n"
        assert "cannot tell which host" in get(line, twice)
    assert set(island.hosts) == {b"good.test"}
    for port in (80, 443):
        network.await_row(name="neighbour.test", address=PUBLIC, port=port, allowed=False)


def test_a_first_line_that_is_sent_slowly_is_not_let_through(network, island):
    network.set_policy(policy(GOOD))
    with network.connect("good.test", ECHO_PORT) as line:
        line.sendall(b"GET / HT")
        assert line.recv(99) == b"GET / HT"
        with pytest.raises(ConnectionError):
            get(line, b"TP/1.1\r\nHost: neighbour.test\r\n\r\n")


def test_other_protocols_work_by_name_whoever_speaks_first(network):
    network.set_policy(policy(GOOD))
    with network.connect("good.test", GREETER_PORT) as line:
        assert line.recv(99) == b"220 ready\r\n"
        line.sendall(b"EHLO guest\r\n")
        line.shutdown(socket.SHUT_WR)
        assert read_to_end(line) == b"EHLO guest\r\n"
    with network.connect("good.test", ECHO_PORT) as line:
        for word in (b"ping", b"pong"):
            line.sendall(word)
            assert line.recv(99) == word


def test_bytes_after_an_urgent_one_arrive(network):
    network.set_policy(policy(GOOD))
    with network.connect("good.test", ECHO_PORT) as line:
        line.sendall(b"\0")
        assert line.recv(1) == b"\0"
        line.send(b"!", socket.MSG_OOB)
        line.sendall(b"after")
        line.shutdown(socket.SHUT_WR)
        assert read_to_end(line) == b"!after"


def test_udp_passes_to_an_address_but_not_to_a_name(fresh_network):
    network = fresh_network
    network.set_policy(policy({"ip": PUBLIC}))
    with network.connect(PUBLIC, ECHO_PORT, socket.SOCK_DGRAM) as line:
        line.send(b"ping")
        assert line.recv(99) == b"ping"
        network.set_policy(policy(GOOD))
        assert network.addresses("good.test") == [PUBLIC]
        line.send(b"ping")
        with pytest.raises(ConnectionRefusedError):
            line.recv(99)
    network.await_row(transport="udp", allowed=True, port=ECHO_PORT, sent_bytes=4, received_bytes=4)
    network.await_row(transport="udp", allowed=False, name="good.test")


def test_a_rule_with_ports_opens_only_those(network):
    network.set_policy(policy({**GOOD, "ports": [80]}))
    with network.connect("good.test", 80) as line:
        assert get(line, request("good.test")) == "good.test"
    with pytest.raises(ConnectionRefusedError):
        network.connect("good.test", ECHO_PORT)


def test_bytes_are_recorded_and_arrive_whole_under_a_bandwidth_limit(fresh_network):
    network = fresh_network
    network.set_policy({**policy(GOOD), "bandwidth_mbit": 8})
    payload = b"\0" + random.Random(1).randbytes(1_500_000)
    began = time.monotonic()
    with network.connect("good.test", ECHO_PORT) as line, ThreadPoolExecutor(1) as pool:
        echoed = pool.submit(read_to_end, line)
        line.sendall(payload)
        line.shutdown(socket.SHUT_WR)
        assert echoed.result() == payload
    # A slow machine can only make this truer.
    assert len(payload) < (time.monotonic() - began + 0.2) * 1_000_000

    def recorded(way):
        return sum(row[way] for row in network.observed() if row["name"] == "good.test")

    wait_until(lambda: recorded("received_bytes") == len(payload), "the bytes are recorded")
    assert recorded("sent_bytes") == len(payload)


def test_a_guest_over_its_bandwidth_loses_datagrams(network):
    network.set_policy({**policy({"ip": PUBLIC}), "bandwidth_mbit": 1})
    stats = f"{network.sandbox.path}/stats"
    before = network.sandbox.api.get(stats).expect(200)["network_tx_bytes"]
    began = time.monotonic()
    with network.connect(PUBLIC, ECHO_PORT, socket.SOCK_DGRAM) as line:
        line.send(b"first")
        line.recv(99)
        # Each round is a second's worth. A look-up behind it shows that the gateway has read it.
        for _ in range(60):
            for _ in range(5):
                line.send(bytes(25_000))
            network.ask("good.test")
    passed = network.sandbox.api.get(stats).expect(200)["network_tx_bytes"] - before
    assert 25_000 < passed < (time.monotonic() - began + 1) * 125_000


def test_a_burst_of_look_ups_keeps_every_name(fresh_network):
    names = {f"host{number}.denied.test" for number in range(600)}
    for name in names:
        fresh_network.ask(name)

    def recorded():
        rows = fresh_network.observed() + fresh_network.observed("other_hosts")
        return {row.get("name") or row["host"] for row in rows}

    wait_until(lambda: recorded() == names, "every name is in the history")
