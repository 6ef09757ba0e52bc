"""Backing up a server, and serving what is restored."""

import hashlib
import json
import os
import re
import shutil
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest

from harness import images
from harness.api import ABSENT_TEMPLATE, Sandbox
from harness.backups import entries_of
from harness.files import Files
from harness.guest import Counter, first_of_count
from harness.tenants import api_for, api_with
from harness.waiting import DEADLINE_SECONDS, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

DROP_CACHES = "sync; echo 3 > /proc/sys/vm/drop_caches"


def must(workspace, *arguments):
    done = workspace.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def on(server, sandbox):
    return Sandbox(server.api, {"sandbox_id": sandbox.id})


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def held_backup(workspace, name):
    """A backup that has its place in the log, and stands still before it has copied much."""
    process = workspace.spawn("backup", "--data-dir", "data", name)
    while not (workspace.root / name / "manifest.new").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)
    process.send_signal(signal.SIGSTOP)
    assert not (workspace.root / name / "manifest.jsonl").exists()
    return process


def write_until(stop, sandbox, acknowledged):
    while not stop.is_set():
        name = f"/tmp/load-{len(acknowledged)}"
        Files(sandbox).write(name, name.encode()).expect(200)
        acknowledged.append(name)


@pytest.fixture(scope="module")
def scene(module_workspace):
    """A busy server, which moves on while it is backed up, and beside it one on the backup."""
    workspace = module_workspace
    original = workspace.serve()
    api = original.api
    token = api_for(original, "team").token
    layout = images.write_layout(workspace.root / "layout", [images.busybox_layer()])
    images.Template(api, "own", snapshot=False).build(images.from_layout(api, layout))

    sleeper, busy, stopped = (
        api.create(env={"NAME": "kept"}, steps=steps) for steps in (False, False, True)
    )
    for sandbox in (sleeper, busy, stopped):
        sandbox.output_of("echo before > note")
    stopped.output_of("echo memory > /dev/shm/note")
    finished = busy.command("seq 50000")
    finished.attach().finish()
    pending = busy.command('echo "$NAME $OWN"', env={"OWN": "too"})
    counter = Counter(sleeper)
    snapshot = sleeper.checkpoint()
    sleeper.do("suspend")
    stopped.do("stop")
    undisturbed = Counter(busy)

    stop, acknowledged = Event(), []
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(write_until, stop, busy, acknowledged)
        wait_until(lambda: len(acknowledged) >= 3 or load.done(), "the load has begun")
        written = list(acknowledged)
        try:
            backup = held_backup(workspace, "backup")
        finally:
            stop.set()
        load.result()

    sleeper.do("wake")
    sleeper.output_of("echo after > note; sync")
    counter.assert_undisturbed()
    sleeper.do("rollback", snapshot_name=snapshot)
    api.request("DELETE", f"{sleeper.path}/snapshots/{snapshot}").expect(200)
    sleeper.delete()
    stopped.do("start")
    stopped.output_of("echo after > note; sync")
    stopped.delete()
    assert pending.attach().finish().stdout == b"kept too\n"
    busy.output_of("echo after > note; sync")
    backup.send_signal(signal.SIGCONT)
    assert backup.wait(DEADLINE_SECONDS) == 0, backup.stderr.read()

    must(workspace, "restore", "--data-dir", "new", "backup")
    verified = workspace.run("log", "verify", "--data-dir", "new")
    restored = workspace.serve(data_dir="new")
    return SimpleNamespace(**locals())


def test_the_restored_log_and_output_verify(scene):
    output = on(scene.restored, scene.busy).existing_command(scene.finished.id).attach().finish()
    assert output.stdout.split() == [b"%d" % number for number in range(1, 50001)]
    assert scene.verified.returncode == 0, scene.verified


def test_a_suspended_sandbox_wakes_with_its_processes_and_its_own_disk(scene):
    sleeper = on(scene.restored, scene.sleeper)
    assert sleeper.state == "suspended"
    sleeper.do("wake")
    sleeper.output_of(DROP_CACHES, user="root")
    assert sleeper.output_of("cat note") == "before"
    scene.counter.gate.open(sleeper)
    stream = sleeper.existing_command(scene.counter.command.id).attach().finish()
    assert (stream.ending, first_of_count(stream.stdout)) == (("exited", 0), 1)

    sleeper.do("rollback", snapshot_name=scene.snapshot, auto_restart=True)
    assert sleeper.output_of('echo "$NAME"') == "kept"


