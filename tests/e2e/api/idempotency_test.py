"""A request takes effect once, however often it is sent under its key."""

import pytest

from harness.api import ABSENT_TEMPLATE, unique
from harness.waiting import at_once


def test_one_key_many_times_at_once_makes_one_sandbox(server, api):
    key = unique()
    ids_before, vms_before = set(api.sandbox_ids()), set(server.vm_pids())
    answers = at_once(lambda _: api.begin_create(key=key), range(16))
    sandbox = answers[0]
    assert {(each.id, each.operation_id) for each in answers} == {
        (sandbox.id, sandbox.operation_id)
    }
    assert sandbox.await_create()["state"] == "succeeded"
    assert set(api.sandbox_ids()) - ids_before == {sandbox.id}
    assert len(set(server.vm_pids()) - vms_before) == 1

    deletes = at_once(lambda _: sandbox.delete(key), range(8))
    assert len({operation["id"] for operation in deletes}) == 1


def test_one_key_many_times_at_once_runs_a_command_once(sandbox):
    key, file = unique(), f"/tmp/{unique()}"
    streams = at_once(lambda _: sandbox.run(f"echo ran >> {file}; echo $$", key=key), range(16))
    assert len({(stream.exit["process_id"], stream.stdout) for stream in streams}) == 1
    assert sandbox.output_of(["cat", file]) == "ran"


def test_a_replay_gives_the_original_ids_after_failure_and_delete(api):
    key = unique()
    first = api.begin_create(key=key, template=ABSENT_TEMPLATE)
    assert first.await_create()["state"] == "failed"
    assert first.delete(key)["id"] == first.delete(key)["id"]

    again = api.begin_create(key=key, template=ABSENT_TEMPLATE)
    assert (again.id, again.operation_id) == (first.id, first.operation_id)
    assert api.get(first.path).status == 404


def test_spacing_and_order_do_not_make_a_request_different(sandbox, api):
    key, path = unique(), f"{sandbox.path}/commands"
    first = api.post(path, b'{"command":["true"],"cwd":"/"}', key=key).expect(201)
    again = api.post(path, b'{ "cwd": "/",\r\n "command": [ "true" ] }', key=key).expect(201)
    assert again["session_id"] == first["session_id"]
    assert again["attach"]["token"] != first["attach"]["token"]


@pytest.mark.parametrize("change", [{"name": "other"}, {"env": {"NAME": "other"}}], ids=str)
def test_another_create_under_a_known_key_conflicts(api, change):
    key, body = unique(), {"template": ABSENT_TEMPLATE, "env": {"NAME": "value"}}
    api.post("/v1/sandboxes", body, key=key).expect(202)
    answer = api.post("/v1/sandboxes", body | change, key=key)
    assert answer.refusal == (409, "idempotency_conflict")


def test_another_command_under_a_known_key_conflicts(sandbox):
    key = unique()
    sandbox.command(["true"], key=key, env={"NAME": "value"})
    for argv, value in [(["false"], "value"), (["true"], "other")]:
        answer = sandbox.post_command(argv, key=key, env={"NAME": value})
        assert answer.refusal == (409, "idempotency_conflict")


def test_a_key_is_scoped_to_its_sandbox(sandbox, new_sandbox):
    key = unique()
    assert sandbox.output_of("echo first", key=key) == "first"
    assert new_sandbox().output_of("echo second", key=key) == "second"


def test_a_refused_request_does_not_use_up_its_key(sandbox):
    key = unique()
    assert sandbox.post_command([], key=key).status == 400
    assert sandbox.output_of("echo fine", key=key) == "fine"


@pytest.mark.parametrize(
    "key", [None, "", "k" * 1025, "clé"], ids=["missing", "empty", "too long", "not ASCII"]
)
def test_a_missing_or_malformed_key_is_refused(sandbox, api, key):
    doomed = api.begin_create(template=ABSENT_TEMPLATE)
    for method, path, body in [
        ("POST", "/v1/sandboxes", {"template": ABSENT_TEMPLATE}),
        ("POST", f"{sandbox.path}/commands", {"command": ["true"]}),
        ("DELETE", doomed.path, None),
    ]:
        assert api.request(method, path, body, key=key).refusal == (400, "invalid_request")


def test_a_key_may_be_1024_printable_characters(sandbox):
    key = f"{unique()} \t/~".ljust(1024, "k")
    assert sandbox.command(["true"], key=key).id == sandbox.command(["true"], key=key).id
