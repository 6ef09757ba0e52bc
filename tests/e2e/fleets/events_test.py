"""The stream of a tenant's events, and webhooks."""

import select
import signal
import socket
import socketserver
import threading

import pytest

from harness.api import unique
from harness.far_servers import TcpServer
from harness.tenants import TOKENS, api_for, api_with
from harness.waiting import wait_until
from harness.webhooks import WEBHOOKS, Receiver

LIFE = ["sandbox.created", "sandbox.running", "command.exited", "command.failed", "sandbox.deleted"]


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def own_server(workspace):
    return workspace.serve(allow_private="127.0.0.1")


def live(api, **fields):
    sandbox = api.create(**fields)
    sandbox.run("echo typed-text; exit 3")
    assert sandbox.command(["typed-text"]).try_attach().status == 404
    sandbox.delete()
    return sandbox


def follow(api, query="", after=None):
    return api.get(f"/v1/events{query}", headers={"Last-Event-ID": after}).expect_stream()


def state_of_webhook(api):
    (webhook,) = api.get(WEBHOOKS).expect(200)["data"]
    return webhook["state"], webhook["failure"]


def test_a_stream_has_its_tenants_events_and_goes_on_after_a_crash(own_server):
    api = api_for(own_server, "red")
    earlier = live(api)
    stream = follow(api)
    live(own_server.api)
    sandbox = live(api, name="mine", metadata={"run": 7})
    ended = stream.read_until("sandbox.deleted").data["data"]
    assert stream.names == ["ready", *LIFE]
    assert (ended["sandbox_id"], ended["name"]) == (sandbox.id, "mine")
    assert ended["usage"] == api.get(f"{sandbox.path}/usage").json["usage"]
    assert stream.events[3].data["data"]["exit_code"] == 3
    assert "typed-text" not in str([event.data for event in stream.events])
    stream.close()

    own_server.crash_and_restart()
    resumed = follow(api, after=stream.events[2].id)
    resumed.read_until("sandbox.deleted")
    assert [each.data for each in resumed.events[1:]] == [each.data for each in stream.events[3:]]
    for query, first in (("", earlier), ("&label=run=7", sandbox)):
        whole = follow(api, f"?types=sandbox.deleted{query}", after="0")
        assert whole.read_until("sandbox.deleted").data["data"]["sandbox_id"] == first.id
        assert len(whole.events) == 2
        whole.close()
    resumed.close()


def test_a_faulty_stream_is_refused(api):
    assert api.get("/v1/events?types=sandbox.gone").status == 400
    for given in ("x", "1/local", "1/local:-1"):
        assert api.get("/v1/events", headers={"Last-Event-ID": given}).status == 400


def test_a_webhook_gets_each_event_in_order_through_failures_and_a_crash(own_server, receiver):
    api = api_for(own_server, "red")
    live(api, metadata={"run": 7})
    made = receiver.subscribe(api, labels={"run": 7})
    receiver.status = 307
    sandboxes = [live(api, metadata={"run": 7}) for _ in range(2)]
    live(api)
    live(own_server.api, metadata={"run": 7})
    wait_until(lambda: state_of_webhook(api) == ("failing", "it answered with 307"), "it fails")
    own_server.crash_and_restart()
    receiver.status = 204
    assert [receiver.story_of(each) for each in sandboxes] == [LIFE, LIFE]
    assert len(receiver.taken) == 2 * len(LIFE)
    assert {path for _, path, *_ in receiver.requests} == {"/in?key=opensesame"}
    assert not any(b"typed-text" in body for *_, body in receiver.requests)

    # By the time that a later event arrives, the server knows that the earlier were taken.
    receiver.story_of(live(api, metadata={"run": 7}))
    assert own_server.stop(signal.SIGTERM) == 0
    own_server.start()
    receiver.story_of(live(api, metadata={"run": 7}))
    assert sum(each["data"]["sandbox_id"] == sandboxes[0].id for each in receiver.taken) == 5
    written = api.get("/v1/audit").body + api.get(WEBHOOKS).body + own_server.log.read_bytes()
    assert made["id"].encode() in written
    assert b"opensesame" not in written
    assert made["secret"].encode() not in written


