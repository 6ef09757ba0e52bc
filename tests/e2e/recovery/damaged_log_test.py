"""A log that has lost events deletes nothing, and one that cannot be written does not linger."""

import contextlib
import json
import os
import resource
import shutil
import signal

import pytest

from harness.api import ABSENT_TEMPLATE, TEMPLATE, unique, unknown_id
from harness.damage import files_in, files_kept, log_tool, refusal_to_serve, write_ahead_file
from harness.pools import await_pools, create_from_pool
from harness.server import Server
from harness.vms import processes_in
from harness.waiting import DEADLINE_SECONDS
from harness.workspace import serve_arguments


def only_aside(data, path):
    (found,) = data.glob(f"set-aside/*/{path}")
    return found


def add_event(api):
    """Of a sandbox that never gets a VM."""
    sandbox = api.begin_create(template=ABSENT_TEMPLATE)
    sandbox.await_create()
    return sandbox.id


def test_what_a_cut_log_has_forgotten_is_set_aside_and_can_be_brought_back(workspace):
    server = workspace.serve(warm=1)
    api, data = server.api, server.data_dir
    await_pools(server, 1)
    known = api.create()
    known.do("suspend")
    await_pools(server, 1)
    length = write_ahead_file(data).stat().st_size
    known.do("wake")
    known.output_of("echo later > /dev/shm/note")
    forgotten = create_from_pool(server, env={"WORD": "kept"})
    forgotten.output_of("echo early > note")
    snapshot = forgotten.checkpoint()
    forgotten.output_of("echo late > /dev/shm/note")
    server.stop()
    # As if the server had died before it cleared the mark of the VM that it had claimed.
    (data / "pool" / forgotten.id).mkdir(exist_ok=True)
    wal = write_ahead_file(data)
    os.truncate(wal, length)
    cut = wal.read_bytes()
    stored = {
        name for name in files_in(data) if name.startswith(("snapshots", "secrets", "output"))
    }

    complaint = refusal_to_serve(workspace)
    assert str(wal) in complaint
    assert "airlock log repair" in complaint
    assert str(wal).encode() in workspace.run("log", "verify", "--data-dir", "data").stderr
    assert workspace.run("backup", "--data-dir", "data", "backup").returncode == 1
    assert " 0 lost" not in log_tool(workspace, "repair")
    assert only_aside(data, f"log/{wal.name}").read_bytes() == cut

    server = workspace.serve()
    api = known.api = server.api
    assert api.sandbox_ids() == [known.id]
    assert processes_in(data) == []
    assert stored <= files_kept(data)
    for path in (f"sandboxes/{forgotten.id}", f"snapshots/{snapshot}", f"secrets/{forgotten.id}"):
        assert str(only_aside(data, path)) in server.log.read_text()
    known.do("wake")
    assert known.output_of("cat /dev/shm/note") == "later"
    log_tool(workspace, "verify")

    # The way back, as docs/reference/damaged-files.md gives it.
    env = json.loads(only_aside(data, f"secrets/{forgotten.id}/{forgotten.id}").read_text())["env"]
    stand_in = api.create(env=env)
    stand_in_snapshot = stand_in.checkpoint()
    stand_in.do("suspend")
    known.delete()
    server.stop(signal.SIGTERM)
    for parent, old, new in [
        ("sandboxes", forgotten.id, stand_in.id),
        ("snapshots", snapshot, stand_in_snapshot),
    ]:
        shutil.rmtree(data / parent / new)
        only_aside(data, f"{parent}/{old}").rename(data / parent / new)
    server.start()
    stand_in.do("wake")
    assert stand_in.output_of("cat note /dev/shm/note; echo $WORD") == "early\nlate\nkept"
    assert api.create(snapshot=stand_in_snapshot).output_of("cat note") == "early"


def test_a_repair_accounts_for_output_whose_events_are_lost(workspace):
    server = workspace.serve()
    data, sandbox = server.data_dir, server.api.create()
    purged = sandbox.command("echo purged")
    purged.attach().finish()
    length = write_ahead_file(data).stat().st_size
    assert server.api.post(f"{sandbox.path}/output:purge").expect(200)["sessions"] == 1
    forgotten = sandbox.command("echo forgotten")
    forgotten.attach().finish()
    assert sandbox.record(source=forgotten.id)
    server.stop()
    os.truncate(write_ahead_file(data), length)

    log_tool(workspace, "repair")
    assert "a purge or a redaction has removed: 1" in log_tool(workspace, "verify")
    server.start()
    assert [each.name for each in (data / "output" / sandbox.id).iterdir()] == ["record"]
    assert list(data.glob(f"set-aside/*/output/*/record/*{forgotten.id}*"))
    assert files_in(only_aside(data, f"output/{sandbox.id}/{forgotten.id}"))


