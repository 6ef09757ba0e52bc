"""Which token opens what."""

import uuid

import pytest

from harness.api import bearer, unique, unknown_id
from harness.contract import DOCUMENT

MANAGEMENT_ROUTES = [
    (method.upper(), path if "servers" in operations else "/v1" + path)
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
    if "responses" in operation and "security" not in operation
]


@pytest.fixture
def command(sandbox):
    return sandbox.command("echo private")


@pytest.mark.parametrize(("method", "template"), [*MANAGEMENT_ROUTES, ("GET", "/v1/no-route")])
def test_management_takes_only_the_api_token(api, sandbox, command, method, template):
    path = template.format(
        tenant="absent",
        token_id=unknown_id("tok"),
        sandbox_id=sandbox.id,
        snapshot_id=unknown_id("snap"),
        operation_id=sandbox.operation_id,
        session_id=command.id,
        process_id=command.id,
        name="seed",
        port=8000,
        job_id=unknown_id("job"),
        release_id=unknown_id("rel"),
        pool_id=unknown_id("pool"),
        webhook_id=unknown_id("hook"),
        volume_id=unknown_id("vol"),
        tag="latest",
        node="local",
        reference_id=uuid.uuid4(),
        step=0,
    )
    for headers in [
        {"Authorization": None},
        {"Authorization": f"Basic {api.token}"},
        bearer(api.token[:-1]),
        bearer(api.token + "0"),
        bearer(command.token),
    ]:
        answer = api.request(method, path, key=unique(), headers=headers)
        assert answer.refusal == (401, "unauthorized")


def test_an_attachment_token_opens_its_own_session_only(api, sandbox, new_sandbox, command):
    for other in (sandbox.command(["true"]), new_sandbox().command(["true"])):
        assert other.try_attach(token=command.token).refusal == (403, "forbidden")
        assert api.get(other.process_path).status == 404, "the refused attachment started it"
    assert command.attach().finish().stdout == b"private\n"


def test_the_data_plane_refuses_other_credentials(api, command):
    missing = api.get(command.events_path, headers={"Authorization": None}, data_plane=True)
    assert missing.refusal == (401, "unauthorized")
    assert command.try_attach(token="dpt_" + "0" * 64).refusal == (401, "unauthorized")
    assert command.try_attach(token="dpt_short").refusal == (400, "invalid_request")
    assert command.try_attach(token=api.token).status in (400, 401)


@pytest.mark.parametrize("position", [4, 20, 36, 67])
def test_an_altered_token_is_refused(command, position):
    digits = list(command.token)
    digits[position] = "1" if digits[position] == "0" else "0"
    assert command.try_attach(token="".join(digits)).refusal == (401, "unauthorized")


@pytest.mark.parametrize("name", ["token", "access_token", "data_plane_token"])
def test_a_token_in_the_query_is_refused(api, command, name):
    target = f"{command.events_path}?{name}={command.token}"
    answer = api.get(target, headers=bearer(command.token), data_plane=True)
    assert answer.refusal == (400, "invalid_request")


def test_a_new_token_leaves_the_old_one_valid(command):
    fresh = command.new_token()
    assert fresh != command.token
    for token in (fresh, command.token):
        assert command.attach(token=token).finish().stdout == b"private\n"


def test_a_session_is_found_only_under_its_own_sandbox(api, sandbox, new_sandbox, command):
    command.attach().finish()
    other = new_sandbox()
    for method, path in [
        ("POST", f"{other.path}/sessions/{command.id}:attach"),
        ("GET", f"{other.path}/processes/{command.id}"),
        ("POST", f"{other.path}/processes/{command.id}:kill"),
        ("POST", f"{sandbox.path}/sessions/{unknown_id('proc')}:attach"),
    ]:
        assert api.request(method, path).refusal == (404, "not_found")
