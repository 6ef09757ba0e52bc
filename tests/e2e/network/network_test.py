"""Guests reach what their policies allow, and nothing else. No reserved address is ever dialled."""

import base64
import hashlib
import http.server
import random
import socketserver

import pytest

from harness.api import ABSENT_TEMPLATE, unique
from harness.far_servers import Echo
from harness.island import OTHER_PUBLIC, PUBLIC, Island, give_names, policy
from harness.pools import await_pools, create_from_pool
from harness.settings import VMM
from harness.waiting import wait_until

NAMES = {
    "mirror.test": PUBLIC,
    "a.wild.test": PUBLIC,
    "wild.test": PUBLIC,
    "other.test": OTHER_PUBLIC,
    "local.test": "127.0.0.1",
}
MIRROR = {"domain": "mirror.test"}
ECHO_PORT = 7
PROXY_PORT = 3128
LARGE = random.Random(1).randbytes(8 * 1024 * 1024)


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = LARGE if self.path == "/large" else b"hello"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Proxy(socketserver.StreamRequestHandler):
    """Notes each request's head, and answers the tunnel itself."""

    def handle(self):
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        b"".join(iter(self.rfile.readline, b"\r\n"))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nproxied")


@pytest.fixture(scope="module")
def island():
    with Island() as island:
        for address in (PUBLIC, OTHER_PUBLIC, "127.0.0.1"):
            island.serve(socketserver.ThreadingTCPServer, (address, 80), Page)
        island.serve(socketserver.ThreadingTCPServer, (PUBLIC, ECHO_PORT), Echo)
        yield island


@pytest.fixture(scope="module")
def shore(island, module_workspace):
    give_names(module_workspace, NAMES)
    return module_workspace


@pytest.fixture(scope="module")
def island_server(shore):
    return shore.serve()


@pytest.fixture(scope="module")
def guest(island_server):
    return island_server.api.create()


def set_policy(sandbox, new):
    sandbox.update(network_policy={"mode": "set", "policy": new})


def fetch(sandbox, *hosts):
    """What each host's page says, or `-`."""
    script = "".join(f"curl -s {host} || printf -- -; echo; " for host in hosts)
    return sandbox.output_of(script).split()


def observed(sandbox):
    events = sandbox.api.list(f"{sandbox.path}/history", limit=7)
    return [event["data"] for event in events if event["type"] == "sandbox.network_observed"]


def attempts(sandbox):
    return {
        (row["transport"], row["name"], row["address"], row["port"], row["allowed"])
        for event in observed(sandbox)
        for row in event["attempts"]
    }


def test_nothing_leaves_by_default_and_the_attempts_are_recorded(island_server):
    sandbox = island_server.api.create()
    assert fetch(sandbox, PUBLIC, "mirror.test") == ["-", "-"]
    shown = sandbox.api.get(f"{sandbox.path}/network-policy").expect(200)
    assert shown == {"version": "v1", **policy()}
    stats = sandbox.api.get(f"{sandbox.path}/stats").expect(200)
    assert (stats["net_gateway_reachable"], stats["tcp_denied_connections"]) == (True, 1)
    sandbox.delete()
    wanted = {("tcp", "", PUBLIC, 80, False), ("dns", "mirror.test", "", 0, False)}
    wait_until(lambda: attempts(sandbox) == wanted, "both are in the history")


@pytest.mark.parametrize(
    ("rules", "reached", "refused"),
    [
        (policy({"ip": PUBLIC}), [PUBLIC], [OTHER_PUBLIC, "mirror.test"]),
        (policy({"cidr": "203.0.113.16/28"}), [OTHER_PUBLIC], [PUBLIC]),
        (policy({"domain": "Mirror.Test."}), ["mirror.test"], ["other.test", OTHER_PUBLIC]),
        (policy({"wildcard_domain": "*.wild.test"}), ["a.wild.test"], ["wild.test"]),
        (policy(MIRROR, deny=[{"ip": PUBLIC}]), [], ["mirror.test", PUBLIC]),
        (policy(default="allow", deny=[MIRROR]), ["other.test", OTHER_PUBLIC], ["mirror.test"]),
    ],
    ids=["ip", "cidr", "domain", "wildcard", "address denied", "open"],
)
def test_a_change_of_policy_binds_at_once(guest, rules, reached, refused):
    set_policy(guest, rules)
    assert fetch(guest, *reached, *refused) == ["hello"] * len(reached) + ["-"] * len(refused)


def test_an_allowed_name_with_a_reserved_address_is_not_answered(guest):
    set_policy(guest, policy({"domain": "local.test"}, default="allow"))
    assert guest.run(["getent", "hosts", "local.test"]).ending == ("exited", 2)


def test_bytes_arrive_whole_in_both_directions(guest):
    set_policy(guest, policy(MIRROR))
    echo = (
        "import socket, sys, threading\n"
        f"line = socket.create_connection(('mirror.test', {ECHO_PORT}))\n"
        "def send(): line.sendall(sys.stdin.buffer.read()); line.shutdown(socket.SHUT_WR)\n"
        "threading.Thread(target=send).start()\n"
        "sys.stdout.buffer.write(line.makefile('rb').read())"
    )
    script = 'curl -s mirror.test/large | python3 -c "$0" | md5sum'
    assert guest.output_of(["sh", "-c", script, echo]).split()[0] == hashlib.md5(LARGE).hexdigest()
    assert guest.api.get(f"{guest.path}/stats").expect(200)["network_rx_bytes"] >= 2 * len(LARGE)


