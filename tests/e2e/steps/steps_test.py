"""When steps are taken, what they hold, and how long they stay."""

import pytest

from harness.api import failure_of, unique
from harness.files import Files
from harness.guest import Gate
from harness.images import Template
from harness.tenants import api_for, set_limits
from harness.vms import kill_each
from harness.waiting import wait_until


def numbers_of(sandbox):
    return [step["number"] for step in sandbox.steps()]


def causes_of(step):
    return [cause["type"] for cause in step["causes"]]


def pin(sandbox, number, verb="pin"):
    return sandbox.api.post(f"{sandbox.path}/steps/{number}:{verb}").expect(200)


def test_commands_and_changes_of_files_end_steps_and_reads_do_not(new_sandbox):
    sandbox = new_sandbox(steps=True)
    files = Files(sandbox)
    sandbox.run("exit 3")
    files.write("/tmp/a", b"a").expect(200)
    assert files.content("/tmp/a") == b"a"
    start, command, write = sandbox.steps()
    assert (causes_of(start), start["parent"]) == (["start"], None)
    (cause,) = command["causes"]
    assert (cause["command"], cause["exit_code"]) == (["sh", "-c", "exit 3"], 3)
    assert write["causes"] == [{"type": "files", "path": "/tmp/a"}]
    assert (write["number"], write["parent"], write["current"]) == (2, 1, True)
    assert sandbox.api.list(f"{sandbox.path}/steps", limit=2) == [start, command, write]
    assert sandbox.api.list(f"{sandbox.path}/snapshots") == []
    assert 0 < command["own_bytes"] < 16 * 2**20


@pytest.mark.lab
def test_a_step_has_nothing_of_the_command_that_follows_at_once(new_sandbox):
    sandbox = new_sandbox(steps=True)
    for number in range(1, 6):
        sandbox.output_of(f"echo {number} >> file; echo {number} > /dev/shm/file")
    for number in (2, 5, 1):
        (child,) = sandbox.fork(at=number, steps=False)
        expected = [*range(1, number + 1), number]
        assert child.output_of("cat file /dev/shm/file").split() == list(map(str, expected))
        assert (child.read()["parent_step"], child.steps()) == (number, [])
        child.delete()
    assert sandbox.current_step() == 5


def test_a_command_that_overlaps_a_step_goes_on_after_a_rewind_to_it(new_sandbox):
    sandbox = new_sandbox(steps=True)
    gate = Gate(sandbox)
    stream = sandbox.command(f"echo began; {gate.wait}; echo ended >> file").attach()
    stream.read_until_stdout(b"began")
    sandbox.output_of("true")
    gate.open()
    assert stream.finish().ending == ("exited", 0)
    sandbox.do("rewind", step=1)
    assert sandbox.output_of("test -e file || echo absent") == "absent"
    gate.open()
    assert sandbox.output_of("until cat file 2>/dev/null; do sleep 0.1; done") == "ended"


def test_a_rewind_can_be_undone_and_leaves_the_settings_alone(new_sandbox):
    sandbox = new_sandbox(steps=True, metadata={"era": "old"})
    key = unique()
    first = sandbox.post_command("echo once >> file", key=key).expect(201)
    sandbox.existing_command(first["session_id"]).attach().finish()
    sandbox.update(metadata={"era": "new"})
    sandbox.do("rewind", step=0)
    read = sandbox.read()
    assert (read["current_step"], read["previous_step"], numbers_of(sandbox)) == (0, 1, [0, 1])
    assert read["metadata"] == {"era": "new"}
    assert (
        sandbox.post_command("echo once >> file", key=key).json["session_id"] == first["session_id"]
    )
    assert sandbox.output_of("test -e file || echo absent") == "absent"
    assert sandbox.steps()[2]["parent"] == 0
    sandbox.do("rewind", step=1)
    assert sandbox.output_of("cat file") == "once"


@pytest.mark.parametrize("discard", [False, True])
def test_what_happened_since_the_last_step_is_kept_by_a_rewind(new_sandbox, discard):
    sandbox = new_sandbox(steps=True)
    stream = sandbox.command("echo later > file; echo written; sleep 999").attach()
    stream.read_until_stdout(b"written")
    sandbox.do("rewind", step=0, discard=discard)
    assert list(map(causes_of, sandbox.steps())) == [["start"], ["rewind"]][: 2 - discard]
    if not discard:
        sandbox.do("rewind", step=1)
        assert sandbox.output_of("cat file") == "later"


