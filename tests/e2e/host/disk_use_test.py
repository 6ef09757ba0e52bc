"""Disk is counted by tenant, held to the tenant's limit, and can be freed."""

import json
import signal

import pytest

from harness.api import TEMPLATE, failure_of, unique
from harness.guest import MIB
from harness.images import Template, from_template
from harness.tenants import api_for, set_limits
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

AT_LIMIT = ("quota_exceeded", "disk_limit")


def use_of(api):
    (own,) = api.get("/v1/disk").expect(200)["tenants"]
    return own


def write(sandbox, name, mib):
    script = f"yes {name} | dd of={name} bs=1M count={mib} iflag=fullblock oflag=direct"
    return sandbox.command(script).attach()


def test_each_kind_is_counted_once_and_output_is_purged(workspace):
    server = workspace.serve()
    member, administrator = api_for(server, "blue"), api_for(server, "blue", "administrator")
    other = api_for(server, "green")
    sandbox = member.create()
    # The template's memory and root are nobody's.
    assert 0 < use_of(member)["size_bytes"] < 16 * MIB

    write(sandbox, "file", 24).finish()
    printer = sandbox.command("head -c 4M /dev/zero")
    printer.attach().finish()
    use = use_of(member)
    assert 24 * MIB <= use["sandboxes_bytes"] < 48 * MIB
    assert use["output_bytes"] == pytest.approx(4 * MIB, rel=0.1)
    assert (use["snapshots_bytes"], use["purgeable_bytes"]) == (0, 0)

    snapshots = [sandbox.checkpoint() for _ in range(3)]
    own = sum(each["own_bytes"] for each in member.list(f"{sandbox.path}/snapshots"))
    assert use_of(member)["snapshots_bytes"] == pytest.approx(own, rel=0.25)
    assert use_of(other)["size_bytes"] == 0
    assert other.get("/v1/disk").expect(200)["host"] is None

    assert administrator.post("/v1/output:purge").expect(200)["sessions"] == 0
    for snapshot in snapshots:
        member.request("DELETE", f"{sandbox.path}/snapshots/{snapshot}").expect(200)
    sandbox.delete()
    use = use_of(member)
    assert use["size_bytes"] == use["purgeable_bytes"] >= 4 * MIB
    assert [each["sandbox_id"] for each in use["largest_sandboxes"]] == [sandbox.id]
    table = workspace.run("df", env=server.settings).stdout.decode()
    assert ["blue", "0", "0", "4", "0", "4", "4", "-"] in [
        line.split()[:8] for line in table.splitlines()
    ]

    assert member.post("/v1/output:purge").status == 403
    purged = workspace.run("purge", "--tenant", "blue", "--json", env=server.settings)
    assert json.loads(purged.stdout)["freed_bytes"] >= 4 * MIB
    assert use_of(member)["size_bytes"] < MIB
    assert not (server.data_dir / "output" / sandbox.id / printer.id).exists()
    assert workspace.run("log", "verify", "--data-dir", server.data_dir).returncode == 0


def test_a_limit_pauses_the_writer_and_leaves_ways_out(workspace):
    server = workspace.serve()
    api = api_for(server, "blue", "administrator")
    writer, idle = api.create(), api.create()
    limited = workspace.run("tenant", "set", "blue", "--max-disk-mib", "40", env=server.settings)
    assert limited.returncode == 0, limited.stderr
    stream = write(writer, "file", 256)

    wait_until(lambda: writer.state_and_reason == ("paused", "disk_limit"), "the writer is paused")
    assert "may use 40 MiB" in writer.read()["state_reason"]["message"]
    assert idle.output_of("echo fine") == "fine"
    assert failure_of(idle.attempt("checkpoint")) == AT_LIMIT
    assert failure_of(idle.attempt("fork")) == AT_LIMIT
    create = api.post("/v1/sandboxes", {"template": TEMPLATE}, key=unique())
    assert create.refusal == (429, "quota_exceeded")
    assert api.post("/admin/api/v1/blobs", b"content").refusal == (429, "quota_exceeded")

    # The pause outlasts a crash, and ends by itself once there is room.
    server.crash_and_restart()
    assert writer.state_and_reason == ("paused", "disk_limit")
    set_limits(server, "blue", disk_mib=None)
    stream.close()
    wait_until(lambda: writer.state == "running" and not writer.processes(), "it has finished")
    assert writer.output_of("wc -c < file") == str(256 * MIB)

    # A resume makes the server look at once, so that these writes do not count as new ones.
    writer.do("pause")
    writer.do("resume")
    writer.do("suspend")

    # Far over its limit, the tenant can still get into its guests to delete files.
    set_limits(server, "blue", disk_mib=40)
    writer.do("wake")
    writer.output_of("rm file")
    writer.do("stop")
    writer.do("start")
    writer.do("pause")
    assert use_of(api)["available_bytes"] > 0
    api.create()


def test_a_templates_base_snapshots_have_a_size(api, sandbox):
    (variant,) = api.get("/v1/templates/seed").expect(200)["variants"]
    assert variant["base_snapshot_size_bytes"] > 16 * MIB


def test_resuming_a_writer_again_and_again_comes_to_an_end(workspace):
    server = workspace.serve()
    api = api_for(server, "blue")
    writer = api.create()
    set_limits(server, "blue", disk_mib=1)
    write(writer, "file", 4096)

    def is_refused():
        writer.await_state("paused")
        resume = writer.attempt("resume")
        return resume["state"] == "failed" and failure_of(resume)

    assert wait_until(is_refused, "the overdraft is spent") == AT_LIMIT
    assert writer.state_and_reason == ("paused", "disk_limit")
    assert 256 * MIB < use_of(api)["size_bytes"] < 2048 * MIB


@pytest.mark.lab
def test_a_signal_ends_a_writer_that_is_paused_for_disk(workspace):
    server = workspace.serve()
    sandbox = api_for(server, "blue").create()
    set_limits(server, "blue", disk_mib=1)
    writer = sandbox.command("yes | dd of=file bs=1M iflag=fullblock oflag=direct")
    writer.attach()
    sandbox.await_state("paused")

    assert writer.kill().status < 300
    wait_until(lambda: sandbox.state == "running" and not sandbox.processes(), "it has ended")
    assert sandbox.output_of("rm file && echo gone") == "gone"


@pytest.mark.lab
def test_memory_images_are_held_to_the_limit(workspace):
    server = workspace.serve(min_free_disk_mib=1)
    api = api_for(server, "blue")
    large, small = (api.create(resources={"memory_mib": 512}) for _ in range(2))
    large.output_of("yes | head -c 160M > /dev/shm/file")
    set_limits(server, "blue", disk_mib=64)

    assert failure_of(large.attempt("suspend")) == AT_LIMIT
    assert large.output_of("wc -c < /dev/shm/file") == str(160 * MIB)
    small.do("suspend")
    server.stop(signal.SIGTERM)
    assert server.vm_pids() == []


def test_templates_count_and_a_build_past_the_limit_fails(workspace):
    server = workspace.serve()
    api = api_for(server, "blue")
    template = Template(api, "app", snapshot=False)
    template.build(from_template("seed"), {"run": {"command": "head -c 4M /dev/urandom > /file"}})
    assert 4 * MIB <= use_of(api)["templates_bytes"] < 16 * MIB

    set_limits(server, "blue", disk_mib=32)
    endless = "yes | dd of=/large bs=1M iflag=fullblock oflag=direct"
    build = template.attempt(from_template("seed"), {"run": {"command": endless}})
    assert build["state"] == "failed"
    assert "may use 32 MiB" in json.dumps(build)
