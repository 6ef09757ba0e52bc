"""`airlock run` and `scripts/run`: one command in a new sandbox."""

import os
import signal
import subprocess

import pytest

from harness.contract import ROOT
from harness.guest import Flood, summary
from harness.vms import processes_in
from harness.waiting import DEADLINE_SECONDS, wait_until


@pytest.fixture
def client(workspace, server):
    """A workspace that is pointed at the shared server, and must leave no sandbox there."""
    workspace.env |= {name: server.settings[name] for name in ("SPACE_API_URL", "SPACE_API_TOKEN")}
    before = server.api.sandbox_ids()
    yield workspace
    assert server.api.sandbox_ids() == before


def test_a_slow_filter_passes_on_all_the_output(client):
    script = "exec > >(while read line; do sleep 0.2; echo $line; done); seq 5"
    done = client.run("run", "--", "bash", "-c", script)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"1\n2\n3\n4\n5\n", b"")

    done = client.run("run", "--", "sh", "-c", "sleep 300 & echo hi")
    assert (done.returncode, done.stdout) == (0, b"hi\n")
    assert b"still hold the command's output" in done.stderr


def test_input_that_cannot_be_read_is_not_taken_for_its_end(client):
    folder = os.open("/", os.O_RDONLY)
    process = client.spawn("run", "--", "cat", stdin=folder)
    os.close(folder)
    assert b"read the input" in process.communicate(timeout=DEADLINE_SECONDS)[1]
    assert process.returncode == 125


def start_sleeper(workspace, *flags):
    # Its input stays open, as a terminal's would.
    script = "echo up; sleep 600"
    process = workspace.spawn("run", *flags, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"up\n"
    return process


def assert_nothing_is_left(workspace):
    assert processes_in(workspace.root) == []
    assert list(workspace.temp.iterdir()) == []


def test_input_output_and_exit_code_pass_through(client):
    data = Flood(3).output
    done = client.run("run", "--", "sh", "-c", "cat; echo error >&2; exit 42", stdin=data)
    assert (done.returncode, done.stderr) == (42, b"error\n")
    assert summary(done.stdout) == summary(data)


def test_input_that_the_command_ignores_is_no_error(client):
    done = client.run("run", "--", "head", "-c", "2", stdin=b"y\n" * 2_000_000)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"y\n", b"")


def test_flags_reach_the_command(client):
    flags = ["--template", "seed", "--user", "root", "--cwd", "/tmp", "-e", "A=1", "-e", "B=x=y z"]
    done = client.run("run", *flags, "--", "sh", "-c", 'echo "$(id -un) $(pwd) $A $B $0"', "--help")
    assert (done.returncode, done.stdout) == (0, b"root /tmp 1 x=y z --help\n")


def test_a_timeout_gives_124(client):
    assert client.run("run", "--timeout", "0.5s", "--", "sleep", "600").returncode == 124


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        (["--", "no-such-program"], 127, b"no-such-program"),
        (["--", "/etc/passwd"], 126, b"/etc/passwd"),
        (["--template", "absent", "--", "true"], 125, b"absent"),
        (["--timeout", "soon", "--", "true"], 125, b"timeout"),
    ],
)
def test_a_command_that_cannot_run_says_why(client, arguments, code, named):
    done = client.run("run", *arguments)
    assert (done.returncode, done.stdout) == (code, b"")
    assert named in done.stderr


def test_a_wrong_token_is_reported(client):
    done = client.run("run", "--", "true", env={"SPACE_API_TOKEN": "wrong"})
    assert done.returncode == 125
    assert b"token" in done.stderr.lower()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_a_signal_deletes_the_sandbox(client, how):
    process = start_sleeper(client)
    process.send_signal(how)
    assert process.wait(DEADLINE_SECONDS) == 128 + how


def test_a_closed_pipe_deletes_the_sandbox(client):
    process = client.spawn("run", "--", "yes")
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert process.wait(DEADLINE_SECONDS) != 0


def test_the_server_of_a_data_directory_is_used(workspace, server):
    before = set(server.api.sandbox_ids())
    process = start_sleeper(workspace, "--data-dir", server.data_dir)
    assert len(set(server.api.sandbox_ids()) - before) == 1
    process.terminate()
    process.wait(DEADLINE_SECONDS)
    assert set(server.api.sandbox_ids()) == before


def test_an_interrupted_in_process_server_leaves_nothing(workspace):
    process = start_sleeper(workspace)
    assert processes_in(workspace.temp) != []
    process.send_signal(signal.SIGINT)
    assert process.wait(DEADLINE_SECONDS) == 130
    assert_nothing_is_left(workspace)


def test_the_script_runs_a_command_with_no_server(workspace):
    program = "print(6 * int(input()))"
    done = workspace.run("python3", "-c", program, program=ROOT / "scripts/run", stdin=b"7\n")
    assert (done.returncode, done.stdout) == (0, b"42\n"), done.stderr
    assert_nothing_is_left(workspace)


def test_the_script_greets_when_given_no_command(client):
    assert client.run(program=ROOT / "scripts/run").stdout.startswith(b"Hello from ")


@pytest.mark.parametrize("closed", ["<&-", "2>&-"])
def test_a_closed_standard_descriptor_does_no_harm(client, closed):
    script = f"""exec "$0" run -- sh -c 'echo aside >&2; cat; echo out' {closed}"""
    done = client.run("-c", script, client.binary, program="sh")
    assert (done.returncode, done.stdout) == (0, b"out\n")


def test_a_user_without_a_home_can_run_commands(client):
    assert client.run("run", "--user", "nobody", "--", "pwd").stdout == b"/\n"


def test_a_chosen_data_directory_must_have_a_server(workspace):
    done = workspace.run("run", "--data-dir", "typo", "--", "true")
    assert done.returncode == 125
    assert b"no server is running" in done.stderr


def test_dropped_output_is_a_failure(workspace):
    server = workspace.serve(output_limit_mib=1)
    flood = ["head", "-c", "30M", "/dev/zero"]
    process = workspace.spawn("run", "--data-dir", "data", "--", *flood)
    assert process.stdout.read(1) == b"\0"
    processes = f"/v1/sandboxes/{server.api.sandbox_ids()[0]}/processes"
    wait_until(lambda: not server.api.list(processes), "the flood has ended")
    _, complaint = process.communicate(timeout=DEADLINE_SECONDS)
    assert process.returncode == 125
    assert b"dropped" in complaint
