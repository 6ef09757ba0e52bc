"""Tokens and environment values stay out of the history, and values can be erased."""

import stat

from harness.api import unique


def folders_holding(text, server):
    """The top folders of the data directory in which `text` is stored."""
    files = [file for file in server.data_dir.rglob("*") if file.is_file()]
    folders = {file: file.relative_to(server.data_dir).parts[0] for file in files}
    return {
        folder
        for file, folder in folders.items()
        if folder not in ("images", "sandboxes") and text.encode() in file.read_bytes()
    }


def test_secrets_are_kept_apart_and_go_with_the_sandbox(workspace):
    server = workspace.serve()
    name, sandbox_value, command_value = unique(), unique(), unique()
    sandbox = server.api.create(name=name, env={"FIRST": sandbox_value})
    command = sandbox.command('echo "${#FIRST} ${#SECOND}"', env={"SECOND": command_value})
    assert command.attach().finish().stdout == b"32 32\n"

    assert "log" in folders_holding(name, server), "the search cannot see into the log"
    assert (server.data_dir / "secrets" / sandbox.id).exists()
    for value in (sandbox_value, command_value):
        assert folders_holding(value, server) <= {"secrets"}
        assert value not in str([sandbox.read(), sandbox.await_create(), command.process()])
    assert folders_holding(command.token, server) == set()
    assert "log" not in folders_holding(server.api.token, server)

    sandbox.delete()
    assert not (server.data_dir / "secrets" / sandbox.id).exists()
    for value in (sandbox_value, command_value):
        assert folders_holding(value, server) == set()
    printed = server.log.read_text()
    for secret in (sandbox_value, command_value, command.token, server.api.token):
        assert secret not in printed


def test_the_key_is_for_its_owner_alone(server):
    assert stat.S_IMODE((server.data_dir / "key").stat().st_mode) == 0o600
