"""Operations, their events, and what can be done while one is in flight."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import ABSENT_TEMPLATE, EVENT_STREAM, TEMPLATE, WAIT, Sandbox, unique
from harness.vms import FaultyQemu
from harness.waiting import wait_until

SUCCESS = ["operation.created", "operation.claimed", "operation.completed"]


@pytest.fixture(scope="module")
def qemu(module_workspace):
    return FaultyQemu(module_workspace.root / "bin")


@pytest.fixture(scope="module")
def slow_server(module_workspace, qemu):
    """Its creates last for as long as `qemu` is held."""
    return module_workspace.serve(env=qemu.env)


def events_path(sandbox):
    return f"/v1/operations/{sandbox.operation_id}/events"


def test_waiting_returns_the_finished_operations(api):
    answer = api.post("/v1/sandboxes", {"template": TEMPLATE}, key=unique(), headers=WAIT)
    sandbox = Sandbox(api, answer.expect(202))
    assert answer.headers["Preference-Applied"] == WAIT["Prefer"]
    create, delete = answer.json["operation"], sandbox.delete()

    for operation, kind, state, action in [
        (create, "create_sandbox", "running", None),
        (delete, "delete_sandbox", "deleted", "delete"),
    ]:
        assert (operation["kind"], operation["state"]) == (kind, "succeeded")
        assert (operation["target_type"], operation["target_id"]) == ("sandbox", sandbox.id)
        assert (operation["result"]["state"], operation["result"]["action"]) == (state, action)
        assert operation["created_at"] <= operation["started_at"] <= operation["completed_at"]
        assert operation["terminal_error"] is None
        assert api.get(f"/v1/operations/{operation['id']}").expect(200) == operation


def test_a_wait_is_capped(api, sandbox):
    answer = api.get(f"/v1/operations/{sandbox.operation_id}", headers={"Prefer": "wait=9999"})
    assert answer.headers["Preference-Applied"] == "wait=300"


def test_events_can_be_paged_streamed_and_resumed(api, sandbox):
    events = api.list(events_path(sandbox), limit=2)
    assert [(each["sequence"], each["event_type"]) for each in events] == [*enumerate(SUCCESS, 1)]
    for after in (None, 1, 3):
        headers = EVENT_STREAM | {"Last-Event-ID": after}
        stream = api.get(events_path(sandbox), headers=headers).expect_stream().finish()
        expected = [(event["sequence"], event) for event in events[after:]]
        assert [(event.id, event.data) for event in stream.events] == expected


def test_the_stream_of_a_failed_operation_ends_too(api):
    sandbox = api.begin_create(template=ABSENT_TEMPLATE)
    stream = api.get(events_path(sandbox), headers=EVENT_STREAM).expect_stream().finish()
    assert stream.names[-1] == "operation.failed"


def test_a_create_can_be_watched_while_it_runs(slow_server, qemu):
    api = slow_server.api
    with qemu.held():
        body, headers = {"template": TEMPLATE}, {"Prefer": "wait=1"}
        accepted = api.post("/v1/sandboxes", body, key=unique(), headers=headers).expect(202)
        assert "operation" not in accepted
        sandbox = Sandbox(api, accepted)
        assert sandbox.read()["state"] == "creating"
        assert sandbox.id in api.sandbox_ids()
        stream = api.get(events_path(sandbox), headers=EVENT_STREAM).expect_stream()
        stream.read_until("operation.claimed")
        operation = api.get(f"/v1/operations/{sandbox.operation_id}").expect(200)
        assert (operation["state"], operation["completed_at"]) == ("running", None)
    assert stream.finish().names == SUCCESS


def test_a_command_waits_for_its_sandbox(slow_server, qemu):
    with ThreadPoolExecutor() as pool, qemu.held():
        sandbox = slow_server.api.begin_create()
        attaching = pool.submit(sandbox.command("echo at last").attach)
        slow_server.api.get(f"/v1/operations/{sandbox.operation_id}", headers={"Prefer": "wait=1"})
        assert sandbox.read()["state"] == "creating"
    assert attaching.result().finish().stdout == b"at last\n"


def test_a_delete_cancels_a_create(slow_server, qemu):
    with qemu.held():
        sandbox = slow_server.api.begin_create()
        wait_until(lambda: slow_server.vm_pids(sandbox), "the VM's process starts")
        sandbox.delete()
        wait_until(lambda: not slow_server.vm_pids(sandbox), "the VM's process ends")
    assert not slow_server.vm_folder(sandbox).exists()
    assert sandbox.await_create()["state"] == "canceled"
    assert slow_server.api.list(events_path(sandbox))[-1]["event_type"] == "operation.canceled"
