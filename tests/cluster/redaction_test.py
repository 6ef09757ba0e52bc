"""Typed text moves with its sandbox, and a redaction takes it out of the object store."""

from subprocess import CalledProcessError

from harness.api import unique
from harness.cluster_checks import await_history_upload, history_of
from harness.waiting import wait_until


def test_text_moves_with_its_sandbox_until_it_is_redacted(cluster):
    a, b, _ = cluster.nodes
    sandbox = b.view(a.create())
    typed, kept, value = unique(), unique(), unique()
    command = sandbox.command(["echo", typed], env={"NAME": value})
    await_history_upload(sandbox)

    def is_uploaded(text):
        names = [name for name in cluster.objects("sandboxes/") if sandbox.id in name]
        try:
            return any(text.encode() in cluster.read_object(name) for name in names)
        except CalledProcessError:  # A newer manifest has just replaced one.
            return is_uploaded(text)

    assert is_uploaded(typed)
    assert is_uploaded(value)
    command.attach().finish()
    assert sandbox.output_of(["echo", kept]) == kept
    sandbox.api.post(f"{sandbox.path}/sessions/{command.id}:redact").expect(200)
    wait_until(lambda: not is_uploaded(typed) and not is_uploaded(value), "both are gone")

    b.take(sandbox)
    sandbox.await_state("running")
    created = history_of(sandbox, "session.created")
    assert [each["data"]["command"]["argv"] for each in created] == [["[redacted]"], ["echo", kept]]
    assert kept in a.api.get("/v1/audit").body.decode()
    assert b.run("log", "verify", "--data-dir", b.data_dir).returncode == 0
    sandbox.delete()
