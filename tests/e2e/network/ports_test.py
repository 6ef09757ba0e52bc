"""The proxy to guests' ports."""

import hashlib
import http.client
import socket
import threading
from urllib.parse import quote

import pytest
from websockets.exceptions import ConnectionClosed

from harness.api import bearer, idle_policy, unique, unknown_id
from harness.guest_site import BLOCK, CLOSING_PORT, ECHO_PORT, HALF_PORT, MIB, WEB_PORT, WEB_V6_PORT
from harness.ports import Port, fetch, json_of, refusal_in, start_site
from harness.sockets import Session, Socket, open_socket, refusal_of
from harness.waiting import DEADLINE_SECONDS, at_once, wait_until


@pytest.fixture(scope="module")
def site(api):
    sandbox = start_site(api.create())
    yield sandbox
    sandbox.delete()


@pytest.fixture
def public(site):
    return Port(site, WEB_PORT, "public")


@pytest.fixture
def private(site):
    return Port(site, WEB_PORT)


def raw(answer):
    """The target at which the guest sends these very bytes."""
    return "/raw?" + quote(answer, safe="")


def with_headers(*lines):
    return raw("\r\n".join(["HTTP/1.1 200 OK", *lines, "", ""]))


def test_a_request_arrives_as_it_was_sent(public):
    target = "/a%2Fb//../c?x=[1]|2&token=jupyter"
    for send in (public.by_path, public.by_host):
        seen = json_of(send(target, method="PROPFIND", body=b"hello", headers={"X-Mine": "yes"}))
        assert (seen["method"], seen["target"]) == ("PROPFIND", target)
        assert (seen["md5"], seen["headers"]["x-mine"]) == (
            hashlib.md5(b"hello").hexdigest(),
            "yes",
        )
    assert json_of(public.by_path("?q"))["target"] == "/?q"
    assert json_of(public.by_path())["headers"]["x-forwarded-prefix"] == public.prefix
    assert json_of(public.by_host())["headers"]["host"] == public.host
    assert json_of(public.by_host(headers={"Host": public.host.upper()}))["target"] == "/"


def test_a_connection_serves_many_requests(api, public):
    connection = http.client.HTTPConnection(*api.address(), DEADLINE_SECONDS)
    connection.connect()
    first = connection.sock
    for method, target, body in [
        ("HEAD", "/", b""),
        ("GET", raw("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\nto the end"), b"to the end"),
        ("GET", raw("HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n"), b""),
        (
            "GET",
            raw("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nxHTTP/1.1 500 Extra\r\n\r\n"),
            b"x",
        ),
        (
            "GET",
            raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\n\r\n"),
            b"hi",
        ),
    ]:
        connection.request(method, public.prefix + target)
        assert connection.getresponse().read() == body
    connection.request("GET", "/healthz")
    assert (connection.getresponse().read(), connection.sock) == (b"ok", first)


def test_a_listener_on_the_v6_loopback_is_reached(site):
    assert json_of(Port(site, WEB_V6_PORT, "public").by_host("/six"))["target"] == "/six"


def test_nothing_listening_is_502(site):
    assert refusal_in(Port(site, 9, "public").by_path()) == (502, "upstream_error")
    session = Session(site, "port", port=9, protocol="tcp")
    assert refusal_of(session.attach) == (502, "upstream_error")


@pytest.mark.parametrize(
    "target",
    [
        raw(""),
        raw("SSH-2.0-OpenSSH\r\n\r\n"),
        raw("HTTP/1.1 101 Unasked\r\nUpgrade: x\r\n\r\n"),
        raw("HTTP/1.1 100 Again\r\n\r\n" * 20),
        with_headers("X-Long: <pad>"),
        with_headers("X-Split: a\nSet-Cookie: b=c"),
        with_headers("Content-Length: 1", "Content-Length: 2"),
        with_headers("Content-Length: 1", "Transfer-Encoding: chunked"),
        with_headers("Transfer-Encoding: gzip"),
    ],
    ids=lambda target: target[-40:],
)
def test_a_bad_answer_is_502(public, target):
    assert refusal_in(public.by_path(target)) == (502, "upstream_error")


def test_an_answer_that_is_cut_short_does_not_look_whole(public):
    cut = raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n")
    with pytest.raises(http.client.IncompleteRead):
        public.by_path(cut).read()


def test_a_request_of_doubtful_length_is_refused(public):
    for headers in [
        {"Transfer-Encoding": "gzip"},
        {"Content-Length": "0", "Transfer-Encoding": "chunked"},
    ]:
        assert public.by_path(method="POST", headers=headers).status == 400


