"""What the guest's kernel reports, and that it can be neither stopped nor lost unnoticed."""

import hashlib
import json

import pytest

from harness import auditor
from harness.api import unique
from harness.files import Files, entry, tar_of
from harness.guest import Gate
from harness.tenants import api_for
from harness.vms import kill_each
from harness.waiting import wait_until


def run(sandbox, script, **fields):
    command = sandbox.command(script, **fields)
    command.attach().finish()
    return command.id


def arguments(sandbox, **wanted):
    return [each["argv"] for each in sandbox.record("started", **wanted)]


def export_of(sandbox):
    pem = sandbox.api.get("/v1/audit/key").json["pem"].encode()
    return auditor.verify(sandbox.api.get(f"{sandbox.path}/audit").body, pem)


def gaps_of(sandbox):
    return [line["reason"] for line in export_of(sandbox) if line["kind"] == "record_gap"]


def stored(server, sandbox):
    folder = server.data_dir / "output" / sandbox.id / "record"
    return b"".join(part.read_bytes() for part in folder.iterdir())


@pytest.mark.lab
def test_each_program_is_there_with_its_parent_user_and_exit(new_sandbox):
    sandbox = new_sandbox()
    source = run(sandbox, "(/bin/echo 'a b' ''; :); sudo sh -c 'kill -9 $$'; exit 3")
    started = sandbox.record("started", source=source)
    shell, echo, *_, killed = started
    assert (echo["argv"], echo["path"]) == (["/bin/echo", "a b", ""], "/bin/echo")
    assert (echo["parent"], echo["user"], killed["user"]) == (shell["program"], "user", "root")
    ends = {end["program"]: end for end in sandbox.record("ended")}
    assert [ends[each["program"]].get("code") for each in (shell, echo, killed)] == [3, 0, None]
    assert ends[killed["program"]]["signal"] == 9
    assert sandbox.api.list(f"{sandbox.path}/record", limit=2) == sandbox.record()

    sandbox.delete()
    lines = [line for line in export_of(sandbox) if line["kind"].startswith("record")]
    assert [line["entry"] | {"source": line["source"]} for line in lines] == sandbox.record()
    assert all(line["reported"] for line in lines)


@pytest.mark.lab
def test_changes_of_paths_are_there_and_failures_and_reads_are_not(new_sandbox):
    sandbox = new_sandbox(steps=True)
    run(sandbox, "mkdir /tmp/d; echo old > /tmp/d/old")
    source = run(
        sandbox,
        "cd /tmp/d; echo 1 > a; cat a; mv a b; ln -s b c; echo 2 >> old; rm c; mkdir e; rmdir e;"
        "mkdir /tmp/d; rm absent; echo > /etc/denied; echo > /dev/shm/memory",
    )
    changes = [each for each in sandbox.record(source=source) if each["kind"] != "started"]
    assert [
        (each["kind"], each.get("from"), each["path"]) for each in changes if "path" in each
    ] == [
        ("made", None, "/tmp/d/a"),
        ("moved", "/tmp/d/a", "/tmp/d/b"),
        ("made", None, "/tmp/d/c"),
        ("changed", None, "/tmp/d/old"),
        ("removed", None, "/tmp/d/c"),
        ("made", None, "/tmp/d/e"),
        ("removed", None, "/tmp/d/e"),
    ]
    assert [step["paths_changed"] for step in sandbox.steps()] == [None, 2, 2]


def test_the_contents_of_an_uploaded_archive_are_there(new_sandbox):
    sandbox = new_sandbox()
    archive = tar_of(entry("one", b"1"), entry("deep/two", b"2"))
    Files(sandbox).put("/tmp/in", archive, format="tar", parents="true").expect(200)
    paths = {each["path"] for each in sandbox.record(source="files")}
    assert {"/tmp/in/one", "/tmp/in/deep/two"} <= paths


def test_a_connection_names_its_program(new_sandbox):
    sandbox = new_sandbox(network={"egress": {"default_action": "deny"}})
    script = """from socket import *
for _ in range(3): socket(AF_INET, SOCK_DGRAM).sendto(b"x", ("169.254.77.1", 53))
socket().connect_ex(("169.254.77.1", 53))
socket(AF_INET6).connect_ex(("fec0:a9fe:4d::1", 53))
socket().connect_ex(("127.0.0.1", 9))
"""
    source = run(sandbox, ["python3", "-c", script])
    [python] = sandbox.record("started", source=source)
    peers = [each for each in sandbox.record(program=python["program"]) if "port" in each]
    assert [(each["kind"], each["address"], each["port"]) for each in peers] == [
        ("udp", "169.254.77.1", 53),
        ("tcp", "169.254.77.1", 53),
        ("tcp", "fec0:a9fe:4d::1", 53),
    ]


