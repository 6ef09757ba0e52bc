"""Data directories that earlier versions wrote with scripts/write-fixture."""

import json
import re
import subprocess

import pytest

from harness import auditor
from harness.api import Sandbox, failure_of
from harness.contract import ROOT
from harness.tenants import api_with
from harness.workspace import Workspace

ARCHIVES = sorted((ROOT / "tests/fixtures").glob("data-*.tar.xz"))
BOOT_FILES = ["vmlinux", "initramfs", "modules.erofs", "layer-0.img"]


class OldData:
    def __init__(self, workspace, archive):
        subprocess.run(["tar", "-xf", archive, "-C", workspace.root], check=True)
        self.workspace = workspace
        self.notes = json.loads((workspace.root / "notes.json").read_text())
        self.tool("log", "verify")
        self.server = workspace.serve()

    def tool(self, *arguments, env=None):
        done = self.workspace.run(*arguments, "--data-dir", "data", env=env)
        assert done.returncode == 0, done.stderr
        return done

    def api(self, caller="administrator"):
        return api_with(self.server, self.notes["tokens"][caller])

    def sandbox(self, name):
        return Sandbox(self.api(), {"sandbox_id": self.notes["sandboxes"][name]})


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def old(request):
    with Workspace() as workspace:
        yield OldData(workspace, request.param)


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def without_servers_port(answer):
    return json.loads(re.sub(r"\.localhost:\d+", ".localhost", json.dumps(answer)))


def assert_answers_as_then(old):
    for caller, path, then in without_servers_port(old.notes["answers"]):
        now = without_servers_port(old.api(caller).get(path).expect(200))
        assert without_new_fields(now, then) == then, path


def test_there_is_one():
    assert ARCHIVES


def test_the_server_answers_as_it_did_also_from_the_events_alone(old):
    assert_answers_as_then(old)
    old.tool("log", "rebuild")
    assert_answers_as_then(old)
    assert old.api("revoked").get("/v1/caller").refusal == (401, "unauthorized")


def test_history_and_output_are_whole(old):
    as_tenant = old.server.settings | {"SPACE_API_TOKEN": old.notes["tokens"]["administrator"]}
    printed = old.tool("logs", old.notes["sandboxes"]["stopped"], env=as_tenant)
    assert printed.stdout == b"caf\xc3\xa9 \xff\ninput\n"
    assert printed.stderr.startswith(b"warning\n")
    export = old.api("auditor").get("/v1/audit?output=true").body
    lines = auditor.verify(export, old.tool("audit", "key").stdout)
    chains = {line["sandbox"] for line in lines if line["kind"] == "chain"}
    assert chains == set(old.notes["sandboxes"].values())


def test_an_old_disk_boots_with_its_files_and_variables(old):
    sandbox = old.sandbox("suspended")
    code, reason = failure_of(sandbox.attempt("wake"))
    assert code == "failed_precondition"
    assert reason in ("memory_image_damaged", "memory_image_incompatible")
    sandbox.do("stop")

    donor = old.server.api.create()
    for name in BOOT_FILES:
        emptied = old.server.vm_folder(sandbox) / name
        emptied.unlink()
        emptied.hardlink_to(old.server.vm_folder(donor) / name)
    sandbox.do("start")
    assert sandbox.output_of("cat note; echo $SECRET") == "written by an older version\nkept apart"
    old.tool("log", "verify")
