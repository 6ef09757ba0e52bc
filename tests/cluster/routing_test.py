"""Any node answers any request, by passing it to the node that it belongs to."""

import contextlib
import hashlib
import http.client
import json
import signal
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import images
from harness.api import TEMPLATE, WAIT, Sandbox, bearer, unique, unknown_id
from harness.contract import ROOT
from harness.files import Files
from harness.guest_site import BLOCK, MIB, WEB_PORT
from harness.ports import Port, fetch, json_of, start_site
from harness.route_walk import e2b, hex_digits_of, send
from harness.sockets import Session, Socket, open_socket, shell_session
from harness.tenants import api_for, api_with, set_limits
from harness.waiting import DEADLINE_SECONDS, at_once, wait_until

NO_TOKEN = {"Authorization": None}


@pytest.fixture(scope="module")
def website(shared_cluster):
    """It is on the first node."""
    sandbox = start_site(shared_cluster.nodes[0].create())
    yield sandbox
    sandbox.delete()


@pytest.fixture
def remote(cluster, website):
    return cluster.nodes[1].view(website)


@pytest.fixture
def public(remote):
    return Port(remote, WEB_PORT, "public")


def test_an_answer_is_the_owners_own(website, remote):
    assert remote.read() == website.read()
    assert remote.read()["node"] == "a"
    assert {each["id"]: each["node"] for each in remote.api.list("/v1/sandboxes")}[
        website.id
    ] == "a"
    assert remote.await_create()["target_id"] == website.id
    heads = [each.api.request("HEAD", f"/api{website.path}").headers for each in (website, remote)]
    assert heads[0]["Content-Length"] == heads[1]["Content-Length"] != "0"
    assert remote.api.get(website.path, headers=NO_TOKEN).refusal == (401, "unauthorized")
    for path in (f"/v1/sandboxes/{unknown_id('sbx')}", f"/v1/operations/{unknown_id('op')}"):
        assert remote.api.get(path).refusal == (404, "not_found")
    assert remote.api.get("/v1/sandboxes/nonsense").refusal == (400, "invalid_request")


def test_another_tenant_finds_nothing(cluster, website):
    stranger = api_with(cluster.nodes[1], api_for(cluster.nodes[2], unique()).token)
    assert stranger.get(website.path).refusal == (404, "not_found")


def test_a_command_keeps_its_request_id_and_writes_nothing_to_etcd(cluster, website, remote):
    def records():
        entries = cluster.etcd.entries("").items()
        return {key: value for key, value in entries if not key.startswith(("alive/", "files/"))}

    before = records()
    created = remote.post_command("echo out; exit 3")
    command = cluster.nodes[2].view(website).existing_command(created.expect(201)["session_id"])
    stream = command.attach().finish()
    assert (stream.stdout, stream.ending) == (b"out\n", ("exited", 3))
    assert stream.named("attached")[0].data["current_node_id"] == "a"
    first = next(
        e for e in website.api.list(f"{website.path}/history") if e["stream"] == command.id
    )
    assert first["request_id"] == created.headers["x-request-id"]
    assert records() == before


def test_a_web_socket_may_send_its_token_late(remote):
    session = shell_session(remote, "read line; echo got $line", stdin=True)
    socket = Socket(remote.api, session.attach_path)
    socket.raw.send(json.dumps({"type": "attach", "token": session.token}))
    socket.type(b"this\n")
    assert (socket.finish().output(), socket.exit_code) == (b"got this\n", 0)


def test_a_guest_sees_the_same_request_through_any_node(website, public):
    direct = Port(website, WEB_PORT, "public")
    request = {"method": "PUT", "body": b"body", "headers": {"Host": public.host, "X-Own": "1"}}
    assert json_of(public.by_host("/a%20b?c", **request)) == json_of(
        direct.by_host("/a%20b?c", **request)
    )
    echo = open_socket(public.api, "/socket", host=public.host, subprotocols=["chat"])
    echo.send("ping")
    assert [echo.recv(DEADLINE_SECONDS) for _ in range(2)] == ["chat", "ping"]
    echo.close()


def test_a_guests_half_close_passes_through_any_node(public):
    public.check_half_close(public.upgraded_to_half_close())


def test_a_private_port_takes_its_own_tokens(remote):
    port = Port(remote, WEB_PORT, "private")
    assert port.by_host().status == 401
    cookie = port.by_host(port.link()).headers["Set-Cookie"].partition(";")[0]
    assert port.by_host(headers={"Cookie": cookie}).status == 200
    session = Session(remote, "port", port=WEB_PORT, protocol="http")
    url = session.created["attach"]["url"]
    assert (
        json_of(fetch(remote.api, f"{url}/page", headers=bearer(session.token)))["target"]
        == "/page"
    )


