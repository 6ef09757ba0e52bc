"""Passwords are masked before they are stored, and what was typed anyway can be erased."""

import hashlib
import itertools
import json
import random

import pytest

from harness import auditor
from harness.api import unique
from harness.leaks import content_of
from harness.old_data import FIXTURES, OldData, unpack
from harness.tenants import api_for


def places_holding(text, server):
    """Guests' memory and disks aside. RocksDB compresses its tables, but not random text."""
    paths = (file.relative_to(server.data_dir) for file in server.data_dir.rglob("*"))
    return {
        path.parts[0]
        for path in paths
        if path.parts[0] not in ("images", "sandboxes", "snapshots")
        and text[1:-1].encode() in content_of(server.data_dir / path)
    }


SECRET_BYTES = itertools.cycle(random.sample(range(256), 256))


def secret():
    """LZ4 finds no repeat of four bytes in it, nor in the secrets made just before it."""
    drawn = itertools.islice(SECRET_BYTES, 6)
    return "".join(chr(0x4E00 + byte) + chr(65 + byte % 26) for byte in drawn)


def tool(workspace, *arguments):
    done = workspace.run(*arguments, "--data-dir", "data")
    assert done.returncode == 0, done.stderr
    return done.stdout


def redact(command, api=None):
    return (api or command.api).post(f"{command.sandbox.path}/sessions/{command.id}:redact")


def verified_export(workspace, sandbox):
    export = tool(workspace, "audit", "export", sandbox.id, "--output")
    tool(workspace, "log", "verify")
    assert workspace.run("audit", "verify", "-", stdin=export).returncode == 0
    return auditor.verify(export, tool(workspace, "audit", "key"))