@pytest.mark.lab
def test_a_failed_sandbox_can_be_forked_and_rewound_and_keeps_its_last_disk(server, new_sandbox):
    sandbox = new_sandbox(steps=True)
    sandbox.output_of("echo memory > /dev/shm/file")
    stream = sandbox.command("echo last > file; sync; echo synced; sleep 999").attach()
    stream.read_until_stdout(b"synced")
    kill_each(server.vm_pids(sandbox))
    sandbox.await_state("failed")

    (child,) = sandbox.fork(at=1)
    assert (child.output_of("cat /dev/shm/file"), sandbox.state) == ("memory", "failed")
    sandbox.do("rewind", step=1)
    assert sandbox.output_of("cat /dev/shm/file; ls") == "memory"
    assert sandbox.steps()[2]["disk_only"]
    (child,) = sandbox.fork(at=2)
    sandbox.do("rewind", step=2)
    for each in (child, sandbox):
        assert each.output_of("cat file; ls /dev/shm") == "last"


@pytest.mark.parametrize("verb", ["pause", "suspend", "stop"])
def test_a_sandbox_at_rest_runs_after_a_rewind(new_sandbox, verb):
    sandbox = new_sandbox(steps=True)
    sandbox.output_of("echo 1 > file")
    sandbox.output_of("echo 2 > file")
    sandbox.do(verb)
    assert sandbox.do("rewind", step=1)["state"] == "running"
    undo = sandbox.read()["previous_step"]
    assert sandbox.output_of("cat file") == "1"
    sandbox.do("rewind", step=undo)
    assert sandbox.output_of("cat file") == "2"


def test_old_steps_are_thinned_and_only_a_pinned_one_outlives_the_sandbox(server, api, new_sandbox):
    sandbox = new_sandbox(steps=True, step_budget={"count": 12})
    sandbox.output_of("echo 1 > file")
    pinned = pin(sandbox, 1)["snapshot_id"]
    images = {pinned}
    for number in range(2, 17):
        sandbox.output_of(f"echo {number} > file")
        images.add(sandbox.steps()[-1]["snapshot_id"])
    wait_until(lambda: len(numbers_of(sandbox)) == 13, "the steps are thinned")
    kept = numbers_of(sandbox)
    assert (kept[:2], kept[3:]) == ([0, 1], list(range(7, 17)))
    causes = sum(len(step["causes"]) + step["earlier_causes"] for step in sandbox.steps())
    assert causes == 17
    gone = next(number for number in range(2, 7) if number not in kept)
    assert failure_of(sandbox.attempt("rewind", step=gone))[0] == "not_found"
    sandbox.do("rewind", step=kept[2])
    assert sandbox.output_of("cat file") == str(kept[2])

    sandbox.delete()
    assert {name for name in images if (server.data_dir / "snapshots" / name).exists()} == {pinned}
    (snapshot,) = api.list(f"{sandbox.path}/snapshots")
    assert (snapshot["id"], snapshot["retention_tier"]) == (pinned, "pinned")
    assert new_sandbox(snapshot=pinned).output_of("cat file") == "1"
    api.request("DELETE", f"{sandbox.path}/steps/1").expect(200)
    assert not (server.data_dir / "snapshots" / pinned).exists()


@pytest.mark.slow
def test_steps_are_thinned_for_their_bytes(new_sandbox):
    sandbox = new_sandbox(steps=True, step_budget={"mib": 1})
    for _ in range(13):
        sandbox.output_of("head -c 2M /dev/urandom > file")
    wait_until(lambda: numbers_of(sandbox) == [0, *range(4, 14)], "the steps are thinned")


@pytest.mark.slow
def test_steps_make_way_before_they_fill_the_tenants_disk(server):
    tenant = f"t{unique()}"
    api = api_for(server, tenant)
    set_limits(server, tenant, disk_mib=200)
    sandbox = api.create(steps=True)
    for _ in range(28):
        sandbox.output_of("head -c 4M /dev/urandom > file")
        assert sandbox.steps()[-1]["current"]
    assert (sandbox.state, numbers_of(sandbox)[-2:]) == ("running", [27, 28])
    assert len(numbers_of(sandbox)) < 28
    sandbox.delete()


