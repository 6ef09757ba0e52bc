"""Taking, listing and deleting snapshots, rolling back, and creating from one."""

import pytest

from harness.api import TEMPLATE, failure_of, succeeded, unique, unknown_id
from harness.guest import Counter, first_of_count, identity_of
from harness.waiting import wait_until


def test_snapshots_are_listed_and_outlive_their_sandbox(server, api, new_sandbox):
    sandbox = new_sandbox()
    counter, machine = Counter(sandbox), sandbox.read()["machine"]
    ids = [sandbox.checkpoint(label="first")]
    counter.assert_undisturbed()
    assert failure_of(sandbox.attempt("checkpoint", label="first"))[0] == "conflict"
    for verb, state in [("pause", "paused"), ("suspend", "suspended")]:
        sandbox.do(verb)
        ids.append(sandbox.checkpoint())
        assert sandbox.state == state

    path = f"{sandbox.path}/snapshots"
    listed = api.list(path, limit=2)
    assert [each["id"] for each in listed] == ids[::-1]
    assert [each["label"] for each in listed] == [None, None, "first"]
    expected = {"sandbox_id": sandbox.id, "template": TEMPLATE, "resources": machine}
    assert expected.items() <= listed[0].items()

    sandbox.delete()
    assert api.list(path) == listed
    for snapshot in listed:
        own, folder = f"{path}/{snapshot['id']}", server.data_dir / "snapshots" / snapshot["id"]
        assert api.get(own).expect(200) == snapshot
        assert snapshot in api.list("/v1/snapshots", limit=2)
        assert folder.is_dir()
        assert api.request("DELETE", own).expect(200) == {"ok": True}
        for method in ("GET", "DELETE"):
            assert api.request(method, own).refusal == (404, "not_found")
        assert snapshot not in api.list("/v1/snapshots")
        wait_until(lambda folder=folder: not folder.exists(), "the snapshot's files are gone")


@pytest.mark.lab
def test_a_rollback_returns_files_memory_and_processes(new_sandbox):
    sandbox = new_sandbox()
    counter = Counter(sandbox)
    original = counter.command.process()
    sandbox.output_of("echo old | tee file /dev/shm/file")
    snapshot_id = sandbox.checkpoint(label="good")
    sandbox.output_of("echo new | tee file /dev/shm/file extra; sync")

    assert sandbox.do("rollback", snapshot_name="good")["state"] == "suspended"
    assert counter.stream.finish().ending == ("unknown", 1)
    assert counter.stream.exit["reason"] == "rolled_back"
    sandbox.do("wake")
    (revived,) = wait_until(sandbox.processes, "the process is listed")
    assert (revived["command"], revived["pid"]) == (original["command"], original["pid"])
    assert revived["process_id"] != original["process_id"]
    stream = sandbox.existing_command(revived["process_id"]).attach()
    stream.read_until("stdout")
    counter.gate.open()
    assert first_of_count(stream.finish().stdout) >= 1

    check = "sudo sh -c 'echo 3 > /proc/sys/vm/drop_caches'; cat file /dev/shm/file; [ ! -e extra ]"
    assert sandbox.output_of(check) == "old\nold"
    sandbox.output_of("echo newer > file")
    sandbox.do("stop")
    sandbox.do("rollback", snapshot_name=snapshot_id, auto_restart=True)
    assert sandbox.output_of(check) == "old\nold"


def test_a_sandbox_made_from_a_snapshot_needs_neither_it_nor_its_source(api, new_sandbox):
    source = new_sandbox(env={"OLD": "old"})
    source.output_of("echo disk > file; echo memory > /dev/shm/file")
    identity, snapshot_id = identity_of(source), source.checkpoint()
    source.delete()
    for fields in ({"template": TEMPLATE}, {"resources": {"vcpu": 1}}):
        answer = api.post("/v1/sandboxes", {"snapshot": snapshot_id, **fields}, key=unique())
        assert answer.refusal == (400, "invalid_request")

    copy = new_sandbox(snapshot=snapshot_id, env={"NEW": "new"})
    assert copy.read()["snapshot_id"] == snapshot_id
    api.request("DELETE", f"{source.path}/snapshots/{snapshot_id}").expect(200)
    copy.do("suspend")
    copy.do("wake")
    assert copy.output_of("cat file /dev/shm/file; echo $OLD$NEW") == "disk\nmemory\nnew"
    assert not set(identity_of(copy)) & set(identity)


def test_a_snapshot_cannot_be_deleted_under_a_rollback(workspace, qemu):
    api = workspace.serve(env=qemu.env).api
    sandbox = api.create()
    snapshot_id = sandbox.checkpoint()
    path = f"{sandbox.path}/snapshots/{snapshot_id}"
    with qemu.held():
        rollback = sandbox.begin("rollback", snapshot_name=snapshot_id, auto_restart=True)
        assert api.request("DELETE", path).refusal == (409, "conflict")
    succeeded(api.await_operation(rollback))
    api.request("DELETE", path).expect(200)
    assert sandbox.output_of("echo fine") == "fine"


def test_an_unknown_snapshot_harms_nothing(api, sandbox):
    unknown = unknown_id("snap")
    answer = api.post("/v1/sandboxes", {"snapshot": unknown}, key=unique())
    assert answer.refusal == (404, "not_found")
    for name in (unknown, "no-such-label"):
        assert failure_of(sandbox.attempt("rollback", snapshot_name=name))[0] == "not_found"
    assert sandbox.state == "running"


@pytest.mark.parametrize("body", [None, b"{", {}, {"snapshot_name": 7}], ids=repr)
def test_a_bad_rollback_is_refused(sandbox, body):
    assert sandbox.post_action("rollback", body).refusal == (400, "invalid_request")


def test_a_checkpoint_that_fails_leaves_its_sandbox_as_it_was(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    scratch = server.data_dir / "scratch"
    for action, state in (("wake", "running"), ("suspend", "suspended")):
        sandbox.output_of(f"echo {state} | tee file > /dev/shm/file")
        sandbox.do(action)
        # The guest's changes have been taken by the time that this is found out.
        scratch.rmdir()
        assert sandbox.attempt("checkpoint")["state"] == "failed"
        scratch.mkdir()
        assert sandbox.read()["state"] == state
        sandbox.do("wake")
        (child,) = sandbox.fork(count=1)
        for each in (sandbox, child):
            assert each.output_of("cat file /dev/shm/file").split() == [state, state]


def test_a_rollback_whose_wake_fails_says_that_it_has_happened(workspace, qemu):
    server = workspace.serve(env=qemu.env)
    sandbox = server.api.create()
    snapshot = sandbox.checkpoint()
    sandbox.output_of("touch later")
    with qemu.failing():
        result = sandbox.do("rollback", snapshot_name=snapshot, auto_restart=True)
        assert result["state"] == "suspended"
        assert sandbox.state_and_reason == ("suspended", "wake_failed")
        told = workspace.run("rollback", "--data-dir", server.data_dir, sandbox.id, snapshot)
        assert (told.returncode, b"does not run" in told.stderr) == (1, True), told
    sandbox.do("wake")
    assert sandbox.output_of("ls") == ""