def test_a_running_sandbox_boots_with_what_was_acknowledged(scene):
    busy, pids = on(scene.restored, scene.busy), scene.original.vm_pids()
    busy.await_state("stopped")
    busy.do("start")
    assert busy.output_of(["cat", "note", *scene.written]) == "before\n" + "".join(scene.written)
    assert busy.existing_command(scene.pending.id).attach().finish().stdout == b"kept too\n"
    busy.delete()

    assert scene.original.vm_pids() == pids
    scene.undisturbed.assert_undisturbed()


def test_steps_and_the_record_are_there(scene):
    stopped = on(scene.restored, scene.stopped)
    assert stopped.record("made", path="/home/user/note")
    (copy,) = stopped.fork(at=2)
    assert copy.output_of("cat /dev/shm/note") == "memory"
    copy.delete()


def test_a_stopped_sandbox_has_the_disk_that_the_log_says(scene):
    stopped = on(scene.restored, scene.stopped)
    stopped.do("start")
    assert stopped.output_of("cat note") == "before"


def test_tokens_and_templates_come_back(scene):
    assert scene.restored.api.token == scene.api.token
    assert api_with(scene.restored, scene.token).get("/v1/caller").expect(200)["tenant"] == "team"
    releases = f"{images.OPERATOR}/template-releases"
    assert "own" in {each["template_name"] for each in scene.restored.api.get(releases).expect(200)}
    ours, theirs = (
        {layer.name: layer.read_bytes() for layer in (each.data_dir / "templates/layers").iterdir()}
        for each in (scene.restored, scene.original)
    )
    assert ours
    assert ours == theirs


def test_a_backup_is_private_sparse_and_holds_shared_files_once(scene):
    backup = scene.workspace.root / "backup"
    assert not any(stat.S_IMODE(p.stat().st_mode) & 0o077 for p in [backup, *backup.rglob("*")])
    disks = list(scene.restored.data_dir.glob("sandboxes/*/disk.ext4"))
    assert disks
    assert all(disk.stat().st_blocks * 512 < disk.stat().st_size / 20 for disk in disks)
    firsts = [Path(path).name for path, entry in entries_of(backup).items() if not entry["same_as"]]
    assert firsts.count("vmlinux") == 1
    kernels = [
        scene.restored.vm_folder(each) / "vmlinux" for each in (scene.sleeper, scene.stopped)
    ]
    assert kernels[0].samefile(kernels[1])


def test_a_backup_has_the_packs_and_no_flat_memory(scene):
    entries = entries_of(scene.workspace.root / "backup")

    def names_in(folder):
        return {Path(path).name for path in entries if path.startswith(folder)}

    snapshot = names_in(f"snapshots/{scene.snapshot}/")
    suspended = names_in(f"sandboxes/{scene.sleeper.id}/")
    assert {"image.json", "state"} <= snapshot & suspended
    assert any(name.endswith(".pack") for name in snapshot & suspended)
    assert not {"image.json", "state"} & names_in(f"sandboxes/{scene.busy.id}/")
    assert not {"memory", "memory.refs"} & names_in("")


def test_a_second_backup_of_a_server_copies_little_and_restores(scene):
    workspace = scene.workspace
    sandbox = scene.api.create()
    sandbox.output_of("head -c 32M /dev/urandom > large; echo first > note; sync")
    snapshot = sandbox.checkpoint()
    must(workspace, "backup", "--data-dir", "data", "twice")
    sandbox.output_of("echo second > note; sync")
    printed = must(workspace, "backup", "--data-dir", "data", "twice")
    assert float(re.search(r"copied (\S+) MiB", printed)[1]) < 16, printed
    digest = sandbox.output_of("sha256sum large")
    sandbox.delete()

    must(workspace, "restore", "--data-dir", "from-twice", "twice")
    server = workspace.serve(data_dir="from-twice")
    restored = on(server, sandbox)
    restored.await_state("stopped")
    restored.do("start")
    assert restored.output_of("cat note; sha256sum large") == f"second\n{digest}"
    restored.do("rollback", snapshot_name=snapshot, auto_restart=True)
    restored.output_of(DROP_CACHES, user="root")
    assert restored.output_of("cat note; sha256sum large") == f"first\n{digest}"
    restored.delete()


def test_only_an_operator_can_stage_a_backup_and_only_in_a_staging_area(scene):
    route = "/admin/api/v1/backups"
    administrator = api_for(scene.original, "team", "administrator")
    assert administrator.post(route, {"staging_area": "x"}).status == 403
    assert scene.api.post(route, {"staging_area": ".."}).refusal == (404, "not_found")