def test_large_bodies_pass_with_flat_memory(cluster, public):
    mib, node = 24, cluster.nodes[1]
    expected, before = hashlib.md5(BLOCK * mib).hexdigest(), node.memory_bytes()
    # Nobody reads the download while the upload goes on.
    download = public.by_path(f"/flood?{mib}")
    assert json_of(public.by_path(method="PUT", body=iter([BLOCK] * mib)))["md5"] == expected
    assert node.memory_bytes() - before < 12 * MIB
    assert hashlib.md5(download.read()).hexdigest() == expected


def test_an_answer_can_begin_before_its_request_ends(public):
    with public.api.connect() as client:
        head = f"POST {public.prefix}/duplex HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        for sent, awaited in [
            (head, b"ready"),
            ("4\r\nping\r\n", b"ping"),
            ("0\r\n\r\n", b"0\r\n\r\n"),
        ]:
            client.sendall(sent.encode())
            received = b""
            while awaited not in received:
                part = client.recv(4096)
                assert part, received
                received += part


@pytest.mark.parametrize("target", ["/hold", "/silent"])
def test_a_guest_learns_that_its_client_has_gone(website, public, target):
    def open_connections():
        return website.output_of(f"grep -c ':{WEB_PORT:04X} .* 01 ' /proc/net/tcp || true")

    with public.api.connect() as client:
        client.sendall(f"GET {public.prefix}{target} HTTP/1.1\r\n\r\n".encode())
        wait_until(lambda: open_connections() != "0", "the guest has the request")
    wait_until(lambda: open_connections() == "0", "the guest's connection is closed")


def test_only_nodes_can_speak_as_nodes(website, remote, public):
    own = b"HTTP/1.1 421 No\r\nAirlock-Misdirected: 1\r\nContent-Length: 5\r\n\r\nguest"
    answer = public.by_path("/raw?" + quote(own, safe=""))
    assert (answer.status, answer.read()) == (421, b"guest")
    for token in ("", remote.api.token):
        headers = {"Airlock-Node-Token": token}
        assert remote.api.post("/cluster/v1/calls", {}, headers=headers).refusal == (
            403,
            "forbidden",
        )
    claims = {"Airlock-Passage": "http 192.0.2.1", "Airlock-Addressee": "c"}
    assert remote.api.get(website.path, headers=claims).expect(200)["node"] == "a"


def test_strangers_cannot_cause_look_ups_without_end(cluster, website, public):
    api = cluster.nodes[2].api

    def visit(sandbox):
        return send(api, "GET", f"/v1/sandboxes/{sandbox}/ports/{WEB_PORT}/proxy/")[0]

    assert visit(website.id) == 200
    statuses = set()
    while 429 not in statuses:
        statuses |= set(at_once(visit, [unknown_id("sbx") for _ in range(50)]))
    assert statuses == {404, 429}
    assert visit(website.id) == 200
    assert api.get(f"/v1/sandboxes/{unknown_id('sbx')}").status == 404


def test_requests_and_streams_follow_a_sandbox_that_moves(cluster):
    a, b, c = cluster.nodes
    sandbox = c.view(a.create())
    command = sandbox.command("echo before; until [ -e /tmp/go ]; do sleep 0.1; done; echo after")
    stream = command.attach().read_until_stdout(b"before")
    socket = shell_session(sandbox, "echo up; exec sleep 600").attach().read_until_output(b"up")

    printing = "echo one; until [ -e /tmp/go ]; do sleep 0.1; done; echo two"
    posted = sandbox.post_command(printing, headers={"Accept": "text/event-stream"})
    at_once_stream = posted.expect_stream(201).read_until_stdout(b"one")
    history = (
        a.view(sandbox)
        .api.get(f"{sandbox.path}/history", headers={"Accept": "text/event-stream"})
        .expect_stream()
    )

    b.take(sandbox)
    assert (socket.finish().raw.close_code, socket.errors) == (1012, [])
    # The third node last knew it on the first, which must not be sent this body in vain.
    Files(sandbox).put("/tmp/go", BLOCK).expect(200)
    assert Files(sandbox).content("/tmp/go") == BLOCK
    for each, output in [(stream, b"before\nafter\n"), (at_once_stream, b"one\ntwo\n")]:
        assert (each.finish().stdout, each.ending) == (output, ("exited", 0))
        assert len(each.named("attached", "process_started")) == 2
    while history.read_until("sandbox.moved").data["data"]["to"] != "b":
        pass
    history.close()
    assert [event.id for event in history.events] == list(range(1, history.last_id + 1))
    where = a.api.get(f"/admin/api/v1/sandboxes/{sandbox.id}/whereabouts").expect(200)
    assert (where["node"], where["loss"], sandbox.read()["node"]) == ("b", None, "b")
    sandbox.delete()


