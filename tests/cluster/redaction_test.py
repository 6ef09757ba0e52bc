"""Typed text moves with its sandbox, and a redaction takes it out of the object store."""

import contextlib
import hashlib

from harness.api import unique
from harness.cluster_checks import await_history_upload, history_of
from harness.images import OPERATOR, Template
from harness.route_walk import e2b
from harness.waiting import wait_until


def is_uploaded(text, cluster, sandbox):
    return any(text.encode() in content for content in cluster.read_uploads(sandbox).values())


def await_removal(text, cluster, sandbox):
    wait_until(lambda: not is_uploaded(text, cluster, sandbox), "the object store lacks it")


def test_text_moves_with_its_sandbox_until_it_is_redacted(cluster):
    a, b, _ = cluster.nodes
    sandbox = b.view(a.create())
    typed, kept, value = unique(), unique(), unique()
    command = sandbox.command(["echo", typed], env={"NAME": value})
    await_history_upload(sandbox)

    assert is_uploaded(typed, cluster, sandbox)
    assert is_uploaded(value, cluster, sandbox)
    command.attach().finish()
    assert sandbox.output_of(["echo", kept]) == kept
    sandbox.api.post(f"{sandbox.path}/sessions/{command.id}:redact").expect(200)
    for text in (typed, value):
        await_removal(text, cluster, sandbox)

    b.take(sandbox)
    sandbox.await_state("running")
    created = history_of(sandbox, "session.created")
    assert [each["data"]["command"]["argv"] for each in created] == [["[redacted]"], ["echo", kept]]
    assert kept in a.api.get("/v1/audit").body.decode()
    assert b.run("log", "verify", "--data-dir", b.data_dir).returncode == 0
    sandbox.delete()


def test_a_masked_password_is_in_the_object_store_only_for_a_move(cluster):
    a, b, _ = cluster.nodes
    sandbox = b.view(a.create())
    url = f"https://ann:{(password := unique())}@host/"
    command = sandbox.command(f"printf %s {url} | md5sum")
    await_history_upload(sandbox)
    assert is_uploaded("https://ann:***@host/", cluster, sandbox)
    assert not is_uploaded(password, cluster, sandbox)

    b.take(sandbox)
    sandbox.await_state("running")
    await_removal(password, cluster, sandbox)
    assert hashlib.md5(url.encode()).hexdigest() in command.attach().finish().stdout.decode()
    sandbox.delete()


def test_with_a_node_down_a_template_can_be_made_and_a_redaction_says_so(cluster):
    a, b, c = cluster.nodes
    away, sandbox = c.create(), b.create()
    name = f"snapshot-{unique()}"
    e2b(b.api, "POST", f"/sandboxes/{sandbox.id}/snapshots", {"name": name})
    command = sandbox.command(["echo", unique()])
    command.attach().finish()
    c.stop()

    assert a.api.post(f"{OPERATOR}/templates", {"name": name}).refusal == (409, "conflict")
    template = Template(a.api, f"template-{unique()}")
    redaction = f"{sandbox.path}/sessions/{command.id}:redact"
    assert c.name in b.api.post(redaction).expect(503)["message"]
    assert command.process()["command"] == ["[redacted]"]

    cluster.heal()
    b.api.post(redaction).expect(200)
    a.api.request("DELETE", template.path).expect(202)
    e2b(b.api, "DELETE", f"/templates/{name}")
    for each in (a.view(away), sandbox):
        each.delete()


def test_a_redaction_reaches_a_running_copy_on_another_node(cluster):
    a, b, c = cluster.nodes
    parent = c.view(a.create())
    typed, printed = unique(), unique()
    command = parent.command(["sh", "-c", "cat", typed], stdin=True)
    command.input(0).expect(200)
    [child] = parent.fork()
    heir = child.existing_command(child.processes()[0]["process_id"])
    heir.input(0, printed.encode()).expect(200)
    heir.attach().read_until_stdout(printed.encode())
    b.take(child)
    child.await_state("running")
    assert is_uploaded(printed, cluster, child)

    done = parent.api.post(f"{parent.path}/sessions/{command.id}:redact").expect(200)["sessions"]

    assert [each["session_id"] for each in done] == [command.id, heir.id]
    for text in (typed, printed):
        await_removal(text, cluster, child)
    for node in cluster.nodes:
        for file in (node.data_dir / "log").glob("[0-9]*"):
            with contextlib.suppress(FileNotFoundError):
                assert typed.encode() not in file.read_bytes(), file
    heir.input(len(printed), b"later", close=True).expect(200)
    heir.attach().finish()
    a.take(child)
    assert heir.attach().finish().stdout == b"later"
    assert a.run("log", "verify", "--data-dir", a.data_dir).returncode == 0
    for each in (parent, child):
        each.delete()
