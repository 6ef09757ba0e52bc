"""Traces, as an OpenTelemetry collector gets them."""

import http.server
import json
import signal
import threading

import pytest

from harness.api import WAIT, unique
from harness.waiting import wait_until

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
JOINED = {"traceparent": f"00-{TRACE}-{CALLER}-01"}


class Collector(http.server.ThreadingHTTPServer):
    status = 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.spans, self.refused = [], 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def span(self, name):
        return wait_until(lambda: [each for each in self.spans if each["name"] == name], name)[0]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/json")
        status = self.server.status
        if status == 200:
            self.server.spans += body["resourceSpans"][0]["scopeSpans"][0]["spans"]
        self.server.refused += status != 200
        self.send_response_only(status)
        self.end_headers()


@pytest.fixture
def collector():
    with Collector() as made:
        yield made
        made.shutdown()


@pytest.fixture
def server(workspace, collector):
    return workspace.serve(otlp_endpoint=f"http://127.0.0.1:{collector.server_port}/")


def attributes_of(span):
    return {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]}


def test_requests_and_what_they_begin_join_the_callers_trace(server, collector):
    sandbox = server.api.create(name="opensesame")
    headers = {**JOINED, "Accept": "text/event-stream"}
    sandbox.post_command("exit 3 # opensesame", headers=headers).expect_stream(201).finish()
    server.api.post(f"{sandbox.path}:rollback", {"snapshot_name": "opensesame"}, key=unique())
    server.api.request("DELETE", sandbox.path, key=unique(), headers={**JOINED, **WAIT})

    for route, work in [
        ("POST /sandboxes/{sandbox_id}/commands", "command"),
        ("DELETE /sandboxes/{sandbox_id}", "delete_sandbox"),
    ]:
        request, below = collector.span(route), collector.span(work)
        assert (request["traceId"], request["parentSpanId"]) == (TRACE, CALLER)
        assert (below["traceId"], below["parentSpanId"]) == (TRACE, request["spanId"])
        assert 0 < int(below["startTimeUnixNano"]) <= int(below["endTimeUnixNano"])
        assert attributes_of(below)["airlock.sandbox"] == sandbox.id
    assert attributes_of(collector.span("command"))["process.exit.code"] == "3"
    root = collector.span("POST /sandboxes")
    assert "parentSpanId" not in root
    assert collector.span("create_sandbox")["traceId"] == root["traceId"] != TRACE
    assert "opensesame" not in json.dumps(collector.spans)


def test_only_what_is_sampled_is_sent_and_it_waits_for_the_collector(server, collector):
    collector.status = 503
    for header in (
        f"00-{TRACE}-{CALLER}-00",
        f"00-{'0' * 32}-{CALLER}-01",
        f"00-{TRACE.upper()}-{CALLER}-01",
        f"00-{TRACE}-{CALLER}-01-more",
        f"ff-{TRACE}-{CALLER}-01",
        "00",
    ):
        server.api.get("/v1/caller", headers={"traceparent": header}).expect(200)
    server.api.get("/v1/caller", headers={**JOINED, "Authorization": None}).expect(401)
    server.api.get("/v1/secrets", headers={"traceparent": f"01-{TRACE}-{CALLER}-03-more"})
    wait_until(lambda: collector.refused, "an export has failed")
    server.api.get("/v1/volumes", headers=JOINED)
    collector.status = 200
    assert server.stop(signal.SIGTERM) == 0
    assert [each["name"] for each in collector.spans] == ["GET /secrets", "GET /volumes"]
