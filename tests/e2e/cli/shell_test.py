"""`airlock shell`, under a real pseudo-terminal."""

import contextlib
import signal

import pytest

from harness.api import unknown_id
from harness.console import Console, Relay
from harness.waiting import wait_until

PROMPT = "$ "


@pytest.fixture
def shell(workspace, server):
    def open_shell(*arguments):
        console = Console(workspace, "shell", "--data-dir", server.data_dir, *arguments)
        console.expect(PROMPT)
        return console

    return open_shell


def has_terminal(sandbox):
    sessions = sandbox.api.get(f"{sandbox.path}/sessions?kind=terminal").expect(200)["data"]
    return sessions[0]["state"] == "open"


def test_it_feels_like_ssh(shell, sandbox):
    console = shell(sandbox.id)
    assert not console.is_restored
    console.type("echo $TERM $USER $(stty size)\r")
    console.expect("vt100 user 30 100\r\n")
    console.type("sh -c 'trap \"stty size\" WINCH; echo $((6*7)); while :; do sleep .1; done'\r")
    console.expect("42\r\n")
    console.resize(41, 123)
    console.expect("41 123\r\n")
    console.type("\x03")
    console.expect(PROMPT)
    console.type("echo status $?; exit 7\r")
    console.expect("status 130")
    assert (console.wait(), console.is_restored) == (7, True)


@pytest.mark.parametrize("way", ["escape", "signal"])
def test_leaving_restores_the_terminal_and_hangs_up(shell, sandbox, way):
    console = shell(sandbox.id)
    if way == "escape":
        console.type("~~\r")
        console.expect("/home/user: Is a directory")
        console.type("~.")
    else:
        console.process.send_signal(signal.SIGTERM)
    assert (console.wait(), console.is_restored) == (125 if way == "escape" else 143, True)
    wait_until(lambda: not has_terminal(sandbox), "the shell has ended")


def test_a_sandbox_of_its_own_is_deleted(shell, api):
    before = set(api.sandbox_ids())
    console = shell()
    assert len(set(api.sandbox_ids()) - before) == 1
    console.type("\x04")
    assert console.wait() == 0
    assert set(api.sandbox_ids()) <= before


def test_without_a_terminal_it_runs_its_input(workspace, server, sandbox):
    script = b"tty; exit 3\n"
    ran = workspace.run("shell", "--data-dir", server.data_dir, sandbox.id, stdin=script)
    assert (ran.returncode, ran.stdout) == (3, b"not a tty\n")


def test_failures_are_told(workspace, server, sandbox):
    for arguments, words in [
        ([unknown_id("sbx")], "there is no sandbox"),
        ([sandbox.id, "--cwd", "/absent"], "'/absent' does not exist"),
    ]:
        console = Console(workspace, "shell", "--data-dir", server.data_dir, *arguments)
        console.expect(words)
        assert (console.wait(), console.is_restored) == (125, True)


def test_flags_for_a_new_sandbox_are_refused_with_an_old_one(workspace):
    for flags in (["--internet"], ["--template", "seed"]):
        ran = workspace.run("shell", unknown_id("sbx"), *flags)
        assert (ran.returncode, b"for a new sandbox" in ran.stderr) == (2, True)


def test_with_no_server_it_runs_its_own(workspace):
    console = Console(workspace, "shell", "--user", "root")
    console.expect("# ")
    console.type("exit $((4 + $(id -u)))\r")
    assert (console.wait(), console.is_restored) == (4, True)


def test_it_waits_for_a_sandbox_that_sleeps_and_ends_with_one_that_goes(shell, new_sandbox):
    sandbox = new_sandbox()
    console = shell(sandbox.id)
    sandbox.do("pause")
    console.type("echo $((6*7))\r")
    console.expect("the sandbox is paused")
    sandbox.do("wake")
    console.expect("42\r\n")
    sandbox.delete()
    console.expect("sandbox_deleted")
    assert (console.wait(), console.is_restored) == (125, True)


def test_nothing_is_lost_or_repeated_across_outages(workspace):
    server = workspace.serve()
    sandbox = server.api.create()
    with contextlib.closing(Relay(server.api)) as relay:
        console = Console(workspace, "shell", sandbox.id, env=relay.env)
        console.expect(PROMPT)
        console.type("stty -echo; echo $((6*7)); tee /tmp/typed\r")
        console.expect("42\r\n")

        # The guest gets this line, but the client hears neither of that nor of the output.
        relay.drops_answers = True
        console.type("one\r")
        wait_until(lambda: sandbox.run("cat /tmp/typed").stdout, "the line has arrived")
        relay.cut()
        console.expect("reconnecting")
        console.expect("one\r\n")

        for how, word in [(signal.SIGKILL, "two"), (signal.SIGTERM, "three")]:
            server.stop(how)
            console.type(f"{word}\r")
            server.start()
            console.expect(f"{word}\r\n")
        console.type("\x04exit 9\r")
        assert console.wait() == 9
    assert sandbox.output_of("cat /tmp/typed") == "one\ntwo\nthree"
    assert [console.shown.count(word) for word in (b"one\r", b"two\r", b"three\r")] == [1, 1, 1]
