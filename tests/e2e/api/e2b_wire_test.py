"""E2B's API as other clients than the SDKs may use it, rightly or wrongly."""

import base64
import contextlib
import http.client
import json
import select
import struct

import pytest

from harness.api import unique
from harness.waiting import DEADLINE_SECONDS, wait_until

STREAM = "application/connect+json"
START = "/process.Process/Start"


def frame(message, flags=0):
    payload = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(payload)) + payload


def frames(response):
    while head := response.read(5):
        flags, length = struct.unpack(">BI", head)
        yield flags, json.loads(response.read(length))


@contextlib.contextmanager
def send(api, method, path, body, headers):
    address = api.settings["E2B_API_URL"].removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        yield connection.getresponse()


def control(api, method, path, body=None, **headers):
    headers = {"X-API-Key": api.settings["E2B_API_KEY"], **headers}
    text = body if body is None or isinstance(body, str) else json.dumps(body)
    with send(api, method, path, text, headers) as response:
        return response.status, json.loads(response.read() or "null")


@pytest.fixture(scope="module")
def connection(api, sandbox):
    status, body = control(api, "POST", f"/v2/sandboxes/{sandbox.id}/connect")
    assert status == 200
    return body


@pytest.fixture
def envd(api, connection):
    def call(path, body, method="POST", **headers):
        own = {
            "E2b-Sandbox-Id": connection["sandboxID"],
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": connection["envdAccessToken"],
            "Content-Type": STREAM,
        }
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        return send(api, method, path, body, own | given)

    return call


def test_a_silent_command_is_kept_alive_and_found_by_its_tag(envd):
    tag = unique()
    start = frame({"process": {"cmd": "cat"}, "tag": tag})
    with envd(START, start, Keepalive_Ping_Interval="1") as response:
        events = frames(response)
        assert list(next(events)[1]["event"]) == ["start"]
        assert next(events) == (0, {"event": {"keepalive": {}}})

        selector = {"process": {"tag": tag}}
        for method, fields in [
            ("SendInput", {"input": {"stdin": base64.b64encode(b"text").decode()}}),
            ("CloseStdin", {}),
        ]:
            body = json.dumps(selector | fields)
            with envd(
                f"/process.Process/{method}", body, Content_Type="application/json"
            ) as answer:
                assert (answer.status, answer.read()) == (200, b"{}")

        assert [each for each in events if "keepalive" not in str(each)] == [
            (0, {"event": {"data": {"stdout": "dGV4dA=="}}}),
            (0, {"event": {"end": {"exitCode": 0, "exited": True, "status": "exit status 0"}}}),
            (2, {}),
        ]


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        (b"", {}, "invalid_argument"),
        (frame({})[:-1], {}, "invalid_argument"),
        (frame({"process": {"cmd": 1}}), {}, "invalid_argument"),
        (frame({"process": {"cmd": "absent"}}), {}, "invalid_argument"),
        (frame({"process": {"cmd": "true"}}) * 2, {}, "invalid_argument"),
        (frame({"process": {"cmd": "true"}}), {"Connect_Timeout_Ms": "-1"}, "invalid_argument"),
        (frame({}, flags=1), {}, "unimplemented"),
        (frame({}), {"Content_Type": "application/connect+proto"}, "unimplemented"),
        (b"\0\xff\xff\xff\xff", {}, "resource_exhausted"),
    ],
    ids=range(9),
)
def test_a_bad_stream_gets_one_end_frame(envd, body, headers, code):
    with envd(START, body, **headers) as response:
        ((flags, end),) = frames(response)
    assert (response.status, flags, end["error"]["code"]) == (200, 2, code)


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/health", {"X_Access_Token": None}, 204),
        ("/envs", {}, 200),
        ("/envs", {"X_Access_Token": None}, 401),
        ("/envs", {"X_Access_Token": "0" * 64}, 401),
        ("/envs", {"E2b_Sandbox_Port": None}, 400),
        ("/envs", {"E2b_Sandbox_Id": "0" * 32}, 502),
        ("/envs", {"E2b_Sandbox_Id": "../x"}, 502),
        ("/init", {}, 501),
        ("/", {"E2b_Sandbox_Port": "0"}, 400),
        ("/", {"E2b_Sandbox_Port": "8000"}, 403),
        ("/files?path=a&signature=v1_x", {"X_Access_Token": None}, 401),
    ],
    ids=str,
)
def test_traffic_needs_its_sandbox_and_token(envd, path, headers, status):
    with envd(path, None, "GET", **headers) as response:
        assert response.status == status