def test_a_failing_webhook_holds_up_no_shutdown_and_loses_nothing_by_it(own_server, receiver):
    api = own_server.api
    receiver.subscribe(api)
    receiver.status = 500
    sandboxes = [live(api) for _ in range(3)]
    # Now all three are sent at once.
    own_server.crash_and_restart()
    wait_until(lambda: state_of_webhook(api)[0] == "failing", "it fails")
    assert own_server.stop(signal.SIGTERM) == 0
    receiver.status = 204
    own_server.start()
    assert [receiver.story_of(each) for each in sandboxes] == [LIFE] * 3


def test_a_webhook_ends_with_its_token_or_its_removal(own_server, workspace):
    api = own_server.api
    token = api.post(TOKENS, {"role": "member"}).expect(201)
    with Receiver() as revoked, Receiver() as removed, Receiver() as kept:
        revoked.subscribe(api_with(own_server, token["token"]))
        api.request("DELETE", f"{TOKENS}/{token['id']}")
        assert state_of_webhook(api)[0] == "ended"
        words = ["webhook", "create", removed.url, "--type=sandbox.created", "-l", "a=b"]
        webhook = workspace.run(*words, env=own_server.settings).stdout.split()[2].decode()
        assert b"a=b" in workspace.run("webhook", "ls", env=own_server.settings).stdout
        assert workspace.run("webhook", "rm", webhook, env=own_server.settings).returncode == 0
        kept.subscribe(api, types=["sandbox.deleted"])
        assert kept.story_of(live(api, metadata={"a": "b"})) == ["sandbox.deleted"]
        assert revoked.requests == removed.requests == []


def test_a_repeated_request_makes_one_webhook(own_server, receiver):
    api, key = own_server.api, unique()
    made = [api.post(WEBHOOKS, {"url": receiver.url}, key=key).expect(201) for _ in range(2)]
    assert made[0] == made[1]
    assert api.post(WEBHOOKS, {"url": receiver.url + "x"}, key=key).status == 409
    statuses = [api.post(WEBHOOKS, {"url": receiver.url}, key=unique()).status for _ in range(16)]
    assert statuses == [201] * 15 + [429]


def test_a_webhook_reaches_no_reserved_address(api, workspace, receiver):
    hosts = ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]", "a.test@127.0.0.1")
    for url in [*(receiver.url.replace("127.0.0.1", host) for host in hosts), "file:///a", "a"]:
        assert api.post(WEBHOOKS, {"url": url}, key=unique()).status == 400, url

    lenient = workspace.serve(allow_private="127.0.0.1")
    receiver.subscribe(lenient.api)
    lenient.stop()
    strict = workspace.serve()
    strict.api.create()
    wait_until(lambda: state_of_webhook(strict.api)[0] == "failing", "it is refused")
    assert "not a public address" in state_of_webhook(strict.api)[1]
    assert receiver.requests == []


def test_a_webhook_goes_through_the_operators_proxy(workspace):
    heads = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(self.request.recv(4096).decode())
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(receiver.server_address) as far:
                while data := (near := select.select([self.request, far], [], [])[0][0]).recv(4096):
                    (far if near is self.request else self.request).sendall(data)

    with Receiver("127.0.0.2") as receiver, TcpServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://ann:pw@127.0.0.1:{proxy.server_address[1]}"
        api = workspace.serve(allow_private="127.0.0.2", egress_proxy=url).api
        receiver.subscribe(api)
        assert receiver.story_of(live(api)) == LIFE
        proxy.shutdown()
    assert heads[0].startswith(f"CONNECT 127.0.0.2:{receiver.server_port} ")
    assert "Proxy-Authorization: Basic YW5uOnB3\r\n" in heads[0]
