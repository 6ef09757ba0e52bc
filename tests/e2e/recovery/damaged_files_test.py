"""Each kind of file in the data directory is truncated, flipped and removed in turn."""

import hashlib
import json
import os
import re
import shutil
import signal
from fnmatch import fnmatch
from pathlib import Path

import pytest

from harness import images
from harness.api import unknown_id
from harness.contract import ROOT
from harness.damage import HARMS, files_in, files_kept, harm_file, log_tool, refusal_to_serve
from harness.pools import POLICIES
from harness.route_walk import e2b, send
from harness.tenants import TOKENS, api_for, api_with, set_limits
from harness.vault import secrets_of, set_secret
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

# What cannot be made again.
PRECIOUS = re.compile(
    r"key$|output/|secrets/|vault/|snapshots/|sandboxes/.*(disk.ext4|pack)$|warm-pools"
    r"|templates/(records|layers|logs)/"
)
POLICY = {
    "template_name": "app",
    "vcpu": 1,
    "memory_mib": 256,
    "min_ready_slots": 0,
    "max_ready_slots": 1,
}


def copy_or_link(source, target):
    (os.link if Path(source).stat().st_size > 2**20 else shutil.copy2)(source, target)


def plant_old_token(data, tenant, secret):
    """Writes the files of 0.1.0, which the next start takes in. Returns the token's."""
    token = {"id": unknown_id("tok"), "tenant": tenant, "role": "member"}
    token["sha256"] = hashlib.sha256(secret.encode()).hexdigest()
    for name, content in [
        (f"tenants/{tenant}", {"name": tenant}),
        (f"tokens/{token['id']}", token),
    ]:
        file = data / f"access/{name}.json"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps({"version": 1, **content}))
    return file