def test_bodies_stream_with_flat_memory(server, public):
    mib = 32
    expected = hashlib.md5(BLOCK * mib).hexdigest()
    before = server.memory_bytes()
    growth = []

    def upload():
        for _ in range(mib):
            growth.append(server.memory_bytes() - before)
            yield BLOCK

    # Nobody reads the download while the upload goes on.
    response, digest = public.by_path(f"/flood?{mib}"), hashlib.md5()
    assert json_of(public.by_path(method="PUT", body=upload()))["md5"] == expected
    while part := response.read(MIB):
        growth.append(server.memory_bytes() - before)
        digest.update(part)
    assert digest.hexdigest() == expected
    assert max(growth) < 12 * MIB


def test_an_answer_can_begin_before_its_request_ends(api, public):
    with api.connect() as client:
        head = f"POST {public.prefix}/duplex HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        received = b""
        for sent, awaited in [
            (head, b"ready"),
            ("4\r\nping\r\n", b"ping"),
            ("0\r\n\r\n", b"\r\n0\r\n\r\n"),
        ]:
            client.sendall(sent.encode())
            while awaited not in received:
                part = client.recv(4096)
                assert part, received
                received += part


def test_a_private_port_takes_the_api_token_and_never_passes_it_on(api, site, private):
    other = Session(site, "port", port=ECHO_PORT, protocol="http")
    for send in (private.by_path, private.by_host):
        assert refusal_in(send()) == (401, "unauthorized")
        assert refusal_in(send(headers=bearer(other.token))) == (401, "unauthorized")
        assert "authorization" not in json_of(send(headers=bearer(api.token)))["headers"]
        headers = {
            "X-Airlock-Token": api.token,
            "Authorization": "Bearer the-apps-own",
            "Referer": f"http://localhost/?ticket={other.token}",
            "Cookie": f"app=1; stray={other.token}",
        }
        seen = json_of(send(headers=headers))["headers"]
        assert seen["authorization"] == "Bearer the-apps-own"
        assert seen.get("cookie") == ("app=1" if send == private.by_host else None)
        assert api.token not in str(seen)
        assert other.token not in str(seen)
        assert send(f"/?key={api.token}", headers=bearer(api.token)).status == 400


