"""The conventions that all routes share."""

import contextlib
import http.client
import re

import pytest

from harness.api import bearer
from harness.contract import DOCUMENT

ANONYMOUS = {"Authorization": None}


@pytest.mark.parametrize("data_plane", [False, True])
@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_need_no_token(api, path, data_plane):
    answer = api.get(path, headers=ANONYMOUS, data_plane=data_plane)
    assert (answer.status, answer.body) == (200, b"ok")


@pytest.mark.parametrize("prefix", ["", "/api"])
def test_the_openapi_document_is_public(api, prefix):
    assert api.get(f"{prefix}/openapi.json", headers=ANONYMOUS).expect(200) == DOCUMENT


def test_the_stable_document_has_the_operations_of_space_and_all_that_they_name(api):
    answer = api.get("/openapi-m1.json", headers=ANONYMOUS)
    components = answer.expect(200)["components"]
    operations = {
        one["operationId"]: one for item in answer.json["paths"].values() for one in item.values()
    }
    assert len(operations) == 14
    assert {"createSandbox", "streamSessionEvents", "signalProcess"} <= operations.keys()
    assert {"CreateSandboxRequest", "CreateCommandRequest", "ProcessSignalRequest"} <= components[
        "schemas"
    ].keys()
    assert "Snapshot" not in components["schemas"]
    for kind, name in re.findall(r'"#/components/(\w+)/(\w+)"', answer.body.decode()):
        assert name in components[kind]
    order = [one["$ref"].rpartition("/")[2] for one in operations["createCommand"]["parameters"]]
    assert order == ["Key", "Sandbox"]
    assert components["parameters"]["LastEventId"]["schema"]["type"] == "integer"


def test_the_full_document_needs_a_token(api):
    assert api.get("/openapi-full.json", headers=ANONYMOUS).refusal == (401, "unauthorized")
    assert api.get("/openapi-full.json").expect(200) == DOCUMENT


def test_both_listeners_and_both_prefixes_serve_every_route(api, sandbox):
    assert api.address() != api.address(data_plane=True)
    assert api.get(f"/api{sandbox.path}").expect(200) == sandbox.read()
    assert api.get(sandbox.path, data_plane=True).expect(200) == sandbox.read()
    command = sandbox.command("echo here")
    stream = api.get(command.events_path, headers=bearer(command.token)).expect_stream()
    assert stream.finish().stdout == b"here\n"


def test_head_and_get_share_a_connection(api, sandbox):
    with contextlib.closing(http.client.HTTPConnection(*api.address())) as connection:
        connection.request("HEAD", sandbox.path, headers=bearer(api.token))
        head = connection.getresponse()
        head.read()
        assert (head.status, head.will_close) == (200, False)
        connection.request("GET", sandbox.path, headers=bearer(api.token))
        assert len(connection.getresponse().read()) == int(head.headers["Content-Length"])


def test_any_origin_may_call(api):
    origin = {"Origin": "https://app.example"}
    asked = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, idempotency-key",
    }
    preflight = api.request("OPTIONS", "/v1/sandboxes", headers=ANONYMOUS | origin | asked)
    assert preflight.status in (200, 204)
    assert re.search(r"POST|\*", preflight.headers["Access-Control-Allow-Methods"])
    # A wildcard does not cover this header.
    assert "authorization" in preflight.headers["Access-Control-Allow-Headers"].lower()
    for answer in (preflight, api.get("/v1/sandboxes", headers=origin)):
        assert answer.headers["Access-Control-Allow-Origin"] in ("*", origin["Origin"])


@pytest.mark.parametrize(
    ("method", "path", "refusal"),
    [
        ("GET", "/v1/no-such-route", (404, "not_found")),
        ("POST", "/auth/v1/sessions", (404, "not_found")),
        ("PUT", "/v1/sandboxes", (405, "invalid_request")),
        ("DELETE", "/v1/templates/seed", (405, "invalid_request")),
    ],
)
def test_an_unknown_route_or_method_gets_the_flat_envelope(api, method, path, refusal):
    answer = api.request(method, path)
    assert answer.refusal == refusal
    assert answer.json["retryable"] is False
    assert answer.json["request_id"] == answer.headers["x-request-id"]


@pytest.mark.parametrize(
    ("headers", "pattern"),
    [
        ({}, "req_[0-9a-f-]{36}"),
        ({"x-request-id": "Trace_1.a:b-c"}, r"Trace_1\.a:b-c"),
        ({"x-request-id": "first", "x-correlation-id": "second"}, "first"),
        ({"x-request-id": "", "x-correlation-id": "second"}, "second"),
        ({"x-request-id": "r" * 128}, "r{128}"),
        ({"x-request-id": "r" * 129}, "req_[0-9a-f-]{36}"),
        ({"x-request-id": "two words"}, "req_[0-9a-f-]{36}"),
    ],
)
def test_a_request_id_is_echoed_or_made(api, headers, pattern):
    assert re.fullmatch(pattern, api.get("/v1/templates", headers=headers).headers["x-request-id"])