def test_variables_and_passwords_are_masked_also_in_a_daemon_and_at_a_cut(server, new_sandbox):
    own, given, password = unique(), unique(), unique()
    sandbox = new_sandbox(env={"OWN": own})
    gate = Gate(sandbox)
    source = run(
        sandbox,
        f"/bin/echo x$OWN $PIN 1$PIN https://ann:{password}@host/; touch /tmp/$GIVEN;"
        '/bin/true "$(printf %08160d 0)$GIVEN";'
        f"({gate.wait}; /bin/echo late $GIVEN) >/dev/null 2>&1 &",
        env={"GIVEN": given, "PIN": "4711"},
    )
    gate.open()
    wait_until(
        lambda: ["/bin/echo", "late", "${GIVEN}"] in arguments(sandbox, source=source), "late"
    )
    assert ["/bin/echo", "x${OWN}", "${PIN}", "14711", "https://ann:***@host/"] in arguments(
        sandbox
    )
    assert sandbox.record("made", path="/tmp/${GIVEN}")
    [[_, cut]] = arguments(sandbox, is_cut=True)
    assert set(cut) == {"0"}
    assert len(cut) > 7000
    assert not any(text[:12].encode() in stored(server, sandbox) for text in (own, given, password))


def test_a_value_stays_masked_after_its_command_and_a_path_or_a_digit_is_not(new_sandbox):
    sandbox, token = new_sandbox(), unique()
    given = {"TOKEN": token, "DEBUG": "1", "FOLDER": "/home/user"}
    run(sandbox, "echo $TOKEN > kept; /bin/echo $DEBUG $FOLDER/x", env=given)
    run(sandbox, "/bin/echo $(cat kept)")
    assert arguments(sandbox, path="/bin/echo") == [
        ["/bin/echo", "1", "/home/user/x"],
        ["/bin/echo", "${TOKEN}"],
    ]


def test_a_redaction_reaches_what_a_daemon_does_in_forks(new_sandbox):
    sandbox, typed = new_sandbox(), unique()
    loop = f"while read _ < /tmp/go; do /bin/echo {typed} > /tmp/done; done"
    source = run(sandbox, f"mkfifo /tmp/go /tmp/done; ({loop}) >/dev/null 2>&1 &")
    ask = "echo > /tmp/go; cat /tmp/done >/dev/null"
    stored_already, silent = sandbox.fork(count=2)
    run(stored_already, ask)
    assert typed in str(stored_already.record())
    sandbox.api.post(f"{sandbox.path}/sessions/{source}:redact").expect(200)
    for copy in (stored_already, silent, *sandbox.fork()):
        run(copy, ask)
        assert typed not in str(copy.record())
        assert "redacted" in gaps_of(copy)
        copy.delete()


def test_a_step_has_its_own_entries_and_those_of_file_calls_can_be_erased(workspace, new_sandbox):
    sandbox = new_sandbox(steps=True)
    for content in (b"one", b"two"):
        Files(sandbox).write("/tmp/file", content).expect(200)
    sandbox.do("rewind", step=1)
    run(sandbox, ["/bin/true"])

    def cli(*words):
        done = workspace.run(*words, env=sandbox.api.settings)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def of_step(number):
        lines = cli("record", sandbox.id, "--step", str(number), "--json").splitlines()
        return [(each["kind"], each.get("path")) for each in map(json.loads, lines)]

    assert list(map(of_step, (1, 2, 3))) == [
        [("made", "/tmp/file")],
        [("changed", "/tmp/file")],
        [("started", "/bin/true"), ("ended", None)],
    ]
    cli("redact", sandbox.id, "files")
    Files(sandbox).write("/tmp/later", b"").expect(200)
    assert [each["path"] for each in sandbox.record(source="files")] == ["/tmp/later"]


@pytest.mark.lab
def test_attributes_mounts_and_writes_past_the_overlay_are_there(new_sandbox):
    sandbox = new_sandbox()
    run(sandbox, "touch /tmp/file; mkdir /tmp/disk; mkfifo /tmp/pipe")
    script = """
import ctypes, os
os.setxattr("/tmp/file", "user.a", b"b")
os.open("/tmp/pipe", os.O_RDWR)
os.open("/tmp", os.O_TMPFILE | os.O_RDWR)
assert ctypes.CDLL(None).mount(b"/dev/vda", b"/tmp/disk", b"ext4", 0, None) == 0
for path in ("upper/tmp/hidden", "elsewhere"):
    open("/tmp/disk/" + path, "w")
"""
    source = run(sandbox, ["python3", "-c", script], user="root")
    assert [(each["kind"], each["path"]) for each in sandbox.record(source=source)[1:-1]] == [
        ("changed", "/tmp/file"),
        ("mount", "/tmp/disk"),
        ("made", "/tmp/hidden"),
    ]


