"""A new server carries on where the last one ended."""

import signal

import pytest

from harness.api import ABSENT_TEMPLATE, succeeded, unique
from harness.guest import Counter, Flood, Gate, first_of_count, summary
from harness.vms import kill_processes_in
from harness.waiting import wait_until


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_records_keys_and_output_come_back(workspace, how):
    server = workspace.serve(on_exit="keep")
    api, key = server.api, unique()
    request = {"key": key, "name": "survivor", "metadata": {"n": 1}, "env": {"NAME": "kept"}}
    sandbox = api.create(**request)
    script = "echo ran >> count; seq 100000; echo error >&2; exit 3"
    finished = sandbox.command(script, key=key)
    output = finished.attach().finish()
    pending = sandbox.command('echo "$NAME $OWN"', env={"OWN": "too"})
    failed, deleted = (api.begin_create(template=ABSENT_TEMPLATE) for _ in range(2))
    failed.await_create()
    delete_id = deleted.delete(key)["id"]

    def records():
        operations = [sandbox.operation_id, failed.operation_id, deleted.operation_id, delete_id]
        return {
            "token": api.token,
            "sandboxes": api.list("/v1/sandboxes"),
            "operations": [api.await_operation(id) for id in operations],
            "events": [api.list(f"/v1/operations/{id}/events") for id in operations],
            "process": finished.process(),
            "vms": server.vm_pids(),
        }

    before = records()
    assert server.stop(how) == (0 if how == signal.SIGTERM else -how)
    server.start()

    assert api.begin_create(**request).id == sandbox.id
    assert sandbox.command(script, key=key).id == finished.id
    assert deleted.delete(key)["id"] == delete_id
    assert sandbox.post_command("other", key=key).refusal == (409, "idempotency_conflict")
    assert records() == before
    replay = finished.attach().finish()
    assert summary(replay.output) == summary(output.output)
    assert (replay.stderr, replay.exit) == (b"error\n", output.exit)
    assert pending.attach().finish().stdout == b"kept too\n"
    assert sandbox.output_of(["cat", "count"]) == "ran"

    sandbox.delete()
    assert server.vm_pids() == []


def test_running_commands_do_not_notice_a_crash(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    gate, flood = Gate(sandbox), Flood(24)
    waiting = sandbox.command(f"echo before; {gate.wait}; echo after; exit 6")
    seen = waiting.attach().read_until_stdout(b"before\n")
    reading = sandbox.command(["cat"], stdin=True)
    reading.input(0, b"one ").expect(200)
    flooding = sandbox.command(flood.argv)
    head = flooding.attach()
    head.read_until("stdout")

    server.crash_and_restart()

    tail = flooding.attach(after=head.last_id).finish()
    assert summary(head.stdout + tail.stdout) == summary(flood.output)
    assert tail.ending == ("exited", 0)
    reading.input(0, b"one two", close=True).expect(200)
    assert reading.attach().finish().stdout == b"one two"
    gate.open()
    rest = waiting.attach(after=seen.last_id).finish()
    assert (rest.stdout, rest.ending) == (b"after\n", ("exited", 6))


@pytest.mark.lab
def test_running_and_paused_vms_are_adopted(workspace):
    server = workspace.serve()
    running, paused = server.api.create(), server.api.create()
    counters = [Counter(running), Counter(paused)]
    paused.do("pause")
    vms = server.vm_pids()

    server.crash_and_restart()

    assert (running.state, paused.state) == ("running", "paused")
    paused.do("resume")
    for counter in counters:
        counter.stream = counter.command.attach()
        counter.assert_undisturbed()
    assert server.vm_pids() == vms
    running.delete()
    paused.delete()
    assert server.vm_pids() == []


def test_a_create_in_flight_is_finished_by_the_next_server(workspace, qemu):
    server = workspace.serve(env=qemu.env)
    with qemu.held():
        sandbox = server.api.begin_create()
        wait_until(lambda: server.vm_pids(sandbox), "the VM's process starts")
        server.stop()
    server.start()
    assert sandbox.await_create()["state"] == "succeeded"
    assert sandbox.output_of("echo fine") == "fine"
    assert len(server.vm_pids()) == 1


def test_after_a_host_reboot_sandboxes_start_or_wake(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    sleeper = server.api.create()
    counter = Counter(sleeper)
    sleeper.do("suspend")
    sandbox.output_of("echo synced > file; sync")
    command = sandbox.command("echo before; sleep 600")
    command.attach().read_until_stdout(b"before\n")
    server.stop()
    kill_processes_in(server.vm_folder(sandbox))
    server.start()

    sandbox.await_state("stopped")
    assert sandbox.state_and_reason == ("stopped", "vm_lost")
    assert sandbox.read()["state_reason"]["message"]
    replay = command.attach().finish()
    assert (replay.stdout, replay.ending) == (b"before\n", ("unknown", 1))
    assert replay.exit["reason"] == "vm_lost"
    sandbox.do("start")
    assert sandbox.output_of("cat file") == "synced"

    assert sleeper.state == "suspended"
    sleeper.do("wake")
    counter.stream = counter.command.attach()
    counter.assert_undisturbed()


def test_a_stream_has_no_gap_or_repeat_across_suspends_and_crashes(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    counter = Counter(sandbox)
    for verb in ("suspend", "wake", "pause", "resume"):
        operation_id = sandbox.begin(verb)
        server.crash_and_restart()
        succeeded(server.api.await_operation(operation_id))

    counter.gate.open()
    rest = counter.command.attach(after=counter.stream.last_id).finish()
    assert first_of_count(counter.stream.stdout + rest.stdout) == 1
    assert rest.ending == ("exited", 0)
    assert len(server.vm_pids()) == 1
