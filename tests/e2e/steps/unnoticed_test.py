"""All that is open in a sandbox carries on through its steps."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.far_servers import Echo, TcpServer
from harness.files import Files
from harness.guest import Counter
from harness.island import PUBLIC, Island, policy
from harness.ports import Port
from harness.sockets import Session

pytestmark = pytest.mark.lab

STEPS = 4
UPGRADE = b"GET %s/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n"
RAW_ECHO = r"""
import socket
listener = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
line, _ = listener.accept()
line.recv(9999)
line.sendall(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n")
while block := line.recv(65536):
    line.sendall(block)
"""
EGRESS = f"""
import os, socket
line = socket.create_connection(("{PUBLIC}", 7))
answers = line.makefile("rb")
print("connected", flush=True)
while not os.path.exists("/tmp/enough"):
    block = os.urandom(4096)
    line.sendall(block)
    assert answers.read(len(block)) == block
"""


def take_steps(sandbox):
    before = sandbox.current_step()
    for _ in range(STEPS):
        sandbox.output_of("true")
        assert sandbox.state == "running"
    assert sandbox.current_step() == before + STEPS


def test_commands_terminals_and_watches_carry_on(new_sandbox):
    sandbox = new_sandbox(steps=True)
    files = Files(sandbox)
    folder = files.new_folder()
    watch = files.watch_session(folder).attach()
    counter = Counter(sandbox)
    terminal = Session(sandbox, "terminal", command=["sh"]).attach()
    terminal.type(b"word=kept; echo set$((1))\n")
    terminal.read_until_output(b"set1")

    take_steps(sandbox)
    terminal.type(f"touch {folder}/$word; echo $word$((2))\n".encode())
    terminal.read_until_output(b"kept2")
    assert watch.read_until("file_event").data["path"].endswith("kept")
    counter.assert_undisturbed()
    told = [frame["type"] for frame in terminal.frames]
    told += [event.data["type"] for event in watch.events + counter.stream.events]
    assert not {"backend_reconnecting", "resync_required", "error"} & set(told)
    history = sandbox.api.list(f"{sandbox.path}/history")
    assert [each["type"] for each in history].count("sandbox.state_reached") == 1


def test_a_busy_connection_to_a_port_loses_no_byte(api, new_sandbox):
    sandbox = new_sandbox(steps=True)
    sandbox.command(["python3", "-c", RAW_ECHO]).attach().read_until_stdout(b"listening")
    port = Port(sandbox, 8000, "public")
    enough = threading.Event()
    with api.connect() as line, line.makefile("rb") as answers, ThreadPoolExecutor(1) as pool:
        line.sendall(UPGRADE % port.prefix.encode())
        assert b" 101 " in answers.readline()
        while answers.readline().strip():
            pass

        def echo_blocks():
            dice = random.Random(1)
            for is_last in iter(enough.is_set, None):
                block = dice.randbytes(dice.randrange(1, 60_000))
                line.sendall(block)
                assert answers.read(len(block)) == block
                if is_last:
                    return

        echoing = pool.submit(echo_blocks)
        try:
            take_steps(sandbox)
        finally:
            enough.set()
        echoing.result()


def test_a_busy_connection_out_loses_no_byte(workspace):
    with Island() as island:
        island.serve(TcpServer, (PUBLIC, 7), Echo)
        sandbox = workspace.serve().api.create(steps=True, network_policy=policy({"ip": PUBLIC}))
        stream = sandbox.command(["python3", "-c", EGRESS]).attach()
        stream.read_until_stdout(b"connected")
        take_steps(sandbox)
        sandbox.output_of("touch /tmp/enough")
        assert stream.finish().ending == ("exited", 0), stream.stderr