class Scene:
    """A stopped server with one of everything. The neighbour depends on no file that is harmed."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.server = server = workspace.serve()
        self.data = server.data_dir
        server.api.post(f"{TOKENS}:revoke", {"token": api_for(server, "red").token}).expect(200)
        self.neighbour = api_for(server, "red").create(env={"WORD": "red"})
        self.neighbour.output_of("echo memory > /dev/shm/note")
        self.neighbour.do("suspend")
        layout = images.write_layout(workspace.root / "layout", [images.busybox_layer()])
        images.Template(server.api, "app", snapshot=False).build(
            images.from_layout(server.api, layout), build_config=images.SMALL
        )
        server.api.request("PUT", POLICIES, POLICY).expect(200)
        set_secret(server.api, "TOKEN", "a value of some length", "a.test")
        server.crash_and_restart()  # So that the log has a table.
        self.sandbox = server.api.create(env={"WORD": "a value that is longer than the rest " * 3})
        self.sandbox.output_of("seq 1000")
        self.sandbox.do("stop")  # A cached base snapshot may be older than its record's checksum.
        self.sandbox.do("start")
        e2b(server.api, "POST", f"/sandboxes/{self.sandbox.id}/snapshots", {"name": "golden"})
        self.snapshot = server.api.list("/v1/snapshots")[0]["id"]
        self.sandbox.do("suspend")
        assert workspace.run("backup", "--data-dir", "data", "backup").returncode == 0
        server.stop(signal.SIGTERM)
        (self.data / "log/reserve").write_bytes(b"")
        self.blue = api_with(server, "alk_secret")
        token = plant_old_token(self.data, "blue", "secret")
        self.names = {"sandbox": self.sandbox.id, "snapshot": self.snapshot, "token": token.name}
        self.pristine = self.data.rename(workspace.root / "pristine")

    def reset(self):
        self.server.stop(signal.SIGTERM)
        shutil.rmtree(self.data, ignore_errors=True)
        shutil.copytree(
            self.pristine,
            self.data,
            copy_function=copy_or_link,
            ignore=shutil.ignore_patterns("*.sock", "*.fifo"),
        )
        self.server.log.write_text("")

    def serve(self):
        """Returns what the server has logged."""
        self.server.start()
        assert self.neighbour.state == "suspended"
        return self.server.log.read_text()


# Each of these checks the effect of a harm, and returns what the operator or the client is told.


def stops_the_server(scene, file, harm):
    complaint = refusal_to_serve(scene.workspace)
    assert file.exists() == (harm != "missing")
    return complaint


def calls_for_a_repair(scene, file, harm):
    # A table's blocks are checked only as they are read.
    is_latent = (file.suffix, harm) == (".sst", "flipped")
    complaint = "" if is_latent else refusal_to_serve(scene.workspace)
    assert is_latent or "airlock log repair" in complaint
    before = {name for name in files_in(scene.data) if name.startswith("log/")}
    report = log_tool(scene.workspace, "repair")
    assert file.suffix in (".sst", ".log") or " 0 lost" in report
    assert before <= files_kept(scene.data)
    scene.server.start()
    log_tool(scene.workspace, "verify")
    # Nothing is left to tell the name of a missing write-ahead file.
    return (complaint or report).replace("*.log", file.name)


def is_made_anew(scene, file, harm):
    logged = scene.serve()
    assert file.exists()
    return None if harm == "missing" else logged


def refuses_the_token(scene, _file, harm):
    logged = scene.serve()
    scene.blue.get("/v1/sandboxes").expect(401)
    return None if harm == "missing" else logged


def refuses_the_tenant(scene, file, _harm):
    assert str(file) in scene.serve()
    refused = scene.blue.get("/v1/sandboxes")
    assert refused.status == 503
    set_limits(scene.server, "blue", sandboxes=3)
    scene.blue.get("/v1/sandboxes").expect(200)
    return refused.error["message"]


def refuses_the_template(scene, file, _harm):
    assert str(file) in scene.serve()
    api = scene.server.api
    assert api.post(f"{images.OPERATOR}/templates", {"name": "app"}).status >= 400
    assert len(api.get(POLICIES).expect(200)) == 1
    return api.begin_create(template="app").await_create()["terminal_error"]["message"]


def refuses_the_old_template(scene, file, harm):
    logged = scene.serve()
    scene.server.api.get("/v1/templates/app").expect(200)
    if harm == "missing":
        return None
    assert str(file) in logged
    return scene.server.api.post(f"{images.OPERATOR}/templates", {"name": "old"}).error["message"]


def fails_the_template(scene, file, harm):
    scene.serve()
    if harm != "missing":
        verified = scene.workspace.run("template", "verify", "--data-dir", "data")
        assert (verified.returncode, str(file) in verified.stderr.decode()) == (1, True)
    return scene.server.api.begin_create(template="app").await_create()["terminal_error"]["message"]


def drops_the_old_pools(scene, _file, harm):
    logged = scene.serve()
    assert len(scene.server.api.get(POLICIES).expect(200)) == 1
    return None if harm == "missing" else logged


def is_worked_out_again(scene, file, harm):
    scene.serve()
    wait_until(lambda: not file.exists(), "retention has finished")
    return None if harm == "missing" else scene.server.log.read_text()


def marks_the_secret(scene, _file, _harm):
    scene.serve()
    api = scene.server.api
    assert secrets_of(api)["TOKEN"]["readable"] is False
    assert set_secret(api, "TOKEN", "another value", "a.test")["readable"] is True


def fails_a_fork(scene, _file, _harm):
    scene.serve()
    return scene.sandbox.attempt("fork")["terminal_error"]["message"]


def fails_the_wake(scene, _file, _harm):
    scene.serve()
    failed = scene.sandbox.attempt("wake")
    assert scene.sandbox.state == "suspended"
    return failed["terminal_error"]["message"]


def fails_a_create(scene, _file, _harm):
    scene.serve()
    begun = scene.server.api.post("/v1/sandboxes", {"snapshot": scene.snapshot}, key="create")
    if begun.status != 202:
        return scene.server.log.read_text() + begun.error["message"]
    return scene.server.api.await_operation(begun.json["operation_id"])["terminal_error"]["message"]


def fails_a_create_through_e2b(scene, _file, _harm):
    scene.serve()
    api = scene.server.api
    status, text = send(
        api, "POST", "/sandboxes", {"templateID": "golden"}, {"X-API-Key": api.token}
    )
    assert status >= 400
    return text


def fails_the_verification(scene, file, _harm):
    scene.serve()
    complaint = scene.workspace.run("log", "verify", "--data-dir", "data").stderr.decode()
    if file.parent.name == "record":
        return complaint.replace(file.name, str(file))
    return complaint.replace(str(file.parent), str(file))  # One digest covers all its segments.


def leaves_the_rest_served(scene, _file, _harm):
    scene.serve()


CHECKED = {
    "airlock.json": stops_the_server,
    "key": stops_the_server,
    "key-digest.json": is_made_anew,
    "log-position": is_made_anew,
    "log/*.log": calls_for_a_repair,
    "log/*.sst": calls_for_a_repair,
    "log/CURRENT": calls_for_a_repair,
    "log/MANIFEST-*": calls_for_a_repair,
    "access/tokens/{token}": refuses_the_token,
    "access/tenants/blue.json": refuses_the_tenant,
    "templates/details/rel_*": refuses_the_template,
    "templates/records/old.json": refuses_the_old_template,
    "templates/layers/*": fails_the_template,
    "warm-pools.json": drops_the_old_pools,
    "expiring.json": is_worked_out_again,
    "cluster/identity.json": stops_the_server,
    "secrets/{sandbox}/{sandbox}": fails_a_fork,
    "secrets/{snapshot}/{snapshot}": fails_a_create_through_e2b,
    "vault/*": marks_the_secret,
    "output/{sandbox}/proc_*/*": fails_the_verification,
    "output/{sandbox}/record/*": fails_the_verification,
    "sandboxes/{sandbox}/machine.json": fails_the_wake,
    "sandboxes/{sandbox}/modules.erofs": fails_the_wake,
    "sandboxes/{sandbox}/image.json": fails_the_wake,
    "sandboxes/{sandbox}/state": fails_the_wake,
    "snapshots/{snapshot}/machine.json": fails_a_create,
    "snapshots/{snapshot}/image.json": fails_a_create,
    "snapshots/{snapshot}/state": fails_a_create,
    "snapshots/{snapshot}/*.pack": fails_a_create,
}
# Without the first two, the directory is as it could have been anyway. The others have no checksum.
UNNOTICED = {
    ("cluster/identity.json", "missing"),
    ("sandboxes/{sandbox}/image.json", "missing"),
    ("expiring.json", "flipped"),
    ("sandboxes/{sandbox}/modules.erofs", "flipped"),
}

# Harm to these must go unnoticed by all, so they are harmed together.
DISPOSABLE = [
    *("airlock.lock", "addresses.json", "backed-up-node.json", "log-repaired", "given-token.json"),
    *("log/IDENTITY", "log/LOCK", "log/OPTIONS-*", "log/reserve"),
    *("backup-staging/*", "frozen-vms/*", "scratch/*", "seeds/*", "pool/*", "spare-jails/*"),
    *("revoked/*", "set-aside/*", "templates/cache/*", "templates/blobs/*"),
    *(
        f"sandboxes/*/{name}"
        for name in ("vmm.*", "vmm/*", "*.sock", "console.fifo", "parent.json")
    ),
    *(f"s*/*/{name}" for name in ("memory.refs", "rollback-*", "unfrozen", "unsynced", "stopped")),
]
# Only a guest or a later command reads these, so the server can only be shown to go on.
UNREAD = [
    *("backup-id", "images/*", "templates/logs/*"),
    *(f"s*/*/{name}" for name in ("vmlinux", "initramfs", "modules.erofs", "layer-*.img")),
    *(f"s*/*/{name}" for name in ("disk.ext4", "memory", "firecracker", "jailer")),
    "sandboxes/*/*.pack",
]
# What a stopped server does not leave behind by itself.
PLANTED = {
    "expiring.json": json.dumps([unknown_id("proc")]),
    "cluster/identity.json": '{"version":1}',
    "templates/records/old.json": '{"version":2,"name":"old"}',
    "warm-pools.json": '{"version":1}',
}
LEFT_BY_A_CRASH = ["scratch/draft/state", "backup-staging/old/key", "set-aside/earlier/key"]


@pytest.fixture(scope="module")
def scene(module_workspace):
    return Scene(module_workspace)


def assert_nothing_else_is_lost(scene, harmed):
    precious = set(filter(PRECIOUS.match, files_in(scene.pristine)))
    assert precious - set(harmed) - files_kept(scene.data) == set()


def test_the_walk_covers_every_kind_of_file(scene):
    anyones = {"sandbox": "*", "snapshot": "*", "token": "*"}
    checked = [re.sub("blue|app", "*", each.format(**anyones)) for each in CHECKED]
    patterns = checked + DISPOSABLE + UNREAD
    found = files_in(scene.pristine)
    assert {name for name in found if not any(fnmatch(name, each) for each in patterns)} == set()

    page = (ROOT / "docs/internals/storage.md").read_text()
    for heading, part in [("The data directory", 0), ("A sandbox's folder", 2)]:
        table = page.split(f"## {heading}\n")[1].split("\n## ")[0]
        names = re.findall(r"`([^`/]+)[^`]*`", "".join(re.findall(r"(?m)^\| `[^|]+", table)))
        assert len(names) > 10
        covered = [each.split("/")[part] for each in patterns if each.count("/") >= part]
        covered = [each for each in covered if each not in ("*", "s*")]
        assert [name for name in names if not any(fnmatch(name, each) for each in covered)] == []


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("pattern", CHECKED)
def test_a_harmed_file_is_named_and_stops_only_what_depends_on_it(scene, pattern, harm):
    scene.reset()
    if pattern in PLANTED:
        (scene.data / pattern).parent.mkdir(exist_ok=True)
        (scene.data / pattern).write_text(PLANTED[pattern])
    files = list(scene.data.glob(pattern.format(**scene.names)))
    # Of the packs, the snapshot's own: no flat file can stand in for its pages.
    file = max(files, key=lambda each: each.stat().st_mtime_ns)
    harmed = [str(file.relative_to(scene.data))]
    harm_file(file, harm)
    check = CHECKED[pattern]
    if (pattern, harm) in UNNOTICED:
        check = leaves_the_rest_served
    told = check(scene, file, harm)
    assert told is None or file.name in told
    assert_nothing_else_is_lost(scene, harmed)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("patterns", [DISPOSABLE, UNREAD], ids=["disposable", "unread"])
def test_the_other_files_stop_no_neighbour(scene, patterns, harm):
    scene.reset()
    for name in LEFT_BY_A_CRASH:
        (scene.data / name).parent.mkdir(parents=True, exist_ok=True)
        (scene.data / name).write_text("left over")
    # Stock images are shared by all, and a disk or a memory is too large to be rewritten here.
    harmed = [
        name
        for name in files_in(scene.data)
        if any(fnmatch(name, each) for each in patterns)
        and not (patterns is UNREAD and (scene.neighbour.id in name or name.startswith("images/")))
        and (harm == "missing" or (scene.data / name).stat().st_size < 2**25)
    ]
    assert len(harmed) > 5
    for name in harmed:
        harm_file(scene.data / name, harm)
    scene.serve()
    assert_nothing_else_is_lost(scene, harmed)
    scene.neighbour.do("wake")
    assert scene.neighbour.output_of("cat /dev/shm/note; echo $WORD") == "memory\nred"
    scene.neighbour.delete()


def test_a_release_whose_details_are_lost_keeps_its_layers_until_it_is_deleted(scene):
    scene.reset()
    templates = scene.data / "templates"
    (details,) = templates.glob("details/rel_*")
    details.unlink()
    shutil.rmtree(templates / "cache")
    assert str(details) in scene.serve()
    # A deletion has unused layers collected.
    other = images.Template(scene.server.api, "other")
    scene.server.api.request("DELETE", other.path).expect(202)
    scene.server.stop(signal.SIGTERM)
    assert files_in(templates / "layers") == files_in(scene.pristine / "templates/layers")

    scene.serve()
    scene.server.api.request("PUT", POLICIES, POLICY | {"enabled": False}).expect(200)
    scene.server.api.request("DELETE", f"{images.OPERATOR}/templates/app").expect(202)
    wait_until(lambda: not files_in(templates / "layers"), "its layers are collected")


def test_a_sandbox_does_not_boot_without_a_layer(scene):
    scene.reset()
    layer = scene.server.vm_folder(scene.sandbox) / "layer-0.img"
    layer.unlink()
    scene.serve()
    scene.sandbox.do("stop")
    assert str(layer) in scene.sandbox.attempt("start")["terminal_error"]["message"]


def test_a_changed_byte_in_a_stock_boot_file_is_named(scene):
    scene.reset()
    verify = ("template", "verify", "--data-dir", "data")
    assert scene.workspace.run(*verify).stdout.startswith(b"OK: ")
    (file,) = scene.data.glob("images/initramfs-*/initramfs")
    harm_file(file, "flipped")
    verified = scene.workspace.run(*verify)
    assert (verified.returncode, str(file) in verified.stderr.decode()) == (1, True)

    with pytest.raises(AssertionError, match=f"503.*{file} is damaged"):
        scene.serve()  # It serves, but is not ready.
    assert str(file) in scene.server.api.begin_create().await_create()["terminal_error"]["message"]