@pytest.mark.parametrize("with_text", [False, True])
def test_input_has_its_length_and_digest_and_its_text_only_if_asked(server, with_text):
    tenant, token = unique(), unique()
    server.api.request("PATCH", f"/admin/api/v1/tenants/{tenant}", {"record_input": with_text})
    sandbox = api_for(server, tenant).create()
    command = sandbox.command("cat >/dev/null", stdin=True, env={"TOKEN": token})
    sent = f"first line\nuse {token}\n".encode()
    command.input(0, sent[:24]).expect(200)
    assert sandbox.record("input")[0]["count"] == 24
    command.input(24, sent[24:], close=True).expect(200)
    command.attach().finish()
    entries = sandbox.record("input", source=command.id)
    assert sum(each.get("count", 0) for each in entries) == len(sent)
    assert [each.get("sha256") for each in entries] == [None, hashlib.sha256(sent).hexdigest()]
    text = "".join(each.get("text", "") for each in entries)
    assert text == ("first line\nuse ${TOKEN}\n" if with_text else "")
    sandbox.delete()


@pytest.mark.lab
def test_root_cannot_stop_it(new_sandbox):
    sandbox = new_sandbox()
    script = """
import ctypes, struct
libc = ctypes.CDLL(None, use_errno=True)
def error_of(*call):
    return ctypes.get_errno() if libc.syscall(*call) < 0 else 0
def error_of_open(path):
    try:
        open(path, "w")
    except OSError as error:
        return error.errno
maps = [error_of(321, 14, struct.pack("III", id, 0, 0), 12) for id in range(1, 40)]
print(error_of(101, 16, 1, 0, 0), error_of_open("/proc/1/mem"),
      error_of_open("/proc/sys/kernel/ftrace_enabled"), maps.count(1) >= 5)
"""
    assert sandbox.output_of(["python3", "-c", script], user="root") == "1 13 1 True"
    escape = "echo $$ >/sys/fs/cgroup/cgroup.procs; setsid -w unshare -mnpf /bin/echo free"
    source = run(sandbox, escape, user="root")
    assert ["/bin/echo", "free"] in arguments(sandbox, source=source)


def test_a_flood_is_whole_or_counted_and_makes_few_events(new_sandbox):
    sandbox = new_sandbox()
    run(sandbox, "cd /tmp; seq 5000 | xargs mkdir")
    assert len(sandbox.record("made")) == 5000
    lines = export_of(sandbox)
    assert sum(line.get("type") == "sandbox.record_extended" for line in lines) < 10
    assert not gaps_of(sandbox)


def test_each_entry_is_stored_once_across_crashes_sleep_forks_and_rewinds(workspace):
    server = workspace.serve()
    sandbox = server.api.create(steps=True)
    words = iter("abcdef")

    def mark(target):
        run(target, ["/bin/echo", next(words)])

    mark(sandbox)
    server.crash_and_restart()
    mark(sandbox)
    sandbox.do("suspend")
    sandbox.do("wake")
    mark(sandbox)
    [child] = sandbox.fork()
    mark(child)
    mark(sandbox)
    sandbox.do("rewind", step=1)
    mark(sandbox)
    sandbox.delete()
    assert [argv[1] for argv in arguments(sandbox)] == list("abcef")
    assert [argv[1] for argv in arguments(child)] == ["d"]
    assert not gaps_of(sandbox)


def test_a_death_and_a_sandbox_without_a_record_show_as_gaps(server, new_sandbox):
    sandbox, unrecorded = new_sandbox(), new_sandbox(record=False)
    run(unrecorded, "true")
    assert (unrecorded.record(), gaps_of(unrecorded)) == ([], ["not_recorded"])
    run(sandbox, "true")
    kill_each(server.vm_pids(sandbox))
    sandbox.await_state("failed")
    assert gaps_of(sandbox) == ["interrupted"]


def test_erased_entries_are_accounted_for_and_changed_ones_are_found(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    typed, kept = unique(), unique()
    run(sandbox, ["/bin/echo", kept])
    assert sandbox.record()
    source = run(sandbox, f"/bin/echo {typed}")
    server.api.post(f"{sandbox.path}/sessions/{source}:redact").expect(200)
    assert arguments(sandbox) == [["/bin/echo", kept]]
    assert typed.encode() not in stored(server, sandbox)
    assert set(gaps_of(sandbox)) == {"redacted"}
    shown = workspace.run("record", sandbox.id, "--json", "--data-dir", "data").stdout
    assert list(map(json.loads, shown.splitlines())) == sandbox.record()
    assert (
        f"user$ /bin/echo {kept}".encode()
        in workspace.run("record", sandbox.id, "--data-dir", "data").stdout
    )

    def verify():
        return workspace.run("log", "verify", "--data-dir", "data").returncode

    assert verify() == 0
    part = min((server.data_dir / "output" / sandbox.id / "record").iterdir())
    part.write_bytes(part.read_bytes().replace(b"echo", b"true"))
    assert verify() == 1
    assert workspace.run("audit", "export", sandbox.id, "--data-dir", "data").returncode == 1

    sandbox.delete()
    assert workspace.run("purge", sandbox.id, "--data-dir", "data").returncode == 0
    assert (stored(server, sandbox), verify(), sandbox.record()) == (b"", 0, [])
    assert set(gaps_of(sandbox)) == {"redacted", "expired"}