def test_a_password_in_a_url_is_masked_and_the_command_runs_as_given(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    url = f"https://ann:{(password := unique())}@host/r.git"
    command = sandbox.command(f"printf %s {url} | md5sum; env | grep -c argv")
    server.crash_and_restart()
    digest = hashlib.md5(url.encode()).hexdigest()
    assert command.attach().finish().stdout.decode().split() == [digest, "-", "0"]
    assert "https://ann:***@host/r.git" in command.process()["command"][-1]

    refused = sandbox.command([url])
    assert password not in refused.try_attach().body.decode()
    assert sandbox.output_of("echo after") == "after"
    assert "https://ann:***@host" in str(sandbox.record())
    assert places_holding(password, server) == set()
    assert places_holding("https://ann:***@host", server) == {"log", "output"}


def test_a_redaction_erases_text_and_output_and_leaves_a_chain_that_verifies(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    typed, program, unstarted, kept = secret(), secret(), secret(), unique()
    ran = sandbox.command(["echo", typed])
    ran.attach().finish()
    failed = sandbox.command([program])
    assert failed.try_attach().status == 404
    server.crash_and_restart()  # Which moves those from the write-ahead file into a table.
    pending = sandbox.command(["echo", unstarted])
    assert sandbox.output_of(["echo", kept]) == kept
    assert places_holding(typed, server) == {"log", "output"}
    assert places_holding(program, server) == places_holding(unstarted, server) == {"log"}
    before = verified_export(workspace, sandbox)

    for command in (ran, failed, pending, ran):
        assert tool(workspace, "redact", sandbox.id, command.id).decode().split() == [command.id]

    for text in (typed, program, unstarted):
        assert places_holding(text, server) == set()
    assert ran.process()["command"] == ["[redacted]"]
    assert ran.attach().finish().stdout == b""
    assert pending.try_attach().status == 401
    after = verified_export(workspace, sandbox)
    events = [line for line in after if line["kind"] == "event"]
    old_hashes = [line["hash"] for line in before if line["kind"] == "event"]
    assert [line["hash"] for line in events[: len(old_hashes)]] == old_hashes
    redactions = [line for line in events[len(old_hashes) :] if "record" not in line["type"]]
    assert [(line["type"], line["stream"], line["principal"]) for line in redactions] == [
        ("session.redacted", command.id, "administrator") for command in (ran, failed, pending)
    ]
    assert [line["reason"] for line in after if line["kind"] == "output_gap"] == ["redacted"]
    shown = json.dumps([after, server.api.list(f"{sandbox.path}/history")], ensure_ascii=False)
    assert [text in shown for text in (typed, program, unstarted, kept)] == [False] * 3 + [True]
    assert b" 0 " in tool(workspace, "log", "rebuild")


def test_equal_commands_have_unequal_digests(server, sandbox):
    commands = [sandbox.command(["echo", "same"]) for _ in range(2)]
    salts = set()
    for command in commands:
        command.attach().finish()
        [segment] = (server.data_dir / "output" / sandbox.id / command.id).iterdir()
        salts.add(segment.read_bytes()[20:52])
    lines = map(json.loads, server.api.get(f"{sandbox.path}/audit").body.splitlines())
    ids = [command.id for command in commands]
    digests = {line.get("text_sha256") for line in lines if line.get("stream") in ids} - {None}
    assert len(digests) == len(salts) == 2


def test_a_redaction_reaches_the_sessions_of_forks(workspace):
    server = workspace.serve()
    parent = server.api.create()
    typed = secret()
    command = parent.command(["sh", "-c", "echo up; sleep 1000", typed])
    stream = command.attach().read_until_stdout(b"up")
    [child] = parent.fork()
    [inherited] = child.processes()
    assert inherited["command"][-1] == typed
    command.kill().expect(200)
    stream.finish()

    heir = child.existing_command(inherited["process_id"])
    assert redact(command).expect(200)["sessions"] == [
        {"sandbox_id": each.sandbox.id, "session_id": each.id, "text_erased": True}
        for each in (command, heir)
    ]
    assert places_holding(typed, server) == set()
    assert not heir.has_exited()


@pytest.mark.lab
@pytest.mark.parametrize("later", [b"", b"later\n"])
@pytest.mark.parametrize("crashes", [False, True])
def test_a_running_command_is_redacted_and_goes_on(workspace, later, crashes):
    server = workspace.serve()
    sandbox = server.api.create()
    argument, typed = secret(), secret()
    command = sandbox.command(["sh", "-c", "cat", argument], stdin=True)
    offset = 0
    for _ in range(2):
        command.input(offset, typed.encode()).expect(200)
        offset += len(typed.encode())
        live = command.attach().read_until_stdout(typed.encode())
        assert places_holding(typed, server) == {"output"}
        redact(command).expect(200)
        assert places_holding(typed, server) == places_holding(argument, server) == set()
    if crashes:
        server.crash_and_restart()

    command.input(offset, later, close=True).expect(200)
    if not crashes:
        assert live.finish().stdout == typed.encode() + later
    stream = command.attach().finish()
    assert (stream.stdout, stream.ending) == (later, ("exited", 0))
    export = verified_export(workspace, sandbox)
    gaps = [(line["reason"], line["length"]) for line in export if line["kind"] == "output_gap"]
    assert gaps == [("redacted", offset)]
    assert "".join(line["text"] for line in export if line["kind"] == "output") == later.decode()

    redact(command).expect(200)
    assert command.attach().finish().stdout == b""


@pytest.mark.parametrize("role", ["auditor", "member"])
def test_only_an_administrator_redacts(server, sandbox, role):
    command = sandbox.command(["true"])
    assert redact(command, api_for(server, "default", role)).refusal == (403, "forbidden")


def test_of_a_command_that_0_1_0_recorded_only_the_output_is_erased(workspace):
    notes = unpack(FIXTURES / "data-0.1.0.tar.xz", workspace.root)
    old = OldData(workspace, workspace.serve(), notes)
    sandbox = old.sandbox("stopped")
    output = next((old.server.data_dir / "output" / sandbox.id).iterdir())
    as_tenant = old.server.settings | {"SPACE_API_TOKEN": old.api().token}

    done = workspace.run("redact", sandbox.id, output.name, env=as_tenant)

    assert (done.returncode, b"--keep-history" in done.stderr) == (1, True)
    assert not output.exists()
    lines = verified_export(workspace, sandbox)
    redactions = [line["data"] for line in lines if line.get("type") == "session.redacted"]
    assert redactions == [{"keeps_text": True}]