@pytest.mark.parametrize("signature", ["x", "v1_" + "A" * 43])
def test_a_url_that_no_sandbox_signed_is_refused(api, signature):
    with send(api, "GET", f"/files?path=a&signature={signature}", None, {}) as response:
        assert response.status == 401


def test_calls_that_are_under_way_share_their_tenants_room_for_bodies(api, connection, envd):
    def stat(padding):
        body = json.dumps({"path": "/", "padding": "x" * padding})
        with envd("/filesystem.Filesystem/Stat", body, Content_Type="application/json") as answer:
            return answer.status

    head = (
        "POST /filesystem.Filesystem/Stat HTTP/1.1\r\nHost: a\r\nE2b-Sandbox-Port: 49983\r\n"
        f"E2b-Sandbox-Id: {connection['sandboxID']}\r\nContent-Type: application/json\r\n"
        f"X-Access-Token: {connection['envdAccessToken']}\r\nContent-Length: {12 * 2**20}\r\n\r\n"
    )
    with api.connect() as first, api.connect() as second, api.connect() as third:
        for unfinished in (first, second, third):
            with contextlib.suppress(ConnectionError):
                unfinished.sendall(head.encode() + b" " * 9 * 2**20)
        answered, _, _ = select.select([first, second, third], [], [], DEADLINE_SECONDS)
        assert answered[0].recv(12) == b"HTTP/1.1 429"
        assert stat(0) == 200
    wait_until(lambda: stat(8 * 2**20) == 200, "the room is free again")


def test_a_sandboxs_token_opens_nothing_else(api, connection):
    token = connection["envdAccessToken"]
    assert control(api, "GET", "/v2/sandboxes", **{"X-API-Key": token})[0] == 401


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/v2/sandboxes", "{", 400),
        ("POST", "/v2/sandboxes", [], 400),
        ("POST", "/v2/sandboxes", {"templateID": "seed", "timeout": -1}, 400),
        ("POST", "/v2/sandboxes", {"templateID": "seed", "memoryMB": 1}, 400),
        ("POST", "/v2/sandboxes", {"templateID": "seed", "fromTheFuture": True}, 501),
        ("GET", "/v2/sandboxes?state=gone", None, 400),
        ("GET", "/v2/sandboxes?metadata=a%3D%25", None, 400),
        ("GET", "/v2/sandboxes?startedAfter=soon", None, 400),
        ("GET", "/v2/sandboxes?nextToken=x", None, 400),
        ("GET", "/sandboxes/unknown", None, 404),
        ("GET", "/teams", None, 501),
    ],
    ids=str,
)
def test_the_control_plane_refuses_in_its_own_form(api, method, path, body, status):
    got, error = control(api, method, path, body)
    assert (got, error["code"], sorted(error)) == (status, status, ["code", "message"])


def test_a_repeated_create_makes_one_sandbox(api):
    key, body = {"Idempotency-Key": unique()}, {"templateID": "seed"}
    first = control(api, "POST", "/v2/sandboxes", body, **key)
    assert control(api, "POST", "/v2/sandboxes", body, **key) == first
    status, error = control(api, "POST", "/v2/sandboxes", body | {"timeout": 5}, **key)
    assert (status, error["error_code"]) == (409, "idempotency_request_mismatch")
    assert control(api, "DELETE", f"/sandboxes/{first[1]['sandboxID']}") == (204, None)
