"""Pausing, suspending and stopping a sandbox, and bringing it back."""

import time

import pytest

from harness.api import failure_of, succeeded, unique, unknown_id
from harness.guest import Counter, identity_of
from harness.settings import scaled

VERBS = [
    "pause",
    "resume",
    "suspend",
    "restore",
    "wake",
    "stop",
    "kill",
    "start",
    "checkpoint",
    "fork",
]


def not_running(sandbox, state, remedy):
    wake = f"POST {sandbox.path}:{remedy}"
    return {"reason": "sandbox_not_running", "state": state, "wake": wake}


def assert_impossible(sandbox, verb, details):
    operation = sandbox.attempt(verb)
    assert failure_of(operation) == ("conflict", "sandbox_not_running")
    assert details.items() <= operation["terminal_error"].items()
    assert sandbox.state == details["state"]


@pytest.mark.lab
def test_processes_streams_and_identity_outlast_every_kind_of_sleep(server, new_sandbox):
    sandbox = new_sandbox()
    identity, counter = identity_of(sandbox), Counter(sandbox)
    for verb, state, vms in [
        ("pause", "paused", 1),
        ("resume", "running", 1),
        ("suspend", "suspended", 0),
        ("restore", "running", 1),
        ("pause", "paused", 1),
        ("wake", "running", 1),
        ("pause", "paused", 1),
        ("suspend", "suspended", 0),
        ("wake", "running", 1),
    ]:
        # The second time, the state is already reached.
        for _ in range(2):
            operation = sandbox.attempt(verb)
            result = succeeded(operation)
            assert operation["kind"] == f"{verb}_sandbox"
            assert (result["action"], result["state"]) == (verb, state)
            assert sandbox.state_and_reason == (state, None)
            assert len(server.vm_pids(sandbox)) == vms
    counter.assert_undisturbed()
    assert identity_of(sandbox) == identity


@pytest.mark.parametrize(("verb", "state"), [("pause", "paused"), ("suspend", "suspended")])
def test_a_sleeping_sandbox_refuses_work_and_says_how_to_wake_it(api, new_sandbox, verb, state):
    sandbox = new_sandbox()
    pending = sandbox.command("echo late")
    reading = sandbox.command(["cat"], stdin=True)
    reading.input(0, b"early ").expect(200)
    sandbox.do(verb)
    for answer in (
        sandbox.post_command(["true"]),
        pending.try_attach(),
        reading.signal(15),
        reading.kill(),
        reading.input(6, b"refused"),
        api.get(f"{sandbox.path}/processes"),
        api.get(f"{sandbox.path}/stats"),
    ):
        assert answer.refusal == (409, "conflict")
        assert answer.details == not_running(sandbox, state, "wake")

    stream = reading.attach()
    sandbox.do("wake")
    reading.input(6, b"late", close=True).expect(200)
    assert stream.finish().stdout == b"early late"
    assert pending.attach().finish().stdout == b"late\n"


@pytest.mark.parametrize(
    ("verb", "sync"), [pytest.param("stop", "true", marks=pytest.mark.lab), ("kill", "sync")]
)
def test_a_start_boots_the_same_machine_from_its_disk(server, new_sandbox, verb, sync):
    sandbox = new_sandbox(env={"NAME": "value"})
    before, counter = identity_of(sandbox), Counter(sandbox)
    sandbox.output_of(f"echo kept > file; {sync}")
    assert sandbox.do(verb)["state"] == "stopped"
    assert server.vm_pids(sandbox) == []
    assert counter.stream.finish().ending == ("unknown", 1)
    assert counter.stream.exit["reason"] == "sandbox_stopped"

    details = not_running(sandbox, "stopped", "start")
    assert sandbox.post_command(["true"]).details == details
    for impossible in ("pause", "resume", "suspend", "restore", "wake", "checkpoint", "fork"):
        assert_impossible(sandbox, impossible, details)

    assert sandbox.do("start")["state"] == "running"
    assert sandbox.processes() == []
    assert sandbox.output_of("cat file; echo $NAME") == "kept\nvalue"
    after = identity_of(sandbox)
    assert (after.host_name, after.machine_id) == (before.host_name, before.machine_id)
    assert after.boot_id != before.boot_id


def test_operations_run_in_order_and_once_for_a_key(api, new_sandbox):
    sandbox, key = new_sandbox(), unique()
    ids = [sandbox.begin(verb, key=key) for verb in ("suspend", "pause", "wake")]
    states = [api.await_operation(id)["state"] for id in ids]
    assert states == ["succeeded", "failed", "succeeded"]
    assert sandbox.begin("suspend", key=key) == ids[0]
    assert sandbox.output_of("echo fine") == "fine"


@pytest.mark.parametrize("verb", ["pause", "suspend", "stop"])
@pytest.mark.parametrize("settled", [True, False], ids=["after", "during"])
def test_delete_works_in_any_state(server, api, new_sandbox, verb, settled):
    sandbox = new_sandbox()
    operation_id = sandbox.begin(verb)
    if settled:
        succeeded(api.await_operation(operation_id))
    sandbox.delete()
    assert api.await_operation(operation_id)["state"] in ("succeeded", "canceled")
    assert server.vm_pids(sandbox) == []
    assert not server.vm_folder(sandbox).exists()


@pytest.mark.parametrize("verb", VERBS)
def test_an_action_needs_a_key_and_a_sandbox(api, sandbox, verb):
    assert api.post(f"{sandbox.path}:{verb}").refusal == (400, "invalid_request")
    unknown = api.post(f"/v1/sandboxes/{unknown_id('sbx')}:{verb}", key=unique())
    assert unknown.refusal == (404, "not_found")


def test_the_clock_is_right_after_a_resume_a_wake_and_a_fork(new_sandbox):
    def assert_on_time(sandbox):
        before = time.time()
        guest = float(sandbox.output_of(["date", "+%s.%N"]))
        assert before - scaled(1) < guest < time.time() + scaled(1)

    paused, suspended = new_sandbox(), new_sandbox()
    paused.do("pause")
    suspended.do("suspend")
    # Long enough for a clock that stood still to be off by more than the tolerance.
    time.sleep(scaled(3))
    assert_on_time(*suspended.fork())
    paused.do("resume")
    assert_on_time(paused)
    suspended.do("wake")
    assert_on_time(suspended)
