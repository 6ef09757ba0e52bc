"""What the server cannot take, it refuses, and it goes on serving."""

import contextlib
import http.client
import json
import resource
import select
import signal
from pathlib import Path

import pytest

from harness.api import ABSENT_TEMPLATE, EVENT_STREAM, bearer, unique
from harness.ports import Port
from harness.tenants import api_for
from harness.waiting import DEADLINE_SECONDS, wait_until

MIB = 1 << 20


@pytest.fixture
def connect():
    """Opens connections that have been served once, and closes them after the test."""
    with contextlib.ExitStack() as stack:

        def open_one(api, path="/healthz"):
            connection = http.client.HTTPConnection(*api.address(), DEADLINE_SECONDS)
            stack.callback(connection.close)
            connection.request("GET", path)
            connection.first = connection.getresponse()
            connection.first.read()
            return connection

        yield open_one


def post(connection, api, path, body, headers=()):
    fields = {"Content-Type": "application/json", "Idempotency-Key": unique(), **dict(headers)}
    connection.request("POST", path, json.dumps(body), bearer(api.token) | fields)


def assert_told_to_retry(response, status):
    assert response.status == status
    assert int(response.headers["Retry-After"]) > 0


def connect_until_refused(connect, api):
    """Each one that is let in begins a request, so that it is not idle."""
    busy = []
    while (connection := connect(api)).first.status == 200:
        connection.send(b"GET /healthz HTTP/1.1\r\n")
        busy.append(connection)
        assert len(busy) < 100
    assert_told_to_retry(connection.first, 503)
    return busy


def test_a_burst_past_the_queue_is_refused_and_what_is_accepted_is_kept(workspace, connect):
    server = workspace.serve(request_queue=8)
    api, other = server.api, api_for(server, "other")
    flood = [connect(api) for _ in range(400)]
    bystander = connect(other)
    # So that the server finds them all at once.
    server.process.send_signal(signal.SIGSTOP)
    for connection in flood:
        post(connection, api, "/v1/sandboxes", {"template": ABSENT_TEMPLATE})
    post(bystander, other, "/v1/sandboxes", {"template": ABSENT_TEMPLATE})
    server.process.send_signal(signal.SIGCONT)

    accepted = set()
    for response in (connection.getresponse() for connection in flood):
        if response.status == 202:
            accepted.add(json.load(response)["sandbox_id"])
        else:
            assert_told_to_retry(response, 429)
    assert 0 < len(accepted) < len(flood)
    assert bystander.getresponse().status == 202
    server.crash_and_restart()
    assert set(api.sandbox_ids()) == accepted


def test_connections_past_the_limit_are_refused_and_idle_ones_make_way(workspace, connect):
    api = workspace.serve(max_connections=8).api
    busy = connect_until_refused(connect, api)
    assert 0 < len(busy) <= 8
    assert api.get("/v1/sandboxes").refusal == (503, "service_unavailable")
    assert_told_to_retry(connect(api, "/v2/sandboxes").first, 503)

    busy[0].send(b"\r\n")
    assert busy[0].sock.recv(4096).startswith(b"HTTP/1.1 200")
    wait_until(lambda: api.get("/healthz").status == 200, "an idle connection makes way")


def test_one_tenant_cannot_take_every_connection(workspace):
    server = workspace.serve(max_connections=16)
    other = api_for(server, "other")
    command = server.api.create().command(["sleep", "600"])
    streams = [command.attach() for _ in range(12)]
    assert command.try_attach().refusal == (429, "rate_limited")
    assert other.get("/v1/sandboxes").status == 200
    for stream in streams:
        stream.close()
    wait_until(lambda: server.api.get("/v1/sandboxes").status == 200, "the streams have ended")


def test_large_bodies_are_bounded_and_keep_no_other_tenant_out(workspace, connect):
    api = workspace.serve().api
    head = f"POST /v1/sandboxes HTTP/1.1\r\nContent-Length: {2 * MIB}\r\n\r\n".encode()
    senders = [connect(api) for _ in range(24)]
    for sender in senders:
        sender.send(head + bytes(2 * MIB - 1))
    api.begin_create(template=ABSENT_TEMPLATE, padding="x" * MIB)
    statuses = set()
    for sender in senders:
        with contextlib.suppress(ConnectionError):
            sender.send(b" ")
        statuses.add(sender.sock.recv(12))
    assert statuses == {b"HTTP/1.1 401", b"HTTP/1.1 503"}


def test_an_open_stream_holds_no_room_for_its_requests_body(sandbox):
    fields = {"headers": EVENT_STREAM, "padding": "x" * (2 * MIB - 100)}
    streams = [
        sandbox.post_command(["sleep", "600"], **fields).expect_stream(201) for _ in range(14)
    ]
    for stream in streams:
        stream.close()


def test_visitors_of_a_port_count_against_its_tenant(workspace, connect):
    server = workspace.serve(max_connections=8)
    other = api_for(server, "other")
    sandbox = server.api.create()
    deaf = "import socket, time; s = socket.create_server(('', 80)); print(1); time.sleep(600)"
    sandbox.command(["python3", "-uc", deaf], user="root").attach().read_until_stdout(b"1").close()
    Port(sandbox, 80, "public")
    visitors = [connect(other) for _ in range(7)]
    for visitor in visitors:
        visitor.request("GET", f"{sandbox.path}/ports/80/proxy/")
    answered, _, _ = select.select([each.sock for each in visitors], [], [], DEADLINE_SECONDS)
    assert answered[0].recv(12) == b"HTTP/1.1 429"


def test_running_out_of_descriptors_is_a_refusal(workspace, connect):
    server = workspace.serve()
    api, pid = server.api, server.process.pid
    sandbox = api.create()
    kept = connect(api)
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    highest = max(int(entry.name) for entry in Path(f"/proc/{pid}/fd").iterdir())
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (highest + 8, limits[1]))

    busy = connect_until_refused(connect, api)
    for _ in range(20):
        assert_told_to_retry(connect(api).first, 503)
    post(kept, api, f"{sandbox.path}/commands", {"command": ["true"]}, EVENT_STREAM)
    answer = kept.getresponse()
    assert answer.status in (201, 503)
    answer.read()

    for connection in busy:
        connection.close()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert sandbox.output_of("echo alive") == "alive"
    assert server.log.read_text().count("cannot accept") < 5


def test_a_connection_serves_on_after_a_stream(api, sandbox, connect):
    connection = connect(api)
    for word in ("one", "two"):
        post(connection, api, f"{sandbox.path}/commands", {"command": ["echo", word]}, EVENT_STREAM)
        response = connection.getresponse()
        assert b"event: process_exited" in response.read()
        assert not response.will_close