def test_a_rewind_leaves_the_steps_own_host_name(new_sandbox):
    sandbox = new_sandbox(steps=True)
    sandbox.output_of("echo mine > /etc/hostname", user="root")
    sandbox.do("rewind", step=1)
    assert sandbox.output_of("cat /etc/hostname") == "mine"
    assert sandbox.steps()[-1]["paths_changed"] == 0


def test_periodic_snapshots_are_listed_and_rolled_back_to(api, new_sandbox):
    sandbox = new_sandbox()

    def listed():
        return api.list(f"{sandbox.path}/snapshots")

    sandbox.output_of("echo early > file")
    operation = sandbox.attempt("enable_snapshots", interval="1s")
    assert (operation["kind"], operation["state"]) == ("enable_sandbox_snapshots", "succeeded")
    first = wait_until(listed, "there is a snapshot")[-1]
    assert first["retention_tier"] == "periodic"
    sandbox.output_of("echo late > file")
    wait_until(lambda: len(listed()) > 1, "there is another")
    sandbox.do("disable_snapshots")
    assert sandbox.read()["snapshot_interval"] is None
    sandbox.do("rollback", snapshot_name=first["id"], auto_restart=True)
    assert sandbox.output_of("cat file") == "early"


def test_the_create_overrules_the_template_and_that_the_tenant(server):
    tenant = f"t{unique()}"
    api = api_for(server, tenant, "administrator")
    path = f"/admin/api/v1/tenants/{tenant}"
    server.api.request("PATCH", path, {"default_steps": True}).expect(200)
    assert server.api.request("PATCH", path, {"limits": {"sandboxes": 9}}).json["default_steps"]
    template = Template(api, unique())

    def takes_steps(**fields):
        # The template has no release, so the create fails, and no VM is needed.
        sandbox = api.begin_create(template=template.name, **fields)
        return sandbox.read().get("steps", False)

    assert (takes_steps(), takes_steps(steps=False)) == (True, False)
    api.request("PATCH", template.path, {"default_steps": False}).expect(200)
    assert (takes_steps(), takes_steps(steps=True)) == (False, True)
    api.request("PATCH", template.path, {"default_steps": None}).expect(200)
    assert takes_steps()


def test_steps_can_be_turned_on_and_off(new_sandbox):
    sandbox = new_sandbox()
    assert "steps are off" in sandbox.attempt("rewind", step=0)["terminal_error"]["message"]
    sandbox.output_of("echo before > file")
    sandbox.update(steps=True)
    sandbox.output_of("rm file")
    sandbox.update(steps=False)
    sandbox.output_of("true")
    assert numbers_of(sandbox) == [0, 1]
    sandbox.do("rewind", step=0)
    assert sandbox.output_of("cat file") == "before"


def test_a_redaction_names_the_images_that_may_hold_the_text(api, new_sandbox):
    sandbox = new_sandbox(steps=True)
    sandbox.steps()
    command = sandbox.command("echo hunter2")
    command.attach().finish()
    snapshot = sandbox.checkpoint()
    (child,) = sandbox.fork()
    child.steps()
    answer = api.post(f"{sandbox.path}/sessions/{command.id}:redact").expect(200)
    named = {(one["sandbox_id"], one["step"]) for one in answer["snapshots"]}
    assert named == {(sandbox.id, 1), (sandbox.id, None), (child.id, 0)}
    assert snapshot in [one["snapshot_id"] for one in answer["snapshots"]]
    assert "hunter2" not in str(sandbox.steps())


@pytest.mark.parametrize(
    ("verb", "body", "status"),
    [
        ("rewind", {}, 422),
        ("rewind", {"step": -1}, 400),
        ("rewind", {"step": 0, "force": True}, 400),
        ("fork", {"disk_only": True}, 400),
        ("enable_snapshots", {"interval": "0.5s"}, 400),
    ],
)
def test_bad_input_is_refused(sandbox, verb, body, status):
    assert sandbox.post_action(verb, body).status == status
