"""Old output and finished history go, and what remains can be verified."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from harness.api import ABSENT_TEMPLATE, Sandbox
from harness.guest import Counter, first_of_count
from harness.waiting import DEADLINE_SECONDS, wait_until
from harness.workspace import serve_arguments


def assert_verifies(workspace):
    verified = workspace.run("log", "verify", "--data-dir", "data")
    assert verified.returncode == 0, verified


def e2b(api, method, path, body=None):
    """E2B's API takes no idempotency keys, each of which would keep its chain for a day."""
    with closing(HTTPConnection(*api.address(), DEADLINE_SECONDS)) as connection:
        headers = {"X-API-Key": api.settings["E2B_API_KEY"]}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        answer = connection.getresponse()
        text = answer.read()
    assert answer.status < 300, text
    return json.loads(text or "null")


def create_without_key(api, template="seed"):
    digits = e2b(api, "POST", "/sandboxes", {"templateID": template, "timeout": 600})["sandboxID"]
    [id] = [id for id in api.sandbox_ids() if id.replace("-", "").endswith(digits)]
    return Sandbox(api, {"sandbox_id": id}), digits


def has_history(sandbox):
    return sandbox.api.get(f"{sandbox.path}/history").status == 200


def test_output_expires_after_its_command_has_ended(workspace):
    server = workspace.serve(keep_output="1s")
    sandbox = server.api.create()
    running = Counter(sandbox)
    ended = sandbox.command("echo gone; exit 3")
    ended.attach().finish()
    folder = server.data_dir / "output" / sandbox.id / ended.id
    segments = {path: path.read_bytes() for path in (folder.parent / running.command.id).iterdir()}
    wait_until(lambda: not folder.exists(), "the output has gone")

    late = ended.attach().finish()
    assert [event.data["reason"] for event in late.named("resync_required")] == ["output_expired"]
    assert (late.output, late.ending, late.exit["output_truncated"]) == (b"", ("exited", 3), True)
    history = server.api.list(f"{sandbox.path}/history")
    assert [item["stream"] for item in history if item["type"].endswith("expired")] == [ended.id]
    assert_verifies(workspace)

    # As a crash between the event and the removal leaves it, for a server that keeps everything.
    server.stop()
    folder.mkdir()
    (server.data_dir / "expiring.json").write_text(json.dumps([ended.id, running.command.id]))
    sandbox = Sandbox(workspace.serve().api, {"sandbox_id": sandbox.id})
    wait_until(lambda: not folder.exists(), "the removal has been finished")
    assert all(path.read_bytes().startswith(content) for path, content in segments.items())
    running.gate.open(sandbox)
    stream = sandbox.existing_command(running.command.id).attach().finish()
    assert first_of_count(stream.stdout) == 1


def test_history_goes_once_nothing_needs_it(workspace):
    server = workspace.serve(keep_history="1s")
    api = server.api
    keyed = api.begin_create(template=ABSENT_TEMPLATE)
    keyed.delete()
    parent, digits = create_without_key(api)
    snapshot = e2b(api, "POST", f"/sandboxes/{digits}/snapshots", {})["snapshotID"]
    child, _ = create_without_key(api, snapshot)
    e2b(api, "DELETE", f"/sandboxes/{digits}")

    later, digits = create_without_key(api)
    (server.data_dir / "output" / later.id).mkdir()
    e2b(api, "DELETE", f"/sandboxes/{digits}")
    wait_until(lambda: not (server.data_dir / "output" / later.id).exists(), "a chain has gone")
    assert [has_history(each) for each in (keyed, parent, later)] == [True, True, False]

    e2b(api, "DELETE", f"/templates/{snapshot}")
    wait_until(lambda: not has_history(parent), "the parent's chain has gone")
    assert child.output_of("echo alive") == "alive"
    listed = api.get("/v1/sandboxes?include_deleted=true").expect(200)["data"]
    assert {each["id"] for each in listed} == {keyed.id, child.id}
    assert_verifies(workspace)


@pytest.mark.parametrize("flag", ["keep_output", "keep_history"])
@pytest.mark.parametrize("value", ["0s", "30", "-1d", "soon"])
def test_a_bad_duration_is_refused(workspace, flag, value):
    refused = workspace.run("serve", *serve_arguments(**{flag: value}))
    assert (refused.returncode, b"such as 30d" in refused.stderr) == (2, True)
