"""`airlock log`, `replay` and `audit`, and the routes for the same history."""

import base64
import csv
import io
import json
import shutil
import signal
from types import SimpleNamespace

import pytest

from harness import auditor
from harness.api import unique, unknown_id
from harness.files import Files
from harness.sockets import Session
from harness.tenants import api_for
from harness.vms import kill_each

PLANTED = "planted-" + unique()
NAME = "=1+1\x1b[31m"
SCRIPT = r"echo =SUM; sleep 0.3; printf '\377' >&2; sleep 0.1; echo two; exit 3"
EVENT_STREAM = {"Accept": "text/event-stream"}


class Tools:
    def __init__(self, workspace, data_dir="data"):
        self.workspace = workspace
        self.data_dir = data_dir

    def run(self, *arguments, **options):
        return self.workspace.run(*arguments, "--data-dir", self.data_dir, **options)

    def out(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def lines(self, *arguments):
        return [json.loads(line) for line in self.out(*arguments, "--json").splitlines()]

    def refusal(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode in (1, 2), done
        return done.stderr.decode()


@pytest.fixture(scope="module")
def tools(module_workspace):
    return Tools(module_workspace)


@pytest.fixture(scope="module")
def past(module_workspace):
    """A sandbox that worked, was forked, died and was deleted; and its child, which runs on."""
    server = module_workspace.serve()
    sandbox = server.api.create(name=NAME, env={"PLANTED": PLANTED})
    stream = server.api.get(f"{sandbox.path}/history", headers=EVENT_STREAM).expect_stream()
    command = sandbox.command(SCRIPT, env={"OWN": PLANTED}, headers={"X-Request-Id": "asked-once"})
    assert command.attach().finish().ending == ("exited", 3)
    terminal = Session(sandbox, "terminal", command=["echo", "€"], size={"cols": 100, "rows": 30})
    terminal.attach().finish()
    Files(sandbox).write("/tmp/note", b"content")
    sleeper = sandbox.command("echo up; sleep 1000")
    sleeper.attach().read_until_stdout(b"up").close()
    (child,) = sandbox.fork()
    kill_each(server.vm_pids(sandbox))
    sandbox.await_state("failed")
    sandbox.delete()
    streamed = stream.finish().events
    history = server.api.list(f"{sandbox.path}/history", limit=7)
    return SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def key(tools, past):
    (tools.workspace.root / "key.pem").write_bytes(pem := tools.out("audit", "key"))
    return pem


@pytest.fixture(scope="module")
def export(tools, past):
    return tools.out("audit", "export", past.sandbox.id, "--output")


def first(events, kind, **data):
    return next(e for e in events if e["type"] == kind and data.items() <= e["data"].items())


def hashes(events):
    return [event["hash"] for event in events if "hash" in event]


def test_the_history_streams_as_it_pages_and_resumes(past):
    assert [event.data for event in past.streamed] == past.history
    assert [event.id for event in past.streamed] == list(range(1, len(past.history) + 1))
    headers = {**EVENT_STREAM, "Last-Event-ID": "5"}
    rest = past.server.api.get(f"{past.sandbox.path}/history", headers=headers).expect_stream()
    assert [event.data for event in rest.finish().events] == past.history[5:]


def test_the_state_route_goes_to_any_link_or_time(past):
    def get(query):
        return past.server.api.get(f"{past.sandbox.path}/state{query}")

    states = [get(f"?link={event['link']}").expect(200)["state"] for event in past.history]
    assert list(dict.fromkeys(states)) == ["creating", "running", "failed", "deleting", "deleted"]
    assert get("").expect(200)["state"] == "deleted"
    at = first(past.history, "session.exited")["time"]
    assert get(f"?at={at}").expect(200)["state"] == "running"
    assert get("?at=2001-01-01").refusal == (404, "not_found")
    for query in ("?link=0", "?link=9999", "?link=x", "?at=soon", f"?link=1&at={at}"):
        assert get(query).refusal == (400, "invalid_request")


def test_log_filters(tools, past):
    everything = tools.lines("log")
    assert [event["position"] for event in everything] == list(range(1, len(everything) + 1))
    assert hashes(tools.lines("log", "--sandbox", past.sandbox.id)) == hashes(past.history)
    at = first(everything, "session.exited")["time"]
    operation = past.sandbox.operation_id
    for flags, passes in {
        ("--type", "session.exited"): lambda e: e["type"] == "session.exited",
        ("--type", "operation,key"): lambda e: e["type"].startswith(("operation.", "key.")),
        ("--request-id", "asked-once"): lambda e: e["request_id"] == "asked-once",
        ("--operation", operation): lambda e: operation in (e["stream"], *e["data"].values()),
        ("--since", at): lambda e: e["time"] >= at,
        ("--since", "1d", "--until", at): lambda e: e["time"] < at,
    }.items():
        found = tools.lines("log", *flags)
        assert found == [event for event in everything if passes(event)], flags
        assert 0 < len(found) < len(everything)


def test_a_sandbox_has_many_spellings(tools, past):
    digits = past.sandbox.id.removeprefix("sbx_").replace("-", "")
    for text in (digits, digits[:20], digits[-12:], past.sandbox.id[:25]):
        assert hashes(tools.lines("replay", text)) == hashes(past.history)
    assert "more than one" in tools.refusal("replay", digits[:2])
    assert tools.lines("replay", NAME)[0]["sandbox"] in (past.sandbox.id, past.child.id)


def test_mistakes_are_named(tools, past):
    for arguments, message in {
        ("log", "--type", "session.exit"): "session.exited",
        ("log", "--since", "yesterday"): "is not a time",
        ("log", "--since", "1h", "--until", "2h"): "ends before it begins",
        ("log", "--operation", unknown_id("op")): "no operation",
        ("log", "verify", "--json"): "--json",
        ("replay", unknown_id("sbx")): "no sandbox",
        ("replay", past.sandbox.id, "--at", "2001-01-01"): "did not exist yet",
        ("replay", past.sandbox.id, "--session", "proc_"): "more than one",
        ("audit", "export"): "say what to export",
    }.items():
        assert message in tools.refusal(*arguments)
    assert "no event log" in Tools(tools.workspace, "absent").refusal("log", "rebuild")
    assert not (tools.workspace.root / "absent").exists()


def test_the_timeline_says_why_it_died_and_at_shows_what_ran(tools, past):
    reason = first(past.history, "sandbox.state_reached", state="failed")["data"]["reason"]
    timeline = tools.out("replay", past.sandbox.id).decode()
    (death,) = [line for line in timeline.splitlines() if "running -> failed" in line]
    assert reason["code"] in death
    position = int(death.split()[0])
    (before,) = tools.lines("replay", past.sandbox.id, "--at", str(position - 1))
    assert before["state"] == "running"
    assert [process["id"] for process in before["processes"]] == [past.sleeper.id]
    after = tools.out("replay", past.sandbox.id, "--at", str(position)).decode()
    assert f"failed: {reason['message']}" in after
    for text in (timeline, after, tools.out("log").decode()):
        assert "\x1b" not in text
        assert r"=1+1\x1b[31m" in text


def test_output_is_played_back_and_cast(tools, past):
    play = ("replay", past.sandbox.id, "--session")
    done = tools.run(*play, past.command.id, "--speed", "4")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"=SUM\ntwo\n", b"\xff")
    created = first(past.history, "session.created")["time"]
    assert tools.out(*play, past.command.id, "--at", created) == b""
    cast = tools.out(*play, past.terminal.id, "--asciicast")
    header, *frames = map(json.loads, cast.splitlines())
    assert (header["version"], header["width"], header["height"]) == (2, 100, 30)
    assert "".join(text for _, _, text in frames) == "€\r\n"
    assert all(seconds > 0 and code == "o" for seconds, code, _ in frames)


def test_an_auditor_verifies_an_export_by_the_document(tools, past, export, key):
    lines = auditor.verify(export, key)
    assert hashes(lines) == hashes(past.history)
    assert any("file call" in line.get("summary", "") for line in lines)
    chunks = [line for line in lines if line.get("session") == past.command.id]
    output = b"".join(
        line["text"].encode() if "text" in line else base64.b64decode(line["base64"])
        for line in chunks
    )
    assert sorted(output) == sorted(b"=SUM\n\xfftwo\n")
    assert b"Origin NOT proved" in tools.out("audit", "verify", "-", stdin=export)
    (tools.workspace.root / "export").write_bytes(export)
    for given in ("key.pem", lines[-1]["public_key"]):
        assert b"Origin proved" in tools.out("audit", "verify", "export", "--key", given)
    assert "signed with the key" in tools.refusal("audit", "verify", "export", "--key", "ab" * 32)
    assert "no Ed25519 public key" in tools.refusal("audit", "verify", "export", "--key", "export")


def changed_exports(export):
    lines = export.splitlines(keepends=True)
    kinds = [json.loads(line)["kind"] for line in lines]
    for index in sorted({*map(kinds.index, kinds), len(lines) - 2}):
        before, line, after = lines[:index], lines[index], lines[index + 1 :]
        yield [*before, *after]
        yield [*before, line, line, *after]
        yield [*before, line[:-2] + b" }\n", *after]
        yield [*before, line.replace(b"1", b"2", 1), *after]
        yield [*before, line[: len(line) // 2]]
        yield [*before, *after[:1], line, *after[1:]] if after else [line, *before]
    yield from ([], [export[:-1]], [export, b"\n"], [export, export])


def test_any_change_to_an_export_fails(tools, export, key):
    for changed in map(b"".join, changed_exports(export)):
        assert "does not verify" in tools.refusal("audit", "verify", "-", stdin=changed)
        with pytest.raises((ValueError, AttributeError)):
            auditor.verify(changed, key)
    for changed, message in {
        export.replace(b"\n", b"\r\n"): "CRLF",
        b"\xef\xbb\xbf" + export: "byte order mark",
        export.replace(b'"link":1,', b'"link":1, ', 1): "line 3 was changed",
    }.items():
        assert message in tools.refusal("audit", "verify", "-", stdin=changed)


def test_a_tenant_or_a_period_is_exported(tools, past, key):
    def exported(*flags):
        export = tools.out("audit", "export", *flags)
        verdict = tools.out("audit", "verify", "-", "--key", "key.pem", stdin=export)
        assert (b"Partial:" in verdict) == ("--since" in flags)
        return set(hashes(auditor.verify(export, key)))

    everything = tools.lines("log")
    assert exported("--tenant", "default", "--output") == set(hashes(everything))
    assert exported("--tenant", "nobody") == set()
    since = first(everything, "session.exited")["time"]
    until = first(everything, "sandbox.state_reached", state="failed")["time"]
    within = set(hashes(event for event in everything if since <= event["time"] < until))
    period = exported("--since", since, "--until", until)
    assert within <= period
    assert not period & {everything[0]["hash"], past.history[-1]["hash"]}


def test_csv_holds_no_formula(tools, past):
    table = tools.out("audit", "export", past.sandbox.id, "--csv", "--output")
    rows = list(csv.DictReader(io.StringIO(table.decode(), newline="")))
    assert [row["hash"] for row in rows if row["hash"]] == hashes(past.history)
    assert r"'=SUM\n" in [row["summary"] for row in rows]
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert "CSV" in tools.refusal("audit", "verify", "-", stdin=table)
    assert past.server.api.get(f"{past.sandbox.path}/audit?format=csv&output=true").body == table


def test_exports_over_http_stay_within_the_tenant(past, key):
    own, other = api_for(past.server, "default", "auditor"), api_for(past.server, "other")
    assert own.get("/v1/audit/key").expect(200)["pem"].encode() == key
    lines = auditor.verify(own.get(f"{past.sandbox.path}/audit").body, key)
    assert hashes(lines) == hashes(past.history)
    assert auditor.verify(own.get("/v1/audit").body, key)[-1]["chains"] == 3
    assert auditor.verify(own.get("/v1/audit?until=2001-01-01").body, key)[-1]["events"] == 0
    lines = auditor.verify(other.get("/v1/audit").body, key)
    assert {line["sandbox"] for line in lines if "sandbox" in line} == {"ten_other"}
    for route in ("audit", "state", "history"):
        assert other.get(f"{past.sandbox.path}/{route}", headers=EVENT_STREAM).status == 404
    assert own.get("/v1/audit?format=xml").refusal == (400, "invalid_request")
    assert other.post("/admin/api/v1/log/rebuild").status == 403


def test_no_secret_is_printed(tools, past, export):
    printed = export + tools.out("log", "--json") + tools.out("audit", "export", "--since", "1d")
    secret = (past.server.data_dir / "key").read_bytes().hex()
    assert b"PLANTED" in printed
    for planted in (PLANTED, past.server.api.token, past.command.token, secret):
        assert planted.encode() not in printed


def test_verify_and_rebuild_work_beside_a_server(tools, past):
    chains = len({line["sandbox"] for line in tools.lines("log")})
    assert b"%d chains, 3 digests of output, 1 citations" % chains in tools.out("log", "verify")
    assert b" 0 entries differed" in tools.out("log", "rebuild")
    assert past.child.output_of("echo alive") == "alive"


def test_follow_outlasts_a_restart_and_a_stopped_directory_is_only_read(tools, past):
    flags = ("--follow", "--json", "--data-dir", "data")
    follower = tools.workspace.spawn("log", *flags)
    followed = [json.loads(follower.stdout.readline())]
    past.child.output_of("true")
    past.server.crash_and_restart()
    past.child.delete()
    past.server.stop(signal.SIGTERM)

    def files():
        found = past.server.data_dir.rglob("*")
        return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in found}

    before = files()
    everything = tools.lines("log")
    followed += [json.loads(follower.stdout.readline()) for _ in everything[1:]]
    assert followed == everything
    for arguments in (
        ("log", "verify"),
        ("replay", past.child.id),
        ("audit", "export", "--since", "1d"),
    ):
        tools.out(*arguments)
    assert files() == before
    assert b" 0 entries differed" in tools.out("log", "rebuild")
    past.server.start()


@pytest.mark.parametrize("damage", ["changed", "extended", "removed"])
def test_damaged_output_is_named_and_never_signed(tools, past, damage):
    copy = Tools(tools.workspace, damage)
    root = tools.workspace.root / damage
    for folder in ("log", "output"):
        shutil.copytree(
            past.server.data_dir / folder, root / folder, ignore=shutil.ignore_patterns("reserve")
        )
    shutil.copy(past.server.data_dir / "key", root)
    copy.out("log", "verify")
    (segment,) = (root / "output" / past.sandbox.id / past.command.id).iterdir()
    stored = segment.read_bytes()
    segment.unlink()
    if damage != "removed":
        segment.write_bytes(
            stored.replace(b"two", b"six") if damage == "changed" else stored + b"x"
        )
    position = first(copy.lines("log"), "session.exited")["position"]
    assert f"position {position} (session.exited" in copy.refusal("log", "verify")
    done = copy.run("audit", "export", past.sandbox.id, "--output")
    assert done.returncode == 1
    assert b'"manifest"' not in done.stdout


def test_the_tools_say_when_clients_are_led_to_another_server(workspace):
    server = workspace.serve(data_dir="share/airlock")
    assert workspace.run("log", "verify", env=server.settings).stderr == b""
    elsewhere = server.settings | {"SPACE_API_URL": "http://127.0.0.1:1"}
    assert (
        b"at SPACE_API_URL is not running" in workspace.run("log", "verify", env=elsewhere).stderr
    )