def test_a_backup_that_is_cut_short_leaves_nothing_in_the_data_directory(scene):
    root = scene.workspace.root
    interrupted = held_backup(scene.workspace, "interrupted")
    interrupted.send_signal(signal.SIGTERM)
    interrupted.send_signal(signal.SIGCONT)
    assert interrupted.wait(DEADLINE_SECONDS) == 128 + signal.SIGTERM
    assert not (root / "interrupted").exists()

    held_backup(scene.workspace, "killed").kill()
    staging = root / "data/backup-staging"
    wait_until(lambda: not any(staging.iterdir()), "the server has cleared up")
    refused = scene.workspace.run("restore", "--data-dir", "other", "killed")
    assert (refused.returncode, b"not finished" in refused.stderr) == (1, True)


def test_a_vm_that_outlives_its_server_is_backed_up_and_never_left_frozen(scene):
    workspace, original = scene.workspace, scene.original
    Files(scene.busy).write("/tmp/last", b"words").expect(200)
    original.stop()
    assert "1 had a VM" in must(workspace, "backup", "--data-dir", "data", "offline")
    assert entries_of(workspace.root / "offline")[f"sandboxes/{scene.busy.id}/disk.ext4"]["blocks"]

    # As a crash in the middle of the copy leaves it.
    (original.data_dir / "frozen-vms" / scene.busy.id).touch()
    for pid in original.vm_pids(scene.busy):
        os.kill(pid, signal.SIGSTOP)
    original.start()
    assert scene.busy.output_of("cat /tmp/last") == "words"


@pytest.fixture(scope="module")
def small(module_workspace):
    """The backup of a stopped server that has no VM."""
    server = module_workspace.serve(data_dir="small-data")
    sandbox = server.api.begin_create(template=ABSENT_TEMPLATE)
    sandbox.await_create()
    server.stop()
    must(module_workspace, "backup", "--data-dir", "small-data", "small")
    return SimpleNamespace(folder=module_workspace.root / "small", sandbox=sandbox)


def test_a_stopped_server_can_be_backed_up(workspace, small):
    must(workspace, "restore", "--data-dir", "data", small.folder)
    assert workspace.serve().api.sandbox_ids() == [small.sandbox.id]


def flip_a_bit(path):
    content = path.read_bytes()
    path.write_bytes(bytes([content[0] ^ 1]) + content[1:])


def block_of(backup, path):
    return entries_of(backup)[path]["blocks"][0]


def edit_manifest(edit, *, reseal=False):
    def apply(backup):
        manifest = backup / "manifest.jsonl"
        lines = edit(manifest.read_text().splitlines(keepends=True))
        if reseal:
            digest = hashlib.sha256("".join(lines[:-1]).encode()).hexdigest()
            lines[-1] = json.dumps({"manifest_sha256": digest}) + "\n"
        manifest.write_text("".join(lines))

    return apply


def replacing(old, new):
    return lambda lines: [line.replace(old, new) for line in lines]


DAMAGE = {
    "flipped bit": (lambda backup: flip_a_bit(block_of(backup, "key")), "key does not match"),
    "longer file": (
        lambda backup: os.truncate(block_of(backup, "key"), 8192),
        "key does not match",
    ),
    "missing file": (lambda backup: block_of(backup, "log/CURRENT").unlink(), "CURRENT is missing"),
    "no manifest": (lambda backup: (backup / "manifest.jsonl").unlink(), "not finished"),
    "cut manifest": (edit_manifest(lambda lines: lines[:-1]), "wrong or missing"),
    "dropped line": (edit_manifest(lambda lines: lines[:-2] + lines[-1:]), "does not match"),
    "newer": (edit_manifest(replacing('"version":2', '"version":3')), "newer"),
    "path outside": (edit_manifest(replacing('"key"', '"../key"'), reseal=True), "wrong or"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_bad_backup_is_refused_and_leaves_nothing(workspace, small, name):
    damage, complaint = DAMAGE[name]
    damage(shutil.copytree(small.folder, workspace.root / "backup"))
    refused = workspace.run("restore", "--data-dir", "data", "backup")
    assert refused.returncode == 1
    assert complaint in refused.stderr.decode()
    assert sorted(path.name for path in workspace.root.iterdir()) == ["backup", "tmp"]


def test_no_folder_that_holds_something_is_written_to(workspace, small):
    data = small.folder.with_name("small-data")
    full = workspace.root / "full"
    full.mkdir()
    (full / "mine").write_text("mine")
    for arguments, complaint in [
        (["restore", "--data-dir", full, small.folder], "not an empty folder"),
        (["backup", "--data-dir", data, full], "not an empty folder"),
        (["backup", "--data-dir", full, "backup"], "not an Airlock data directory"),
        (["backup", "--data-dir", data, data / "scratch/backup"], "outside"),
    ]:
        refused = workspace.run(*arguments)
        assert (refused.returncode, complaint in refused.stderr.decode()) == (1, True), refused
    assert files_in(workspace.root) == [full / "mine"]
