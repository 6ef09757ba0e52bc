"""The server's metrics and its log."""

import json
import re

from harness.api import ABSENT_TEMPLATE, Api, unique, unknown_id
from harness.tenants import api_for
from harness.waiting import DEADLINE_SECONDS, wait_until
from harness.workspace import serve_arguments


def scrape(api):
    answer = api.get("/metrics")
    assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    lines = [line for line in answer.body.decode().splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}


def test_metrics_count_requests_and_sandboxes_by_tenant(server, sandbox):
    tenant = f"team-{unique()[:8]}"
    member = api_for(server, tenant)
    member.begin_create(template=ABSENT_TEMPLATE).await_state("failed")
    for _ in range(3):
        member.get(f"/v1/sandboxes/{unknown_id('sbx')}")
    odd = unique()
    member.request("PATCH", f"/{odd}")

    figures = scrape(api_for(server, "default", "auditor"))
    labels = f'api="native",route="GET /sandboxes/{{sandbox_id}}",status="404",tenant="{tenant}"'
    assert figures[f"airlock_http_requests_total{{{labels}}}"] == 3
    assert figures[f'airlock_sandboxes{{state="failed",tenant="{tenant}"}}'] == 1
    assert figures[f'airlock_sandboxes{{state="running",tenant="{tenant}"}}'] == 0
    assert figures["airlock_vm_memory_bytes"] >= 512 * 2**20
    assert odd not in str(figures)
    assert server.api.get("/metrics", headers={"Authorization": None}).status == 401


def test_the_log_carries_each_requests_id_as_text_or_json(server, workspace):
    def logged(server):
        request_id = unique()
        headers = {"X-Request-Id": request_id}
        server.api.post("/v1/sandboxes", {}, key=unique(), headers=headers)
        wait_until(lambda: request_id in server.log.read_text(), "the request is logged")
        return request_id, server.log.read_text().splitlines()

    request_id, lines = logged(server)
    (line,) = (each for each in lines if request_id in each)
    assert re.fullmatch(
        rf"\S+Z info request api=native milliseconds=\d+ principal=administrator "
        rf'request_id={request_id} route="POST /sandboxes" status=422 tenant=default',
        line,
    )

    request_id, lines = logged(workspace.serve(log_format="json"))
    entries = [json.loads(each) for each in lines]
    assert all({"time", "level", "message"} <= entry.keys() for entry in entries)
    assert [each["status"] for each in entries if each.get("request_id") == request_id] == [422]


def test_a_log_that_nobody_reads_holds_nothing_up(workspace):
    process = workspace.spawn("serve", *serve_arguments())
    announcement = next(line for line in process.stderr if b"listening on" in line).decode()
    address = re.search(r"http://127.0.0.1:\d+", announcement)
    stranger = Api({"SPACE_API_URL": address[0], "SPACE_API_TOKEN": "none"})
    # Their lines fill a pipe several times.
    assert {stranger.get("/v1/caller").status for _ in range(2000)} == {401}
    process.terminate()
    assert process.wait(DEADLINE_SECONDS) == 0