def test_one_key_makes_one_sandbox_on_all_nodes(cluster):
    def create_natively(node):
        return node.api.post("/v1/sandboxes", {"template": TEMPLATE}, key=key).expect(202)[
            "sandbox_id"
        ]

    def create_through_e2b(node):
        headers = {"X-API-Key": node.api.token, "Idempotency-Key": key}
        status, text = send(node.api, "POST", "/sandboxes", {"templateID": "seed"}, headers)
        assert status == 201, text
        return json.loads(text)["sandboxID"]

    key, api = unique(), cluster.nodes[0].api
    (native,) = set(at_once(create_natively, cluster.nodes))
    (digits,) = set(at_once(create_through_e2b, cluster.nodes))
    assert {create_natively(node) for node in cluster.nodes} == {native}
    for node in cluster.nodes:
        other = node.api.post("/v1/sandboxes", {"template": TEMPLATE, "name": "x"}, key=key)
        assert other.refusal == (409, "idempotency_conflict")
    Sandbox(api, {"sandbox_id": native}).delete()
    e2b(api, "DELETE", f"/sandboxes/{digits}")


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"snapshot": "x"}', b'{"template": 1}'])
def test_a_bad_create_is_refused_as_on_one_host(cluster, body):
    answer = cluster.nodes[0].api.post("/v1/sandboxes", body, key=unique())
    assert answer.error["code"] == "invalid_request"


def test_a_create_from_a_snapshot_goes_to_its_node(remote):
    snapshot = remote.checkpoint()
    copy = remote.api.create(snapshot=snapshot)
    assert (copy.read()["node"], copy.read()["snapshot_id"]) == ("a", snapshot)
    copy.delete()
    remote.api.request("DELETE", f"{remote.path}/snapshots/{snapshot}").expect(200)


def test_a_build_can_be_spread_over_the_nodes(cluster, tmp_path):
    a, b, c = cluster.nodes
    template = images.Template(a.api, unique(), snapshot=False)
    layout = images.write_layout(tmp_path / "layout", [images.busybox_layer()])
    origin = images.from_layout(b.api, layout)
    template.api = c.api
    job = template.build(origin, build_config=images.SMALL)["job_id"]
    (log,) = {node.api.get(f"{template.path}/builds/{job}/log").body for node in cluster.nodes}
    assert log
    a.api.request("DELETE", template.path).expect(202)


def test_a_tenants_rate_holds_for_all_nodes_together(cluster):
    tenant, rate = unique(), 5
    token = api_for(cluster.nodes[0], tenant).token
    set_limits(cluster.nodes[0], tenant, requests_per_second=rate)
    start = time.monotonic()
    statuses = [api_with(node, token).get("/v1/caller").status for node in cluster.nodes * 10]
    # However slow the machine is, no more can have been earned.
    earned = rate * (1 + time.monotonic() - start)
    assert set(statuses) <= {200, 429}
    assert rate <= statuses.count(200) <= earned


def test_e2bs_sdk_works_through_another_node(cluster):
    a, b, _ = cluster.nodes
    digits = e2b(b.api, "POST", "/sandboxes", {"templateID": "seed", "timeout": 600})["sandboxID"]
    (listed,) = (each for each in b.api.sandbox_ids() if hex_digits_of(each) == digits)
    sandbox = Sandbox(a.api, {"sandbox_id": listed})
    other = next(node for node in cluster.nodes if node is not cluster.owner_of(sandbox))
    env = {**other.settings, "PYTHONPATH": str(ROOT / "build/sdk/python-new")}
    tour = Path(__file__).with_name("e2b_tour.py")
    ended = cluster.workspace.run(tour, digits, listed, program=sys.executable, env=env)
    assert ended.returncode == 0, ended.stderr.decode()
    sandbox.delete()


def test_an_owner_that_is_down_is_named_in_each_apis_form(cluster, website, remote, public):
    digits, api = hex_digits_of(website.id), remote.api
    token = e2b(api, "GET", f"/sandboxes/{digits}")["envdAccessToken"]
    envd = {"E2b-Sandbox-Id": digits, "E2b-Sandbox-Port": "49983", "X-Access-Token": token}
    stream = remote.command(["sleep", "5"]).attach()
    cluster.nodes[0].stop(signal.SIGKILL)

    with pytest.raises(http.client.IncompleteRead):
        stream.finish()
    native = api.get(website.path)
    assert (native.refusal, native.details) == ((503, "service_unavailable"), {"node": "a"})
    assert "node a " in json_of(public.by_host(), 503)["error"]["message"]
    for code, (status, text) in {
        503: send(api, "GET", f"/sandboxes/{digits}", headers={"X-API-Key": api.token}),
        "unavailable": send(api, "POST", "/process.Process/List", {}, envd),
    }.items():
        assert (status, json.loads(text)["code"]) == (503, code)
        assert "node a " in text
    # Its lease still lives, so placement may try it.
    for sandbox in [api.begin_create() for _ in range(3)]:
        assert sandbox.read()["node"] != "a"
        sandbox.delete()


def test_an_owner_that_falls_silent_is_given_up(cluster, remote):
    owner = cluster.nodes[0].process
    remote.read()
    with contextlib.ExitStack() as stack:
        owner.send_signal(signal.SIGSTOP)
        stack.callback(owner.send_signal, signal.SIGCONT)
        answer = remote.api.get(remote.path, headers=WAIT)
    assert (answer.status, answer.details) == (503, {"node": "a"})