def test_usage_has_what_has_passed_the_gateway(island_server):
    sandbox = island_server.api.create(network_policy=policy(MIRROR))
    sandbox.output_of("curl -s -o /dev/null mirror.test/large")
    sandbox.delete()
    usage = sandbox.api.get(f"{sandbox.path}/usage").expect(200)["usage"]
    assert len(LARGE) < usage["network_received_bytes"] < len(LARGE) + 4096
    assert 0 < usage["network_sent_bytes"] < 4096


def test_a_connection_is_cut_when_its_permission_goes(guest):
    set_policy(guest, policy(MIRROR))
    script = f"exec 3<>/dev/tcp/mirror.test/{ECHO_PORT}; echo open >&3; cat <&3"
    stream = guest.command(["bash", "-c", script]).attach().read_until_stdout(b"open\n")
    guest.update(network_policy={"mode": "inherit_template_default"})
    assert b"reset" in stream.finish().stderr


def test_a_flood_becomes_a_few_small_events(island_server):
    sandbox = island_server.api.create()
    flood = (
        "import socket\n"
        "for port in range(1000, 1300):\n"
        f"    try: socket.create_connection(('{PUBLIC}', port)).recv(1)\n"
        "    except ConnectionError: pass"
    )
    sandbox.output_of(["python3", "-c", flood])
    sandbox.delete()

    def counted():
        events = observed(sandbox)
        rows = [row for event in events for row in event["attempts"]]
        return sum(row["count"] for row in rows) + sum(event["other_denied"] for event in events)

    wait_until(lambda: counted() == 300, "every attempt is counted")
    assert all(len(event["attempts"]) <= 16 for event in observed(sandbox))
    assert any(event["other_denied"] for event in observed(sandbox))


@pytest.mark.lab
def test_it_works_from_the_pool_and_after_a_wake_a_fork_and_a_crash(shore):
    server = shore.serve(data_dir="lives", warm=1)
    await_pools(server, 1)
    sandbox = create_from_pool(server, network_policy=policy(MIRROR))
    assert fetch(sandbox, "mirror.test") == ["hello"]
    sandbox.do("suspend")
    sandbox.do("wake")
    # At the address that it was told before, as a program with a cache would.
    assert fetch(sandbox, f"--resolve mirror.test:80:{PUBLIC} mirror.test") == ["hello"]
    (child,) = sandbox.fork()
    server.crash_and_restart()
    for each in (sandbox, child):
        assert fetch(each, "mirror.test", OTHER_PUBLIC) == ["hello", "-"]
        each.delete()
    assert ("tcp", "mirror.test", PUBLIC, 80, True) in attempts(sandbox)


def test_an_operator_can_open_the_default_and_name_a_reserved_address(shore):
    config = shore.root / "open.toml"
    config.write_text('internet = true\nallow-private = ["127.0.0.1"]\n')
    api = shore.serve(data_dir="open", config=config).api
    assert fetch(api.create(), "local.test", "mirror.test") == ["hello", "hello"]
    assert fetch(api.create(network_policy=policy()), "local.test") == ["-"]


def test_a_proxy_gets_the_name_even_if_the_host_cannot_look_it_up(island, shore):
    proxy = island.serve(socketserver.ThreadingTCPServer, (OTHER_PUBLIC, PROXY_PORT), Proxy)
    proxy.heads = []
    server = shore.serve(data_dir="proxied", egress_proxy=f"http://me:pw@other.test:{PROXY_PORT}")
    sandbox = server.api.create(network_policy=policy({"domain": "far.test"}, {"ip": PUBLIC}))
    assert fetch(sandbox, "far.test", PUBLIC, OTHER_PUBLIC) == ["proxied", "proxied", "-"]
    assert [head.split()[1] for head in proxy.heads] == ["far.test:80", f"{PUBLIC}:80"]
    assert f"Basic {base64.b64encode(b'me:pw').decode()}" in proxy.heads[0]


@pytest.mark.parametrize("flag", ["--internet", "--allow=mirror.test"])
def test_run_takes_one_flag(shore, flag):
    done = shore.run("run", flag, "--", "curl", "-s", "mirror.test")
    assert (done.returncode, done.stdout) == (0, b"hello"), done.stderr


@pytest.mark.skipif(VMM == "firecracker", reason="with --jail off, Firecracker has no tap device")
def test_a_server_with_no_network_refuses_a_policy_that_needs_one(shore):
    api = shore.serve(data_dir="bare", jail="off").api
    body = {"template": ABSENT_TEMPLATE, "network_policy": policy(MIRROR)}
    assert api.post("/v1/sandboxes", body, key=unique()).refusal == (412, "failed_precondition")


@pytest.mark.parametrize(
    "wrong",
    [policy({"ip": "mirror.test"}), {"egress": {"default_action": "deny", "alow": []}}],
    ids=["bad destination", "unknown key"],
)
def test_a_policy_that_would_not_do_what_it_says_is_refused(guest, wrong):
    refused = guest.patch(network_policy={"mode": "set", "policy": wrong})
    assert refused.refusal == (400, "invalid_request")
