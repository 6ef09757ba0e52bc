"""The commands that a Docker user would guess."""

import json
import os
import signal
import socket
import subprocess

import pytest

from harness.api import unique, unknown_id
from harness.console import Console
from harness.waiting import DEADLINE_SECONDS, wait_until
from harness.workspace import serve_arguments

ECHO_SERVER = """
import socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read())
server = socketserver.ThreadingTCPServer(("127.0.0.1", 7007), Echo)
print("listening", flush=True)
server.serve_forever()
"""


class Client:
    def __init__(self, workspace, env):
        self.workspace = workspace
        self.env = env

    def run(self, *arguments, **options):
        return self.workspace.run(*arguments, env=self.env, **options)

    def __call__(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    def fails(self, status, *arguments):
        done = self.run(*arguments)
        assert done.returncode == status, done.stderr
        return done.stderr.decode()

    def spawn(self, *arguments):
        return self.workspace.spawn(*arguments, env=self.env)

    def console(self, *arguments):
        return Console(self.workspace, *arguments, env=self.env)

    def states(self, *sandboxes):
        return [each["state"] for each in json.loads(self("inspect", *sandboxes))]


@pytest.fixture(scope="module")
def tls_server(module_workspace):
    """Behind TLS, so that every command is shown to work there."""
    subprocess.run(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1",
        shell=True,
        cwd=module_workspace.root,
        check=True,
        capture_output=True,
    )
    with (module_workspace.root / "server-tls.log").open("wb") as log:
        flags = serve_arguments(tls_cert="cert.pem", tls_key="key.pem")
        return module_workspace.spawn("serve", *flags, stdout=log, stderr=log)


@pytest.fixture(scope="module")
def airlock(module_workspace, tls_server):
    client = Client(module_workspace, {"AIRLOCK_DATA_DIR": "data", "SSL_CERT_FILE": "cert.pem"})

    def listens():
        assert tls_server.poll() is None
        return b"https://" in client.run("env").stdout

    wait_until(listens, "the server listens")
    return client


@pytest.fixture(scope="module")
def web(airlock):
    """The id of a sandbox called web, which no test may harm."""
    return airlock("create", "--name", "web", "-e", "KIND=a=b", "-l", "team=red").strip()


@pytest.fixture
def unbooted(api):
    """Makes sandboxes that fail at once, on the shared server, for tests of names alone."""
    made = []

    def make(name):
        made.append(api.begin_create(name=name, template="absent"))
        made[-1].await_state("failed")
        return made[-1].id

    yield make
    for sandbox in made:
        sandbox.delete()


def test_create_ls_and_inspect_agree(airlock, web):
    [described] = json.loads(airlock("inspect", "web"))
    assert (described["id"], described["metadata"]) == (web, {"team": "red"})
    assert airlock("ls", "-q") == f"{web}\n"
    assert [each["id"] for each in json.loads(airlock("ls", "--json"))] == [web]
    heading, row = (line.split() for line in airlock("ps").splitlines())
    assert (heading[0], heading[-1]) == ("ID", "NAME")
    assert (row[:3], row[-1]) == ([web[-12:], "seed:latest", "running"], "web")
    for reference in (web[-12:], web[-12:-8], web[:20], web[4:20], web[4:].replace("-", "")):
        assert json.loads(airlock("inspect", reference))[0]["id"] == web


def test_a_create_that_fails_leaves_nothing(airlock, web):
    assert "has the name 'web'" in airlock.fails(1, "create", "--name", "web")
    assert "absent" in airlock.fails(1, "create", "absent")
    assert "memory_mib" in airlock.fails(1, "create", "-m", "64m")
    assert "valid UTF-8" in airlock.fails(1, "create", "--name", b"\xff")
    assert "whole MiB" in airlock.fails(2, "create", "-m", "512")
    assert airlock("ls", "-aq") == f"{web}\n"


def test_an_ambiguous_name_lists_the_candidates(workspace, api, unbooted):
    airlock = Client(workspace, api.settings)
    name = unique()
    twins = [unbooted(name), unbooted(name)]
    for reference in (name, "sbx_0"):
        complaint = airlock.fails(1, "rm", reference)
        assert all(f"{twin[-12:]} ({name}, failed)" in complaint for twin in twins)
    # A name beats the start of an id.
    named = unbooted(twins[0][-12:-2])
    assert json.loads(airlock("inspect", twins[0][-12:-2]))[0]["id"] == named
    assert "no sandbox" in airlock.fails(1, "rm", named[-12:] + "0", f"[{name}]")
    assert "give a sandbox" in airlock.fails(1, "rm", "")
    assert airlock.states(*twins, named) == ["failed"] * 3


def test_names_stay_text(workspace, api, unbooted):
    airlock = Client(workspace, api.settings)
    unbooted("a\x1b[2J\n\u009b\u202eé日本")
    assert "a\\x1b[2J\\n\\u009b\\u202eé日本\n" in airlock("ls", "-a")
    assert "日本" not in airlock("ls")
    assert airlock("ls", "-a", "--json").isascii()


def test_exec_passes_everything_through(airlock, web):
    script = 'echo "$(id -un) $PWD $KIND $X $*"; cat; echo no >&2; exit 7'
    flags = ["-u", "root", "-w", "/tmp", "-e", "X=[1,2]"]
    done = airlock.run("exec", *flags, "web", "sh", "-c", script, "", "--", "-i", stdin=b"unread")
    assert (done.returncode, done.stdout, done.stderr) == (
        7,
        b"root /tmp a=b [1,2] -- -i\n",
        b"no\n",
    )
    assert airlock("exec", "web", "-i", "--", "cat", stdin=b"fed") == "fed"
    assert airlock("exec", "-t", "--", "web", "tty").startswith("/dev/pts/")


def test_exec_tells_its_own_failures_from_the_command_s(airlock, web):
    airlock.fails(124, "exec", "--timeout", "0.1s", "web", "sleep", "100")
    assert "no sandbox 'nope'" in airlock.fails(125, "exec", "nope", "true")
    assert "no sandbox" in airlock.fails(125, "exec", unknown_id("sbx"), "true")
    assert "--nope" in airlock.fails(125, "exec", "--nope", "web", "true")
    assert "command" in airlock.fails(125, "exec", "web")
    assert "not a terminal" in airlock.fails(125, "exec", "-it", "web", "sh")
    airlock.fails(126, "exec", "web", "/etc/passwd")
    airlock.fails(127, "exec", "-d", "web", "absent")


@pytest.mark.parametrize("way", ["interrupt", "close"])
def test_a_command_that_nobody_waits_for_is_killed(airlock, web, way):
    running = airlock.spawn("exec", "web", "sh", "-c", "while echo $$; do sleep .1; done")
    pid = running.stdout.readline().decode().strip()
    running.send_signal(signal.SIGINT) if way == "interrupt" else running.stdout.close()
    assert running.wait(DEADLINE_SECONDS) == (130 if way == "interrupt" else 141)
    probe = ("exec", "web", "test", "-e", f"/proc/{pid}")
    wait_until(lambda: airlock.run(*probe).returncode == 1, "the command has ended")


@pytest.mark.parametrize("command", [("exec", "-it", "web", "sh"), ("shell", "web")])
def test_terminals(airlock, web, command):
    console = airlock.console(*command)
    console.expect("$ ")
    console.type("echo $TERM $(stty size); exit 3\r")
    console.expect("vt100 30 100\r\n")
    assert (console.wait(), console.is_restored) == (3, True)


def test_cp_takes_names_and_shows_progress_on_a_terminal(airlock, web):
    (airlock.workspace.root / "sent").write_text("content")
    airlock("cp", "sent", "web:/tmp/")
    airlock("cp", f"{web[-12:]}:/tmp/sent", "back")
    assert (airlock.workspace.root / "back").read_text() == "content"
    waiting_for_input = airlock.console("cp", "-", "web:/tmp")
    waiting_for_input.expect("Copying... ")
    waiting_for_input.process.terminate()


def test_port_forward(airlock, web):
    session = airlock("exec", "-d", "web", "python3", "-c", ECHO_SERVER).strip()
    wait_until(lambda: airlock("logs", "web", session), "the guest listens")
    forward = airlock.spawn("port-forward", "web", ":7007", "0:7008")
    echo, nothing = (
        ("127.0.0.1", int(forward.stdout.readline().split()[2].split(b":")[1])) for _ in range(2)
    )
    with socket.create_connection(nothing) as refused, pytest.raises(ConnectionResetError):
        refused.recv(1)
    payloads = [os.urandom(size) for size in (0, 1, 1 << 20)]
    clients = [socket.create_connection(echo) for _ in payloads]
    for client, payload in zip(clients, payloads, strict=True):
        with client, client.makefile("rb") as answer:
            client.sendall(payload)
            client.shutdown(socket.SHUT_WR)
            assert answer.read() == payload

    assert "cannot listen" in airlock.fails(1, "port-forward", "web", f"{echo[1]}:7007")
    assert "65535" in airlock.fails(2, "port-forward", "web", "80:65536")
    with socket.create_connection(echo):
        forward.send_signal(signal.SIGINT)
        assert forward.wait(DEADLINE_SECONDS) == 130
    assert b"port 7008 failed" in forward.stderr.read()


def test_logs_show_what_was_and_follow_what_comes(airlock):
    box = airlock("create", "--name", "talker").strip()
    airlock.fails(1, "exec", box, "sh", "-c", "echo one; echo oops >&2; mkfifo gate; false")
    airlock("exec", "-d", box, "sh", "-c", "echo two; cat gate; sleep 1000")
    wait_until(lambda: airlock.run("logs", box).stdout == b"one\ntwo\n", "both are shown")
    follower = airlock.spawn("logs", "-f", "talker")
    assert follower.stdout.read(8) == b"one\ntwo\n"
    airlock("exec", box, "sh", "-c", "echo three >gate")
    assert follower.stdout.readline() == b"three\n"
    airlock("exec", box, "echo", "four")
    airlock("rm", box)
    assert follower.communicate(timeout=DEADLINE_SECONDS) == (b"four\n", b"oops\n")
    assert follower.returncode == 0
    assert airlock.run("logs", "talker").stdout == b"one\ntwo\nthree\nfour\n"
    assert box in airlock("ls", "--deleted", "-q")


def test_the_lifecycle(airlock):
    airlock("create", "--name", "first")
    airlock("exec", "first", "touch", "kept")
    snapshot = airlock("snapshot", "first", "--label", "clean").strip()
    airlock("exec", "first", "touch", "undone")
    child = airlock("fork", "first").strip()

    for verb, state in [("pause", "paused"), ("unpause", "running"), ("suspend", "suspended")]:
        assert airlock(verb, "first", child) == f"first\n{child}\n"
        assert airlock.states("first", child) == [state, state]
    assert "wake it first" in airlock.fails(125, "exec", child, "true")
    assert "cannot pause first" in airlock.fails(1, "pause", "first")
    airlock("wake", child)
    assert airlock("exec", child, "ls") == "kept\nundone\n"
    airlock("stop", child)
    assert (child in airlock("ls", "-q"), child in airlock("ls", "-aq")) == (False, True)

    airlock("rollback", "first", "clean")
    assert airlock("exec", "first", "ls") == "kept\n"
    _heading, row = airlock("snapshot", "ls", "first").splitlines()
    (listed,) = json.loads(airlock("snapshot", "ls", "first", "--json"))
    own, shared = (f"{listed[field] / 2**20:.1f}" for field in ("own_bytes", "shared_bytes"))
    assert (row.split()[0], row.split()[-5:]) == (snapshot, [own, "MiB", shared, "MiB", "clean"])
    airlock("snapshot", "rm", snapshot)
    assert airlock("snapshot", "ls", "--json") == "[]\n"

    done = airlock.run("rm", "first", "nope", child)
    assert (done.returncode, done.stdout.decode()) == (1, f"first\n{child}\n")
    assert airlock("rm", "-f", "first", child) == ""


def complete_in_bash(airlock, line):
    script = """
        source <("$0" completion bash)
        COMP_WORDS=("$0" "$@") COMP_CWORD=$#
        _airlock "$0" "${COMP_WORDS[-1]}"
        echo "${COMPREPLY[@]}"
    """
    words = line.split(" ")
    return airlock("-c", script, airlock.workspace.binary, *words, program="bash").split()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("sus", ["suspend"]),
        ("template b", ["build"]),
        ("ps --j", ["--json"]),
        ("serve --accel ", ["auto", "kvm", "tcg"]),
        ("serve --tls-cert cer", ["cert.pem"]),
        ("exec -u root w", ["web"]),
        ("exec web ls --", []),
        ("rm other w", ["web"]),
        ("cp w", ["web:"]),
        ("rm --data-dir = absent w", []),
    ],
)
def test_completion(airlock, web, line, offered):
    assert complete_in_bash(airlock, line) == offered


def test_a_name_that_a_shell_would_act_on_is_completed_as_an_id(workspace, api, unbooted):
    hostile = unbooted("$(touch planted)")
    offered = complete_in_bash(Client(workspace, api.settings), "rm ")
    assert (hostile[-12:] in offered, "planted" in str(offered)) == (True, False)
