"""What earlier versions stored in tests/fixtures, and the checks that it is all still there."""

import json
import re
import subprocess

from harness import auditor
from harness.api import Sandbox, failure_of
from harness.contract import ROOT
from harness.tenants import api_with

FIXTURES = ROOT / "tests/fixtures"
BOOT_FILES = ["vmlinux", "initramfs", "modules.erofs", "layer-0.img"]


def pack(archive, folder, notes, *names):
    (folder / "notes.json").write_text(json.dumps(notes, indent=1))
    options = ["--sparse", "--xz", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]
    command = ["tar", *options, "-cf", archive, "-C", folder, "notes.json", *names]
    subprocess.run(command, check=True)
    print(f"{archive}: {archive.stat().st_size // 1024} KiB")


def unpack(archive, folder):
    """Returns its notes."""
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return json.loads((folder / "notes.json").read_text())


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        # These were left null then, and are now measured.
        unmeasured = {key: None for key in then if key.endswith("size_bytes") and then[key] is None}
        kept = {key: without_new_fields(now[key], then[key]) for key in now if key in then}
        return kept | unmeasured
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def without_servers_port(answer):
    return json.loads(re.sub(r"\.localhost:\d+", ".localhost", json.dumps(answer)))


class OldData:
    """A server that has opened a fixture."""

    def __init__(self, workspace, server, notes):
        self.workspace = workspace
        self.server = server
        self.notes = notes

    def tool(self, *arguments, env=None):
        done = self.workspace.run(*arguments, "--data-dir", self.server.data_dir, env=env)
        assert done.returncode == 0, done.stderr
        return done

    def api(self, caller="administrator"):
        return api_with(self.server, self.notes["tokens"][caller])

    def sandbox(self, name):
        return Sandbox(self.api(), {"sandbox_id": self.notes["sandboxes"][name]})

    def answers_now_and_then(self):
        for caller, path, then in without_servers_port(self.notes["answers"]):
            yield path, without_servers_port(self.api(caller).get(path).expect(200)), then

    def require_answers_as_then(self):
        for path, now, then in self.answers_now_and_then():
            assert without_new_fields(now, then) == then, path
        assert self.api("revoked").get("/v1/caller").refusal == (401, "unauthorized")

    def require_whole_history_and_output(self):
        as_tenant = self.server.settings | {"SPACE_API_TOKEN": self.api().token}
        printed = self.tool("logs", self.notes["sandboxes"]["stopped"], env=as_tenant)
        assert printed.stdout == b"caf\xc3\xa9 \xff\ninput\n"
        assert printed.stderr.startswith(b"warning\n")
        export = self.api("auditor").get("/v1/audit?output=true").body
        lines = auditor.verify(export, self.tool("audit", "key").stdout)
        chains = {line["sandbox"] for line in lines if line["kind"] == "chain"}
        (tenant,) = {line["tenant"] for line in lines if line["kind"] == "chain"}
        assert chains == {*self.notes["sandboxes"].values(), f"ten_{tenant}"}
        assert {"token.created", "token.revoked"} <= {line.get("type") for line in lines}
        assert not (self.server.data_dir / "access").exists()

    def require_disk_to_boot(self):
        """Its memory image and boot files were emptied, so a new sandbox lends the latter."""
        sandbox = self.sandbox("suspended")
        code, reason = failure_of(sandbox.attempt("wake"))
        assert code == "failed_precondition"
        assert reason in ("memory_image_damaged", "memory_image_incompatible")
        sandbox.do("stop")

        donor = self.server.api.create()
        for name in BOOT_FILES:
            emptied = self.server.vm_folder(sandbox) / name
            emptied.unlink()
            emptied.hardlink_to(self.server.vm_folder(donor) / name)
        sandbox.do("start")
        printed = sandbox.output_of("cat note; echo $SECRET")
        assert printed == "written by an older version\nkept apart"
        self.tool("log", "verify")
