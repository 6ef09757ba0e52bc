"""Broken, oversize and stalled requests get an error, and the server carries on."""

import http.client
import json

import pytest

from harness.api import ABSENT_TEMPLATE, Answer, unique
from harness.guest import MIB


@pytest.fixture(scope="module")
def impatient_api(module_workspace):
    return module_workspace.serve(request_timeout=1).api


@pytest.fixture(autouse=True)
def server_carries_on(api):
    yield
    api.get("/v1/sandboxes?limit=1").expect(200)


def create_with(api, body, **options):
    return api.post("/v1/sandboxes", body, key=unique(), **options)


def nested(depth):
    """A valid create whose JSON is `depth` levels deep, counting the outer object."""
    return b'{"template":"absent","extra":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def create_head(api, *lines):
    """A create's request line and headers, with the blank line after them."""
    common = [
        "POST /v1/sandboxes HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {api.token}",
        f"Idempotency-Key: {unique()}",
        "Content-Type: application/json",
    ]
    return "\r\n".join([*common, *lines, "", ""]).encode()


def read_answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Answer("POST", "/v1/sandboxes", connection, response)


def exchange(api, request):
    with api.connect() as connection:
        connection.sendall(request)
        return read_answer(connection)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(b"", 400, id="empty"),
        pytest.param(b'{"template": ', 400, id="cut short"),
        pytest.param(b'{"template":"absent"} more', 400, id="trailing text"),
        pytest.param(b'{"template":"absent","name":"\xff\xfe"}', 400, id="invalid UTF-8"),
        pytest.param(b'{"template":"absent","name":"\\ud800"}', 400, id="lone surrogate"),
        pytest.param(b'{"template":"absent","extra":1e999}', 400, id="number overflows"),
        pytest.param(nested(33), 400, id="33 levels"),
        pytest.param(nested(500_000), 400, id="500000 levels"),
        pytest.param(b"[]", 422, id="array"),
        pytest.param(b"null", 422, id="null"),
        pytest.param(nested(2).ljust(2 * MIB + 1), 413, id="just over 2 MiB"),
    ],
)
def test_a_bad_body_is_refused(api, body, status):
    assert create_with(api, body).refusal == (status, "invalid_request")


@pytest.mark.parametrize("body", [nested(32), nested(2).ljust(2 * MIB)], ids=["depth", "size"])
def test_a_body_at_the_limit_is_accepted(api, body):
    assert create_with(api, body).status == 202


@pytest.mark.parametrize(
    ("content_type", "status"),
    [(None, 415), ("text/plain", 415), ("application/json; charset=utf-8", 202)],
)
def test_a_body_must_be_declared_as_json(api, content_type, status):
    answer = create_with(api, {"template": ABSENT_TEMPLATE}, headers={"Content-Type": content_type})
    assert answer.status == status


def test_a_huge_body_is_refused_before_it_is_sent(api):
    answer = exchange(api, create_head(api, f"Content-Length: {2**40}"))
    assert answer.refusal == (413, "invalid_request")


@pytest.mark.parametrize(("size", "status"), [(100, 202), (2 * MIB + 1, 413)])
def test_a_chunked_body_has_the_same_limit(api, size, status):
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (size, nested(2).ljust(size))
    assert exchange(api, create_head(api, "Transfer-Encoding: chunked") + chunks).status == status


def test_a_client_that_expects_100_continue_gets_it(api):
    body = json.dumps({"template": ABSENT_TEMPLATE}).encode()
    with api.connect() as connection:
        connection.sendall(create_head(api, f"Content-Length: {len(body)}", "Expect: 100-continue"))
        with connection.makefile("rb") as interim:
            assert interim.readline().startswith(b"HTTP/1.1 100")
            http.client.parse_headers(interim)
        connection.sendall(body)
        assert read_answer(connection).status == 202


def test_headers_are_limited_to_16_kib(api):
    assert api.get("/v1/templates", headers={"X-Padding": "x" * 15_000}).status == 200
    answer = api.get("/v1/templates", headers={"X-Padding": "x" * 17_000})
    assert answer.refusal == (431, "invalid_request")


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"POST /v1/sandboxes HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
    ],
    ids=["not HTTP", "negative length"],
)
def test_broken_http_is_refused(api, request_bytes):
    assert exchange(api, request_bytes).refusal == (400, "invalid_request")


def test_a_path_that_is_not_utf_8_is_refused(api):
    request = create_head(api).replace(b"POST /v1/sandboxes", b"GET /v1/\xff\xfe")
    assert exchange(api, request).refusal in [(400, "invalid_request"), (404, "not_found")]


def test_stalled_requests_time_out_and_an_idle_connection_is_closed(impatient_api):
    api = impatient_api
    with api.connect() as in_head, api.connect() as in_body, api.connect() as idle:
        in_head.sendall(create_head(api)[:40])
        in_body.sendall(create_head(api, "Content-Length: 100") + b"{")
        idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_answer(idle).status == 200

        assert read_answer(in_head).refusal == (408, "invalid_request")
        assert read_answer(in_body).refusal == (408, "invalid_request")
        assert idle.recv(1) == b""
    assert api.get("/healthz").status == 200


def test_the_request_timeout_does_not_cut_a_quiet_stream(impatient_api):
    assert impatient_api.create().output_of("sleep 2; echo still here") == "still here"
