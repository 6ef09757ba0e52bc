"""Commands and terminals through the SDK."""

import asyncio
import hashlib
import random

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    TimeoutException,
)

from harness.api import unique
from harness.waiting import wait_until
from sdk import needs_new_sdk, output_of, point_sdk_at

# The pauses put the bytes of each character into different chunks.
SPLIT_CHARACTERS = r"for b in 342 202 254 360 237 230 200; do printf \\$b; sleep 0.05; done"


def once_made(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"


def test_a_command_gives_its_output_and_exit_code(sandbox):
    with pytest.raises(CommandExitException) as raised:
        sandbox.commands.run("echo out; echo err >&2; exit 3")
    failure = raised.value
    assert (failure.stdout, failure.stderr, failure.exit_code) == ("out\n", "err\n", 3)
    assert failure.error == "exit status 3"


def test_variables_come_from_the_sandbox_and_then_the_command(create):
    sandbox = create(envs={"A": "sandbox", "B": "sandbox"})
    text = "echo $A $B $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"
    assert output_of(sandbox, text, envs={"B": "$own"}).split() == [
        *("sandbox", "$own", "true", sandbox.sandbox_id, "seed")
    ]


def test_a_variable_can_be_as_large_as_a_prompt(sandbox):
    assert output_of(sandbox, "echo ${#A}", envs={"A": "x" * 100_000}) == "100000\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "user /home/user"),
        ({"user": "root"}, "root /root"),
        ({"cwd": "/tmp"}, "user /tmp"),
        ({"cwd": "~/.."}, "user /home"),
        ({"cwd": ".."}, "user /home"),
    ],
    ids=str,
)
def test_user_and_directory(sandbox, options, expected):
    assert output_of(sandbox, "echo $USER $(pwd -P)", **options).strip() == expected


def test_an_unknown_user_or_directory_is_named(sandbox):
    with pytest.raises(AuthenticationException, match="nobody-here"):
        sandbox.commands.run("true", user="nobody-here")
    with pytest.raises(InvalidArgumentException, match="/nowhere"):
        sandbox.commands.run("true", cwd="/nowhere")


def test_a_character_split_between_chunks_arrives_whole(sandbox):
    pieces = []
    assert output_of(sandbox, SPLIT_CHARACTERS, on_stdout=pieces.append) == "€😀"
    assert "".join(pieces) == "€😀"


def test_a_command_lasts_until_its_descendants_close_the_output(sandbox):
    assert output_of(sandbox, "(sleep 0.3; echo late) & echo early") == "early\nlate\n"


def test_a_timeout_kills_the_command_and_spares_what_it_started(sandbox):
    handle = sandbox.commands.run(
        "sleep 600 & echo $! >/tmp/spared; sleep 601", background=True, timeout=2
    )
    with pytest.raises(TimeoutException):
        handle.wait()
    wait_until(lambda: handle.pid not in [p.pid for p in sandbox.commands.list()], "it has ended")
    assert output_of(sandbox, "kill $(cat /tmp/spared) && echo alive") == "alive\n"


def test_input_of_any_size_arrives_in_order(sandbox):
    data = random.Random(1).randbytes(1_500_000)
    handle = sandbox.commands.run("sha256sum", background=True, stdin=True)
    sandbox.commands.send_stdin(handle.pid, "first")
    sandbox.commands.send_stdin(handle.pid, data)
    sandbox.commands.close_stdin(handle.pid)
    assert handle.wait().stdout.split()[0] == hashlib.sha256(b"first" + data).hexdigest()


@needs_new_sdk
def test_streamed_input_is_acted_on_as_it_comes(sandbox):
    mark = f"/tmp/{unique()}"
    handle = sandbox.commands.run(f"read a; touch {mark}; cat", background=True, stdin=True)

    def lines():
        yield "one\n"
        sandbox.commands.run(once_made(mark))
        yield "two\n"

    sandbox.commands.stream_input(handle.pid, lines())
    handle.close_stdin()
    assert handle.wait().stdout == "two\n"