def test_a_link_lets_a_browser_into_one_private_port(site, private):
    link = private.link()
    entered = private.by_host(link)
    assert (entered.status, entered.headers["Location"]) == (303, "/")
    cookie, *attributes = entered.headers["Set-Cookie"].split("; ")
    assert attributes == ["Path=/", "HttpOnly", "SameSite=Lax"]
    browser = {"Cookie": cookie}
    assert "cookie" not in json_of(private.by_host(headers=browser))["headers"]

    neighbour = Port(site, WEB_V6_PORT)
    assert neighbour.by_host(link).status == neighbour.by_host(headers=browser).status == 401
    assert private.by_path(headers=browser).status == 401
    for headers, status in [
        ({"Origin": f"http://{private.host}"}, 200),
        ({"Origin": "null", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Origin": f"http://{neighbour.host}"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 403),
    ]:
        assert private.by_host(headers=browser | headers).status == status

    private.open()
    assert private.by_host(headers=browser).status == 200
    private.close()
    private.open()
    assert private.by_host(headers=browser).status == private.by_host(link).status == 401


def test_by_path_a_page_is_kept_from_the_apis_origin(public):
    target = with_headers(
        "Set-Cookie: a=b",
        "Service-Worker-Allowed: /",
        'Clear-Site-Data: "*"',
        "Access-Control-Allow-Credentials: true",
        "Connection: content-security-policy",
        "Location: /login",
    )
    headers = public.by_path(target).headers
    assert headers["Content-Security-Policy"].startswith("sandbox ")
    assert "allow-same-origin" not in headers["Content-Security-Policy"]
    assert headers["Location"] == f"{public.prefix}/login"
    dropped = "Set-Cookie Service-Worker-Allowed Clear-Site-Data Access-Control-Allow-Credentials"
    assert [name for name in dropped.split() if name in headers] == []
    assert public.by_path(headers={"Service-Worker": "script"}).status == 403


def test_a_redirect_cannot_lead_a_token_away_from_the_port(api, public):
    def redirect(send, location, headers):
        target = raw(f"HTTP/1.1 307 Go\r\nLocation: {location}\r\n\r\n")
        response = send(target, headers=headers)
        return response.headers["Location"] if response.status == 307 else response.status

    origin = "http://{}:{}".format(*api.address())
    own = origin + public.prefix
    elsewhere = ["http://other.test/", "//other.test", "/\\other.test", f"{origin}/v1/sandboxes"]
    for token in (bearer(api.token), {"X-Airlock-Token": api.token}):
        for location in ["/../x", "../x", "/a/%2E%2e/.%2e/x", "a\\..\\..\\x", f"{own}/../x"]:
            assert redirect(public.by_path, location, token) == 502
        for send in (public.by_path, public.by_host):
            assert [redirect(send, location, token) for location in elsewhere] == [502] * 4
        assert (
            redirect(public.by_path, "a/../b?c=../..", token) == f"{public.prefix}/a/../b?c=../.."
        )
        assert redirect(public.by_path, f"{own}/a", token) == f"{own}/a"
        assert redirect(public.by_host, "/a", token) == "/a"
    assert redirect(public.by_host, elsewhere[0], {}) == elsewhere[0]


def test_a_guests_host_name_is_the_guests_alone(api, public):
    seen = json_of(public.by_host("/v1/sandboxes", headers=bearer(api.token)))
    assert seen["target"] == "/v1/sandboxes"
    for host, status in [(f"80-{'0' * 32}.localhost", 404), (f"0-{'0' * 32}.localhost", 400)]:
        assert fetch(api, "/healthz", headers={"Host": host}).status == status
    target = with_headers(
        "Set-Cookie: a=b; dOmain = localhost; Path=/",
        "Set-Cookie: airlock_pass=x",
        "Set-Cookie: domain=kept; Secure",
    )
    cookies = public.by_host(target).headers.get_all("Set-Cookie")
    assert cookies == ["a=b; Path=/", "domain=kept; Secure"]


def test_a_port_session_opens_its_port_until_it_is_revoked(api, site, private):
    private.close()
    session = Session(site, "port", port=WEB_PORT, protocol="http")
    url, headers = session.created["attach"]["url"], bearer(session.token)
    seen = json_of(fetch(api, f"{url}/page?a=1", headers=headers))
    assert (seen["target"], "authorization" in seen["headers"]) == ("/page?a=1", False)
    assert refusal_in(fetch(api, url)) == (401, "unauthorized")
    assert fetch(api, f"{url}?token=x", headers=headers).status == 400
    assert refusal_of(session.attach) == (400, "invalid_request")
    held = fetch(api, f"{url}/hold", headers=headers)
    assert held.read(4) == b"held"
    session.revoke()
    with pytest.raises(http.client.IncompleteRead):
        held.read()
    assert fetch(api, url, headers=headers).status == 401


def test_web_sockets_pass_through(api, site, public):
    session = Session(site, "protocol", port=WEB_PORT, protocol="cdp")
    url = session.created["attach"]["url"]
    version = json_of(fetch(api, f"{url}/json/version", headers=bearer(session.token)))
    assert version == {"webSocketDebuggerUrl": "ws://{}:{}{}/socket".format(*api.address(), url)}
    by_session = open_socket(api, f"{url}/socket", subprotocols=[session.token, "chat"])
    by_host = open_socket(api, "/socket", host=public.host, subprotocols=["chat"])
    for each in (by_session, by_host):
        assert each.recv(DEADLINE_SECONDS) == "chat"
        each.send("hello")
        assert each.recv(DEADLINE_SECONDS) == "hello"
    public.close()
    for each in (by_session, by_host):
        with pytest.raises(ConnectionClosed):
            each.recv(DEADLINE_SECONDS)
    assert refusal_in(public.by_host()) == (404, "not_found")


def test_a_port_that_turns_private_drops_its_visitors(public):
    held = public.by_host("/hold")
    assert held.read(4) == b"held"
    public.open("private")
    with pytest.raises(http.client.IncompleteRead):
        held.read()


def test_tcp_travels_as_binary_frames(site):
    session = Session(site, "port", port=ECHO_PORT, protocol="tcp")
    tunnel = session.attach()

    def send_all():
        for _ in range(4):
            tunnel.raw.send(BLOCK)
        tunnel.send("close_stdin")

    threading.Thread(target=send_all, daemon=True).start()
    tunnel.finish()
    assert hashlib.md5(tunnel.binary).digest() == hashlib.md5(BLOCK * 4 + b"bye").digest()
    assert tunnel.frames[-1] == {"type": "closed", "reason": "backend_closed"}
    idle = session.attach()
    session.revoke()
    assert idle.finish().frames[-1] == {"type": "closed", "reason": "revoked"}


def test_an_upgraded_connection_outlasts_the_guests_half_close(public):
    public.check_half_close(public.upgraded_to_half_close())


def attach_with_half_close(session, value="true"):
    target = f"{session.attach_path}?half_close={value}"
    return Socket(session.api, target, additional_headers=bearer(session.token))


def test_a_tcp_session_can_outlast_the_guests_half_close(site, public):
    session = Session(site, "port", port=HALF_PORT, protocol="tcp")
    tunnel, name = attach_with_half_close(session), unique()
    tunnel.read_until("stdout_closed")
    for part in (name.encode() + b"\n", *[BLOCK] * 6):
        tunnel.raw.send(part)
    tunnel.send("close_stdin")
    assert tunnel.finish().frames[-1] == {"type": "closed", "reason": "backend_closed"}
    assert tunnel.binary == b"over"
    public.check_received(name, BLOCK * 6)

    plain = session.attach().finish()
    assert (plain.binary, [frame["type"] for frame in plain.frames]) == (
        b"over",
        ["attached", "closed"],
    )
    assert refusal_of(lambda: attach_with_half_close(session, "maybe")) == (400, "invalid_request")


def test_port_forward_passes_on_the_guests_half_close_and_its_close(workspace, api, site, public):
    ports = (f":{HALF_PORT}", f":{CLOSING_PORT}")
    forward = workspace.spawn("port-forward", site.id, *ports, env=api.settings)
    half, closing = (
        ("127.0.0.1", int(forward.stdout.readline().split()[2].split(b":")[1])) for _ in ports
    )
    public.check_half_close(socket.create_connection(half, DEADLINE_SECONDS))

    def write_for_long(client):
        for _ in range(200):
            client.sendall(BLOCK)

    with socket.create_connection(closing, DEADLINE_SECONDS) as client:
        assert client.recv(5, socket.MSG_WAITALL) == b"over"
        with pytest.raises(ConnectionError):
            write_for_long(client)


def test_connections_are_limited_and_come_back(api, public):
    def hold(_):
        client = api.connect()
        client.sendall(f"GET {public.prefix}/hold HTTP/1.1\r\n\r\n".encode())
        return client, client.recv(12, socket.MSG_WAITALL)[-3:]

    held = at_once(hold, range(200))
    statuses = [status for _, status in held]
    assert set(statuses) == {b"200", b"429"}
    assert statuses.count(b"200") <= 192
    for client, _ in held:
        client.close()
    wait_until(lambda: public.by_path().status == 200, "there is room again")


def test_the_ports_routes(api, site):
    key = unique()
    port = Port(site, 4242)
    opened = port.open("public", key)
    assert port.close()["desired_state"] == "closed"
    assert port.open("public", key)["desired_state"] == opened["desired_state"] == "open"
    listed = {each["port"]: each for each in api.get(f"{site.path}/ports").json["exposures"]}
    assert (listed[4242]["desired_state"], listed[4242]["visibility"]) == ("closed", "private")
    assert api.post(f"{port.path}/link").status == 404
    for path, body, status in [
        (f"{site.path}/ports/0/open", None, 400),
        (f"{site.path}/ports/65536/open", None, 400),
        (f"{port.path}/open", {"protocol": "udp"}, 400),
        (f"{port.path}/open", {"visibility": "all"}, 400),
        (f"{site.path}/port-sessions", {"port": 80, "protocol": "cdp"}, 400),
        (f"/v1/sandboxes/{unknown_id('sbx')}/ports/80/open", None, 404),
    ]:
        assert api.post(path, body, key=unique()).status == status


def test_traffic_is_access_and_wakes_if_the_policy_says_so(workspace):
    api = workspace.serve(domain="*.Sandboxes.Test.").api
    sandbox = start_site(api.create())
    port = Port(sandbox, WEB_PORT, "public")
    assert port.host.partition(":")[0].endswith(".sandboxes.test")
    assert api.post(f"{port.path}/link").refusal == (412, "failed_precondition")
    link = api.post(f"{port.path}/link", headers={"X-Forwarded-Proto": "https"}).expect(200)
    assert link["url"].startswith("https://")
    sandbox.do("suspend")
    assert refusal_in(port.by_host()) == (409, "conflict")
    sandbox.update(
        auto_lifecycle={"mode": "set", "policy": idle_policy(("60s", "pause"), wake_on=["access"])}
    )
    assert json_of(port.by_host("/woken"))["target"] == "/woken"

    chat = open_socket(api, "/socket", host=port.host)
    chat.recv(DEADLINE_SECONDS)
    deadline = sandbox.read()["expires_at"]

    def has_moved():
        chat.send("hello")
        chat.recv(DEADLINE_SECONDS)
        return sandbox.read()["expires_at"] > deadline

    wait_until(has_moved, "traffic on an open connection has moved the idle deadline")