def test_a_missing_log_costs_nothing_if_it_is_put_back_and_no_file_if_it_is_not(workspace):
    server = workspace.serve()
    data = server.data_dir
    sandbox = server.api.create(env={"WORD": "kept"})
    server.stop()
    (data / "log").rename(workspace.root / "log")
    assert f"{data}/log is missing" in refusal_to_serve(workspace)
    (workspace.root / "log").rename(data / "log")
    assert "whole" in log_tool(workspace, "repair")
    server.start()
    assert sandbox.output_of("echo $WORD") == "kept"

    server.stop()
    shutil.rmtree(data / "log")
    (data / "log-position").unlink()
    assert f"{data}/log is missing" in refusal_to_serve(workspace)
    log_tool(workspace, "repair")
    server.start()
    assert (server.api.sandbox_ids(), processes_in(data)) == ([], [])
    for path in ("sandboxes/{0}/disk.ext4", "secrets/{0}/{0}", "output/{0}"):
        only_aside(data, path.format(sandbox.id))


def test_a_start_clears_only_what_a_crash_can_have_left(workspace):
    server = workspace.serve()
    data = server.data_dir
    sandbox = server.api.create()
    deleted = sandbox.checkpoint()
    server.api.request("DELETE", f"{sandbox.path}/snapshots/{deleted}")
    assert server.api.list("/v1/snapshots") == []
    server.stop()
    unborn, pooled, stranger = (unknown_id("sbx") for _ in range(3))
    cleared = [
        f"snapshots/{deleted}",
        f"secrets/{unborn}",
        f"seeds/{unborn}",
        f"sandboxes/{pooled}",
    ]
    kept = [f"snapshots/{unknown_id('snap')}", f"secrets/{stranger}", f"sandboxes/{stranger}"]
    for folder in cleared + kept:
        (data / folder).mkdir()
        (data / folder / "file").touch()
    (data / "pool" / pooled).mkdir()
    server.start()
    assert [folder for folder in cleared + kept if (data / folder).exists()] == []
    assert files_in(only_aside(data, "")) == {f"{folder}/file" for folder in kept}


@pytest.mark.parametrize("kind", ["log", "sst"])
def test_a_repair_keeps_the_events_on_both_sides_of_a_flipped_bit(workspace, kind):
    server = workspace.serve()
    made = [add_event(server.api) for _ in range(40)]
    if kind == "sst":
        server.crash_and_restart()
    server.stop()
    file = max((server.data_dir / "log").glob(f"*.{kind}"))
    content = bytearray(file.read_bytes())
    # A table holds the indexes, the events and then the projections.
    content[len(content) * 4 // 10] ^= 1
    file.write_bytes(content)

    report = log_tool(workspace, "repair")
    assert str(file) in report
    assert " 0 lost" not in report
    log_tool(workspace, "verify")
    server.start()
    listed = set(server.api.sandbox_ids())
    assert {made[0], made[-1]} <= listed
    assert len(listed) > 20
    add_event(server.api)
    log_tool(workspace, "verify")


def test_a_repair_does_not_excuse_the_missing_output_of_a_whole_chain(workspace):
    server = workspace.serve()
    for _ in range(40):
        add_event(server.api)
    sandbox = server.api.create()
    command = sandbox.command("echo lost")
    command.attach().finish()
    sandbox.delete()
    server.stop()
    shutil.rmtree(server.data_dir / "output" / sandbox.id / command.id)
    file = write_ahead_file(server.data_dir)
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 1
    file.write_bytes(content)

    assert " 0 lost" not in log_tool(workspace, "repair")
    verified = workspace.run("log", "verify", "--data-dir", "data")
    assert verified.returncode != 0
    assert command.id.encode() in verified.stdout + verified.stderr


class ServerThatOutlivesFileLimits(Server):
    def _spawn(self, *arguments, **options):
        # Python ignores SIGXFSZ, so a write past the limit is an I/O error and no death.
        return super()._spawn(*arguments, restore_signals=False, **options)


def test_after_an_io_error_in_the_log_the_server_exits_and_the_next_goes_on(workspace):
    server = ServerThatOutlivesFileLimits(workspace, serve_arguments(), "data")
    sandbox = server.api.create()
    sandbox.output_of("echo memory > /dev/shm/file")
    wal = write_ahead_file(server.data_dir)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (wal.stat().st_size + 100,) * 2)
    key = unique()
    with contextlib.suppress(ConnectionError):
        assert server.api.post("/v1/sandboxes", {"template": TEMPLATE}, key=key).status == 503
    assert server.process.wait(DEADLINE_SECONDS) == 1
    assert str(wal) in server.log.read_text()

    server.start()
    assert sandbox.output_of("cat /dev/shm/file") == "memory"
    assert sorted(server.api.sandbox_ids()) == [sandbox.id]
    server.api.create(key=key)
