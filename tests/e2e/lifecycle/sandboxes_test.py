"""Creating, reading, listing and deleting sandboxes."""

import pytest

from harness.api import ABSENT_TEMPLATE, unique, unknown_id
from harness.settings import ACCEL, VMM


@pytest.mark.lab
def test_a_running_sandbox_describes_itself(new_sandbox):
    metadata = {"text": "é", "number": -(2**63), "flag": True}
    sandbox = new_sandbox(name="described", runtime="fc", metadata=metadata, unknown_key=[1])
    read = sandbox.read()
    expected = {
        "id": sandbox.id,
        "name": "described",
        "state": "running",
        "state_reason": None,
        "failure_code": None,
        "template": "seed:latest",
        "parent_id": None,
        "snapshot_id": None,
        "idle_timeout": "21600s",
        "idle_action": "suspend",
        "metadata": metadata,
        # What `auto` takes depends on the host.
        "runtime": read["runtime"] if VMM == "auto" else VMM,
        "accel": read["accel"] if ACCEL == "auto" else ACCEL,
        "resources": {"vcpu": None, "memory_mib": None, "disk_mib": None},
        "machine": {"vcpu": 1, "memory_mib": 512, "disk_mib": 20480},
    }
    assert {field: read[field] for field in expected} == expected
    conditions = {each["condition_type"]: each for each in read["conditions"]}
    assert conditions.keys() == {"ready", "network_ready"}
    assert (conditions["ready"]["status"], conditions["ready"]["reason"]) == ("true", "running")


def test_the_guest_has_the_size_that_was_asked_for(new_sandbox):
    size = {"vcpu": 2, "memory_mib": 256, "disk_mib": 1024}
    sandbox = new_sandbox(resources=size)
    assert sandbox.read()["resources"] == sandbox.read()["machine"] == size
    script = "nproc; free -m | awk '/Mem/ { print $2 }'; df -m --output=size / | tail -n 1"
    vcpu, memory_mib, disk_mib = map(int, sandbox.output_of(script).split())
    assert vcpu == 2
    assert 180 < memory_mib <= 256
    assert 850 < disk_mib <= 1024


@pytest.mark.lab
def test_a_create_restores_a_snapshot_instead_of_booting(sandbox, new_sandbox):
    # A boot would give the kernel's messages other times.
    script = "dmesg | head -n 150"
    boot = sandbox.output_of(script, user="root")
    assert len(boot.splitlines()) == 150
    assert new_sandbox().output_of(script, user="root") == boot


@pytest.mark.lab
def test_delete_leaves_only_history_and_output(server, api, new_sandbox):
    sandbox = new_sandbox(env={"NAME": "value"})
    command = sandbox.command("echo kept; sleep 600")
    stream = command.attach().read_until_stdout(b"kept\n")
    assert len(server.vm_pids(sandbox)) == 1

    sandbox.delete()
    assert server.vm_pids(sandbox) == []
    left = server.data_dir.rglob(f"*{sandbox.id.removeprefix('sbx_')}*")
    assert list(left) == [server.data_dir / "output" / sandbox.id]
    assert sandbox.id not in api.sandbox_ids()
    assert api.get(sandbox.path).refusal == (404, "not_found")
    assert sandbox.post_command(["true"]).refusal == (404, "not_found")
    assert api.request("DELETE", sandbox.path, key=unique()).refusal == (404, "not_found")

    assert stream.finish().ending == ("unknown", 1)
    assert stream.exit["reason"]
    replay = command.attach(token=command.new_token()).finish()
    assert (replay.stdout, replay.exit) == (b"kept\n", stream.exit)
    assert sandbox.await_create()["state"] == "succeeded"


def test_the_list_is_newest_first_at_any_page_size(api):
    created = [api.begin_create(template=ABSENT_TEMPLATE).id for _ in range(5)]
    ids = api.sandbox_ids()
    assert ids[:5] == created[::-1]
    for limit in (0, 1, 2, 65535):
        assert [sandbox["id"] for sandbox in api.list("/v1/sandboxes", limit)] == ids
    assert len(next(api.pages("/v1/sandboxes", limit=2))) == 2


def test_a_cursor_outlives_changes_to_the_list(api):
    older, newer = (api.begin_create(template=ABSENT_TEMPLATE) for _ in range(2))
    pages = api.pages("/v1/sandboxes", limit=1)
    assert next(pages)[0]["id"] == newer.id
    newer.delete()
    api.begin_create(template=ABSENT_TEMPLATE)
    assert next(pages)[0]["id"] == older.id


def test_a_cursor_fits_one_kind_of_list(api, sandbox):
    api.begin_create(template=ABSENT_TEMPLATE)
    cursor = api.get("/v1/sandboxes?limit=1").expect(200)["next_cursor"]
    assert cursor
    answer = api.get(f"{sandbox.path}/processes?cursor={cursor}")
    assert answer.refusal == (400, "invalid_request")


@pytest.mark.parametrize(
    "query", ["limit=-1", "limit=65536", "limit=ten", "cursor=nonsense", "cursor=pc1_YQ.YQ"]
)
def test_bad_paging_is_refused(api, query):
    assert api.get(f"/v1/sandboxes?{query}").refusal == (400, "invalid_request")


@pytest.mark.parametrize(("kind", "prefix"), [("sandboxes", "sbx"), ("operations", "op")])
def test_an_unknown_id_differs_from_a_malformed_one(api, kind, prefix):
    assert api.get(f"/v1/{kind}/{unknown_id(prefix)}").refusal == (404, "not_found")
    for malformed in (f"{prefix}_123", unknown_id("snap"), "%ff%00", "..%2f..%2fkey"):
        assert api.get(f"/v1/{kind}/{malformed}").refusal == (400, "invalid_request")
