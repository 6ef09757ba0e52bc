"""How a command starts: when, as whom, where, and with what environment."""

import pytest

from harness.api import unique


def test_a_command_starts_on_its_first_attachment_only(sandbox, api):
    file = f"/tmp/{unique()}"
    command = sandbox.command(f"echo ran >> {file}")
    assert command.created["state"] == "pending"
    assert command.created["process_id"] == command.id
    assert command.created["attach"]["events_url"] == command.events_path
    assert sandbox.run(["test", "-e", file]).ending == ("exited", 1)
    assert api.get(command.process_path).refusal == (404, "not_found")

    command.attach().finish()
    command.attach().finish()
    assert sandbox.output_of(["cat", file]) == "ran"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "user /home/user /home/user"),
        ({"user": None, "cwd": None, "timeout": None}, "user /home/user /home/user"),
        ({"user": "root"}, "root /root /root"),
        ({"cwd": "/usr/share"}, "user /home/user /usr/share"),
    ],
)
def test_user_and_working_directory(sandbox, fields, expected):
    assert sandbox.output_of('echo "$(id -un) $HOME $(pwd)"', **fields) == expected


def test_a_commands_environment_is_laid_over_the_sandboxs(new_sandbox):
    sandbox = new_sandbox(env={"KEPT": "sandbox", "REPLACED": "sandbox"})
    script = 'echo "$KEPT,$REPLACED,$ADDED"'
    env = {"REPLACED": "command", "ADDED": "a=b é"}
    assert sandbox.output_of(script, env=env) == "sandbox,command,a=b é"
    assert sandbox.output_of(script) == "sandbox,sandbox,"


def test_the_default_path(sandbox):
    path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    assert sandbox.output_of(["printenv", "PATH"]) == path


@pytest.mark.parametrize(
    ("argv", "fields", "refusal", "named"),
    [
        (["no-such-program"], {}, (404, "not_found"), "no-such-program"),
        (["true"], {"cwd": "/no/such/folder"}, (404, "not_found"), "/no/such/folder"),
        (["/etc/passwd"], {}, (403, "forbidden"), "/etc/passwd"),
        (["true"], {"user": "no-such-user"}, (400, "invalid_request"), "no-such-user"),
    ],
)
def test_a_failed_spawn_is_the_error_of_every_attachment(sandbox, argv, fields, refusal, named):
    command = sandbox.command(argv, **fields)
    for _ in range(2):
        answer = command.try_attach()
        assert answer.refusal == refusal
        assert named in answer.error["message"]
    assert sandbox.output_of("echo fine") == "fine"