def test_list_and_kill(sandbox):
    handle = sandbox.commands.run("sleep 600", background=True, cwd="/tmp")
    (listed,) = [each for each in sandbox.commands.list() if each.pid == handle.pid]
    assert (listed.cmd, listed.args, listed.cwd) == ("/bin/bash", ["-l", "-c", "sleep 600"], "/tmp")
    with pytest.raises(SandboxException, match="standard input"):
        sandbox.commands.send_stdin(handle.pid, "x")

    assert handle.kill()
    assert not handle.kill()
    with pytest.raises(CommandExitException) as raised:
        handle.wait()
    assert (raised.value.exit_code, raised.value.error) == (-1, "signal: killed")
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(999_999)


def test_reconnecting_repeats_nothing_and_loses_nothing(sandbox):
    mark = f"/tmp/{unique()}"
    handle = sandbox.commands.run(f"echo one; {once_made(mark)}; echo two", background=True)
    assert next(iter(handle))[0] == "one\n"
    handle.disconnect()
    sandbox.commands.run(f"touch {mark}; while kill -0 {handle.pid}; do sleep 0.05; done")
    assert sandbox.commands.connect(handle.pid).wait().stdout == "two\n"


def test_a_terminal_takes_keys_and_a_new_size(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.resize(terminal.pid, PtySize(rows=31, cols=111))
    sandbox.pty.send_stdin(terminal.pid, b"echo size=$(stty size) $TERM; exit\n")
    shown = []
    assert terminal.wait(on_pty=shown.append).exit_code == 0
    assert b"size=31 111 xterm-256color" in b"".join(shown)


@needs_new_sdk
def test_the_git_helpers_leave_no_password_in_the_history(server, sandbox):
    password = f"it's a/{(word := unique())}@home"
    sandbox.git.dangerously_authenticate("ann", password, host="example.test")
    assert word in sandbox.files.read("/home/user/.git-credentials")
    with pytest.raises((CommandExitException, SandboxException)):
        sandbox.git.clone("http://127.0.0.1:9/r.git", username="ann", password=f"{word}@x")
    export = server.api.get("/v1/audit?output=true").body.decode()
    assert ("password=***" in export, "ann:***@" in export, word in export) == (True, True, False)


def test_the_git_helpers(sandbox):
    path = f"/tmp/{unique()}"
    sandbox.git.init(path, initial_branch="main")
    sandbox.commands.run(f"echo text >{path}/file")
    sandbox.git.add(path)
    sandbox.git.commit(path, "First", author_name="Test", author_email="test@example.com")
    sandbox.git.create_branch(path, "other")
    assert sorted(sandbox.git.branches(path).branches) == ["main", "other"]
    assert sandbox.git.status(path).is_clean


def test_a_command_whose_sandbox_is_killed_says_so(create):
    sandbox = create()
    handle = sandbox.commands.run("sleep 600", background=True)
    sandbox.kill()
    with pytest.raises(TimeoutException, match="sandbox was killed"):
        handle.wait()


def test_a_background_command_survives_a_crash_of_the_server(workspace, monkeypatch):
    server = workspace.serve()
    point_sdk_at(server, monkeypatch)
    before = Sandbox.create("seed")
    text = f"echo before; {once_made('/tmp/go')}; {SPLIT_CHARACTERS}; exit 7"
    handle = before.commands.run(text, background=True, timeout=0)

    server.crash_and_restart()
    point_sdk_at(server, monkeypatch)
    after = Sandbox.connect(before.sandbox_id)
    reconnected = after.commands.connect(handle.pid)
    after.commands.run("touch /tmp/go")
    with pytest.raises(CommandExitException) as raised:
        reconnected.wait()
    assert (raised.value.stdout, raised.value.exit_code) == ("before\n€😀", 7)


def test_the_async_sdk():
    async def use():
        sandbox = await AsyncSandbox.create("seed")
        results = await asyncio.gather(*(sandbox.commands.run(f"echo {n}") for n in range(5)))
        assert [result.stdout for result in results] == [f"{n}\n" for n in range(5)]
        assert (await sandbox.commands.run(SPLIT_CHARACTERS)).stdout == "€😀"

        handle = await sandbox.commands.run("head -n 1", background=True, stdin=True)
        await handle.disconnect()
        assert await sandbox.pause()
        await sandbox.connect()
        handle = await sandbox.commands.connect(handle.pid)
        await sandbox.commands.send_stdin(handle.pid, "after the pause\n")
        assert (await handle.wait()).stdout == "after the pause\n"

        assert await sandbox.kill()
        assert not await sandbox.is_running()

    asyncio.run(use())
