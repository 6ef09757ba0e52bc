"""Idle policies, and waking on access."""

import time
from datetime import datetime

import pytest

from harness.api import ABSENT_TEMPLATE, Sandbox, idle_policy, unique
from harness.guest import Counter
from harness.waiting import wait_until

HOUR = idle_policy(("1h", "suspend"))


def deadline_of(sandbox):
    return datetime.fromisoformat(sandbox.read()["expires_at"]).timestamp()


def test_a_busy_sandbox_is_suspended_when_nobody_asks_and_wakes_on_access(new_sandbox):
    sandbox = new_sandbox(idle_timeout="1h")
    counter = Counter(sandbox)
    asked = time.time()
    answer = sandbox.set_timeout(2).expect(200)
    assert (answer["sandbox_id"], answer["idle_timeout"]) == (sandbox.id, "2s")
    wait_until(lambda: sandbox.state != "running", "the policy acts")
    assert time.time() >= asked + 2
    sandbox.await_state("suspended")
    assert sandbox.state_and_reason == ("suspended", "idle_policy")

    sandbox.set_timeout(3600).expect(200)
    counter.command.attach().read_until_stdout(b"1\n")
    assert sandbox.state == "suspended"
    assert len(sandbox.processes()) == 1
    assert sandbox.state_and_reason == ("running", None)
    counter.assert_undisturbed()


def test_the_command_lines_policy_waits_for_a_command(workspace, api):
    made = workspace.run("create", "--idle-timeout", "2s", env=api.settings)
    sandbox = Sandbox(api, {"sandbox_id": made.stdout.decode().strip()})
    assert sandbox.read()["idle_timeout"] == "2s"
    assert sandbox.output_of("sleep 6; echo done") == "done"
    sandbox.await_state("suspended")
    assert sandbox.state_and_reason == ("suspended", "idle_policy")
    assert sandbox.output_of("echo woken") == "woken"
    sandbox.delete()


def test_the_default_policy_waits_for_work_that_no_command_stands_for(api, new_sandbox):
    def times_found_busy():
        return sum(bool(each["data"].get("busy_at")) for each in api.list(history))

    sandbox = new_sandbox()
    history = f"{sandbox.path}/history"
    pid = sandbox.output_of("yes > /dev/null 2>&1 & echo $!")
    sandbox.set_timeout(1).expect(200)
    wait_until(lambda: times_found_busy() >= 2, "the stage has been put off")
    sandbox.output_of(f"kill {pid}")
    sandbox.await_state("suspended")


def test_stages_fire_in_turn(api, new_sandbox):
    stages = [("1s", "pause"), ("3s", "suspend"), ("6s", "stop")]
    doomed = new_sandbox(idle_timeout="2s", idle_action="delete")
    sandbox = new_sandbox(auto_lifecycle=idle_policy(*stages))
    sandbox.await_state("stopped")
    assert sandbox.state_and_reason == ("stopped", "idle_policy")
    wait_until(lambda: api.get(doomed.path).status == 404, "the policy deletes the sandbox")

    sandbox.delete()
    events = api.get(f"{sandbox.path}/lifecycle-events").expect_stream().finish()
    ids = [event.data["operation_id"] for event in events.named("operation.created")]
    kinds = [api.await_operation(id)["kind"].removesuffix("_sandbox") for id in ids]
    assert kinds == ["create", "pause", "suspend", "stop", "delete"]


@pytest.mark.parametrize("source", ["access", "command"])
def test_only_activity_of_the_right_kind_moves_the_deadline(api, new_sandbox, source):
    # A short first stage makes the deadline precise, and `none` leaves the sandbox running.
    policy = idle_policy(("30s", "none"), ("40s", "suspend"), source=source)
    sandbox = new_sandbox(auto_lifecycle=policy)
    first = deadline_of(sandbox)
    time.sleep(1)
    api.get(f"{sandbox.path}/stats").expect(200)
    assert deadline_of(sandbox) == first
    sandbox.processes()
    second = deadline_of(sandbox)
    assert (second > first) == (source == "access")
    time.sleep(1)
    sandbox.output_of(["true"])
    assert deadline_of(sandbox) > second


def test_wake_on_command_ignores_other_access(api, new_sandbox):
    sandbox = new_sandbox(auto_lifecycle=idle_policy(("1h", "suspend"), wake_on=["command"]))
    pending = sandbox.command("echo attached")
    sandbox.do("pause")
    assert api.get(f"{sandbox.path}/processes").refusal == (409, "conflict")
    assert pending.attach().finish().stdout == b"attached\n"
    sandbox.do("suspend")
    assert sandbox.output_of("echo created") == "created"


def test_a_policy_can_be_replaced_and_turned_off(new_sandbox):
    def shown():
        read = sandbox.read()
        return read["idle_timeout"], read["idle_action"], read["expires_at"] is not None

    sandbox = new_sandbox(auto_lifecycle={})
    assert shown() == (None, None, False)
    assert sandbox.set_timeout(60).refusal == (412, "failed_precondition")
    two_stages = idle_policy(("1h", "pause"), ("2h", "suspend"))
    sandbox.update(auto_lifecycle={"mode": "set", "policy": two_stages})
    assert shown() == (None, None, True)
    assert sandbox.set_timeout(60).refusal == (412, "failed_precondition")
    sandbox.update(auto_lifecycle={"mode": "inherit_template_default"})
    assert shown() == ("21600s", "suspend", True)


def test_deadlines_survive_a_crash(workspace):
    server = workspace.serve()
    distant, near = (server.api.create(idle_timeout="1h") for _ in range(2))
    deadline = deadline_of(distant)
    near.set_timeout(2).expect(200)
    server.crash_and_restart()
    assert deadline_of(distant) == deadline
    near.await_state("suspended")
    assert near.state_and_reason == ("suspended", "idle_policy")


def test_a_bad_policy_is_refused(api, sandbox):
    policy = idle_policy(("1m", "suspend"), ("2m", "pause"))
    body = {"template": ABSENT_TEMPLATE, "auto_lifecycle": policy}
    for answer in (
        api.post("/v1/sandboxes", body, key=unique()),
        sandbox.patch(auto_lifecycle={"mode": "set", "policy": policy}),
    ):
        assert answer.refusal == (400, "invalid_request")
        assert answer.details["field"].startswith("auto_lifecycle")


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"idle_timeout": "1h", "auto_lifecycle": HOUR}, 400),
        ({"idle_timeout": 60}, 422),
    ],
)
def test_bad_idle_fields_are_refused(api, fields, status):
    answer = api.post("/v1/sandboxes", {"template": ABSENT_TEMPLATE, **fields}, key=unique())
    assert answer.refusal == (status, "invalid_request")
    assert status == 422 or answer.details["field"] in fields
