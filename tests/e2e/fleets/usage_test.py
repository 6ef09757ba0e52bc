"""What commands and sandboxes have cost."""

import csv
import io
import json
import os
import signal
from pathlib import Path

import pytest

from harness.api import unique
from harness.tenants import api_for
from harness.waiting import wait_until

MIB = 1 << 20
BURN = """
import os, time
held = b"x" * (64 << 20)
with open("file", "wb") as file:
    file.write(os.urandom(8 << 20))
    os.fsync(file.fileno())
while time.process_time() < 1.5: pass
"""


def usage_of(sandbox):
    return sandbox.api.get(f"{sandbox.path}/usage").expect(200)["usage"]


def report(api, query=""):
    return api.get(f"/v1/usage?{query}").expect(200)["data"]


@pytest.mark.lab
def test_an_exit_has_its_own_usage_and_none_of_earlier_commands(new_sandbox):
    sandbox = new_sandbox()
    burn = "import time\nb'x' * (64 << 20)\nwhile time.process_time() < 1.5: pass"
    sandbox.run(["python3", "-c", "import time"])  # So that the next leaves no page cache.
    command = sandbox.command(["sh", "-c", 'python3 -c "$0"; true', burn])
    heavy = command.attach().finish().exit["usage"]
    assert heavy["cpu_ms"] >= 1500
    assert 64 * MIB <= heavy["peak_memory_bytes"] < 128 * MIB
    assert command.process()["usage"] == heavy
    for _ in range(3):
        light = sandbox.run(["true"]).exit["usage"]
        assert light["cpu_ms"] < heavy["cpu_ms"]
        assert light["peak_memory_bytes"] < 8 * MIB


@pytest.mark.lab
def test_totals_outlast_a_crash_a_suspend_and_the_end_and_start_afresh_in_a_fork(workspace):
    server = workspace.serve()
    parent = server.api.create()
    at_first = usage_of(parent)
    parent.output_of(["python3", "-c", BURN])
    seen = [usage_of(parent)]
    assert seen[0]["cpu_ms"] > at_first["cpu_ms"]
    assert seen[0]["disk_written_bytes"] >= 8 * MIB
    assert seen[0]["memory_mib_seconds"] > 0
    server.crash_and_restart()
    (child,) = parent.fork()
    assert usage_of(child)["cpu_ms"] < usage_of(parent)["cpu_ms"]
    assert usage_of(child)["vm_ms"] < usage_of(parent)["vm_ms"]
    seen.append(usage_of(parent))
    parent.do("suspend")
    seen.append(usage_of(parent))
    assert parent.api.get(f"{parent.path}/usage").json["memory_bytes"] == 0
    server.crash_and_restart()
    assert usage_of(parent) == seen[-1]
    parent.do("wake")
    parent.delete()
    seen.append(usage_of(parent))
    for figure in seen[0]:
        # The crash has left only an estimate of the memory.
        values = [each[figure] for each in seen[figure == "memory_mib_seconds" :]]
        assert values == sorted(values), figure
    server.api.post("/admin/api/v1/log/rebuild").expect(200)
    rows = report(server.api, "group_by=sandbox")
    assert {row["group"]["sandbox"]: row["usage"] for row in rows}[parent.id] == seen[-1]


def test_a_vm_that_ends_by_itself_has_its_work_counted(server, new_sandbox):
    sandbox = new_sandbox()
    sandbox.command("while :; do :; done").attach().read_until("process_started")
    (pid,) = server.vm_pids(sandbox)

    def cpu_ms_of_vmm():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) * 10

    def counted_ms():
        rows = report(server.api, "group_by=sandbox")
        return sum(row["usage"]["cpu_ms"] for row in rows if row["group"]["sandbox"] == sandbox.id)

    # Unlike a sandbox's own route, a report takes no sample.
    mark = cpu_ms_of_vmm() + 500
    wait_until(lambda: counted_ms() > mark, "the work is sampled")
    os.kill(pid, signal.SIGKILL)
    sandbox.await_state("failed")
    assert mark < usage_of(sandbox)["cpu_ms"] == counted_ms()


def test_sums_by_label_period_and_tenant(workspace, server):
    tenant = unique()
    api = api_for(server, tenant)
    labels = [{"run": "=1,a"}, {"run": "=1,a"}, {}]
    sandboxes = [api.create(metadata=each) for each in labels]
    (live,) = report(api)
    assert 0 < live["sandboxes"] <= 3
    for sandbox in sandboxes:
        sandbox.delete()
    cpu = [usage_of(each)["cpu_ms"] for each in sandboxes]

    unlabelled, run = report(api, "group_by=label:run,template")
    assert unlabelled["group"] == {"label:run": None, "template": "seed"}
    assert (run["sandboxes"], unlabelled["usage"]["cpu_ms"]) == (2, cpu[2])
    assert run["usage"]["cpu_ms"] - cpu[0] - cpu[1] in (0, 1)
    hours = [row["group"]["hour"] for row in report(api, "group_by=hour")]
    assert report(api, f"since={hours[0]}") == report(api) != report(api, f"until={hours[0]}")
    assert api.get("/v1/usage?since=2026-01-01T00:30").status == 400
    assert api.get("/v1/usage?since=").status == 400
    assert api.get("/v1/usage?group_by=week").status == 400
    assert api.get("/v1/usage?all_tenants=true").status == 403
    assert server.api.get(f"{sandboxes[0].path}/usage").status == 404

    words = ["usage", "--all-tenants", "--by=tenant,label:run", "-l", "run==1,a"]
    text = workspace.run(*words, "--csv", env=server.settings).stdout.decode()
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["tenant"], row["label:run"]) == (tenant, "'=1,a")
    assert int(row["cpu_ms"]) == run["usage"]["cpu_ms"]
    assert tenant in workspace.run(*words, env=server.settings).stdout.decode()


def test_stats_shows_who_works(workspace, server, new_sandbox):
    run = unique()
    busy, paused = (new_sandbox(metadata={"run": run}) for _ in range(2))
    busy.command("while :; do :; done").attach().read_until("process_started")
    paused.do("pause")
    words = ["stats", "--no-stream", "-l", f"run={run}"]
    shown = json.loads(workspace.run(*words, "--json", env=server.settings).stdout)
    shares = {each["sandbox_id"]: each["cpu_percent"] for each in shown}
    assert shares[busy.id] > shares[paused.id]
    assert all(each["memory_bytes"] > 0 for each in shown)
    assert len(workspace.run(*words, env=server.settings).stdout.splitlines()) == 3
