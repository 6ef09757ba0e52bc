"""Calls that are in flight when the guest's link is cut take effect once, or say that they may not.

AIRLOCK_TEST_SEED sets the order of the actions and the sizes of what is sent.
"""

import contextlib
import hashlib
import http.client
import os
import random
import select
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import Sandbox, succeeded, unique
from harness.callers import CUT, KINDS, FileCaller
from harness.files import Files, b64
from harness.guest import MIB, Gate, summary
from harness.vms import kill_each
from harness.waiting import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("AIRLOCK_TEST_SEED", "1"))
# More than the sockets on the way can hold, so that a download is still under way in the guest.
LARGE_MIB = 8

CUT_THE_LINK = ["pause", "suspend", "checkpoint", "fork"]
END_THE_SERVER = ["crash", "restart"]
END_THE_GUEST = ["stop", "kill", "death", "rollback"]


def answer_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def begin_get(files, path):
    connection = files.api.connect()
    connection.sendall(
        f"GET {files.target(path)} HTTP/1.1\r\nHost: x\r\n"
        f"Authorization: Bearer {files.api.token}\r\n\r\n".encode()
    )
    return connection


def end_vm(server, sandbox):
    kill_each(server.vm_pids(sandbox))
    sandbox.await_state("failed")


def act(name, server, sandbox, snapshot):
    steps = {
        "pause": lambda: (sandbox.do("pause"), sandbox.do("resume")),
        "suspend": lambda: (sandbox.do("suspend"), sandbox.do("wake")),
        "checkpoint": sandbox.checkpoint,
        "fork": lambda: sandbox.fork()[0].delete(),
        "crash": server.crash_and_restart,
        "restart": lambda: (server.stop(signal.SIGTERM), server.start()),
        "stop": lambda: (sandbox.do("stop"), sandbox.do("start")),
        "kill": lambda: (sandbox.do("kill"), sandbox.do("start")),
        "death": lambda: (end_vm(server, sandbox), sandbox.do("start")),
        "rollback": lambda: sandbox.do("rollback", snapshot_name=snapshot, auto_restart=True),
        "delete": sandbox.delete,
    }
    steps[name]()


@contextlib.contextmanager
def transfers_in_flight(files, folder, rng, must_finish):
    """Each must end whole, or with an error that leaves the old file."""
    new = rng.randbytes(rng.randrange(MIB // 2, MIB))
    middle = rng.randrange(1, len(new))
    path = f"{folder}/uploads/file"
    with files.begin_put(path, len(new)) as up, begin_get(files, "large") as down:
        download = answer_on(down)
        up.sendall(new[:middle])
        wait_until(lambda: len(files.names(f"{folder}/uploads")) == 2, "the upload has begun")
        yield new
        status = length = None
        with contextlib.suppress(*CUT):
            up.sendall(new[middle:])
            status = answer_on(up).status
        with contextlib.suppress(*CUT):
            length = download.read().count(b"x")
    assert (status == 200) == must_finish
    assert length == LARGE_MIB * MIB or (length is None and not must_finish)


def cross(name, server, sandbox, rng):
    """Has every kind of call in flight during one action."""
    files, folder = Files(sandbox), f"/home/user/{name}"
    files.write(f"{folder}/uploads/file", b"old", parents=True).expect(200)
    if name == "rollback":
        for kind in KINDS:
            files.write(f"{folder}/{kind.__name__}", b"").expect(200)
    snapshot = sandbox.checkpoint() if name == "rollback" else None
    callers = [kind(sandbox, folder) for kind in KINDS]
    with contextlib.ExitStack() as running:
        for caller in callers:
            if isinstance(caller, FileCaller):
                caller.may_lose_files = name == "rollback"
            caller.start()
            running.callback(caller.stop)
        for caller in callers:
            caller.await_progress()
        with transfers_in_flight(files, folder, rng, name in CUT_THE_LINK) as new:
            act(name, server, sandbox, snapshot)
            afterwards = [len(caller.answers) + 1 for caller in callers]
        for caller in callers:
            caller.await_progress()
    if name == "delete":
        return

    uploaded = files.content(f"{folder}/uploads/file")
    assert summary(uploaded) == summary(new if name in CUT_THE_LINK else b"old")
    if name not in END_THE_GUEST:
        wait_until(lambda: files.names(f"{folder}/uploads") == ["file"], "no draft is left")
    for caller, first_after in zip(callers, afterwards, strict=True):
        if name not in END_THE_GUEST:
            caller.assert_each_took_effect_once()
        else:
            keeps_all = name == "stop" or (caller.is_durable and name != "rollback")
            caller.assert_none_took_effect_twice(0 if keeps_all else first_after)


@pytest.mark.lab
@pytest.mark.parametrize(
    "actions", [CUT_THE_LINK + END_THE_SERVER, END_THE_GUEST], ids=["guest lives", "guest ends"]
)
def test_every_call_in_flight_takes_effect_once_or_says_that_it_may_not(workspace, actions):
    print("seed", SEED)
    rng = random.Random(SEED)
    server = workspace.serve(request_timeout=120)
    sandbox = server.api.create()
    Files(sandbox).put("large", b"x" * (LARGE_MIB * MIB)).expect(200)
    last = ["delete"] if actions == END_THE_GUEST else []
    for name in rng.sample(actions, len(actions)) + last:
        print(name)
        cross(name, server, sandbox, rng)


@pytest.mark.lab
def test_a_retry_is_refused_if_a_dead_vm_may_have_made_the_change(server, new_sandbox):
    sandbox = new_sandbox()
    files = Files(sandbox)

    def append(key, path):
        return files.post("write", key=key, path=path, data_base64=b64(b"x"), append=True)

    def attempts():
        history = sandbox.api.list(f"{sandbox.path}/history")
        return [event["summary"] for event in history].count("began a keyed change of files")

    assert append("refused", "absent/log").status == 404
    for pid in server.vm_pids(sandbox):
        os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor(1) as pool:
        unanswered = pool.submit(append, "cut", "log")
        wait_until(lambda: attempts() == 2, "the append is on its way")
        end_vm(server, sandbox)
        assert unanswered.result(DEADLINE_SECONDS).status == 503
    sandbox.do("start")

    for _ in range(2):
        retry = append("cut", "log")
        assert (retry.status, retry.details["reason"]) == (409, "outcome_unknown")
    assert files.post("stat", path="log").status == 404
    files.do("mkdir", path="absent")
    append("refused", "absent/log").expect(200)
    assert files.content("absent/log") == b"x"


@pytest.mark.lab
def test_a_fork_that_a_crash_interrupts_has_children_of_one_moment(workspace):
    server = workspace.serve()
    parent = server.api.create()
    # It counts until it finds itself in a copy.
    script = """name=/proc/sys/kernel/hostname; read -r own < $name; echo counting
        while read -r now < $name; [ "$now" = "$own" ]; do n=$((n + 1)); sleep 0.1; done
        echo $n > moment"""
    parent.command(script).attach().read_until_stdout(b"counting\n").close()
    operation = parent.begin("fork", count=4)
    # A child's seed is made once the child before it is in the log. The rest follow within
    # milliseconds, so this looks without a pause.
    seeds, deadline = set(), time.monotonic() + DEADLINE_SECONDS
    while len(seeds) < 2 and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            seeds.update((server.data_dir / "seeds").iterdir())
    server.stop(signal.SIGKILL)
    time.sleep(1)  # The parent counts on, so that a second capture would show.
    server.start()

    results = succeeded(server.api.await_operation(operation))["results"]
    read = "until [ -s moment ]; do sleep 0.1; done; cat moment"
    moments = [int(Sandbox(server.api, each).output_of(read)) for each in results]
    assert len(moments) == 4
    # A copy is thawed just before it gets its name, so it may count once more.
    assert max(moments) - min(moments) <= 1


@pytest.mark.lab
def test_an_open_stream_is_told_when_its_sandbox_sleeps_and_runs_again(new_sandbox):
    sandbox = new_sandbox()
    gate = Gate(sandbox)
    stream = sandbox.command(f"echo before; {gate.wait}; echo after").attach()
    stream.read_until_stdout(b"before\n")
    for verb, state in (("pause", "paused"), ("suspend", "suspended")):
        sandbox.do(verb)
        told = stream.read_until("backend_reconnecting").data
        assert (told["reason"], told["sandbox_state"]) == ("worker_unavailable", state)
    sandbox.do("wake")
    stream.read_until("backend_reconnected")
    gate.open()
    assert (stream.finish().stdout, stream.ending) == (b"before\nafter\n", ("exited", 0))


@pytest.mark.lab
def test_exec_passes_all_input_through_a_pause_and_says_why_it_waits(
    workspace, server, new_sandbox
):
    sandbox = new_sandbox()
    first, second = (random.Random(seed).randbytes(300_000) for seed in (1, 2))
    arguments = ("exec", "--data-dir", server.data_dir, "-i", sandbox.id, "sha256sum")
    client = workspace.spawn(*arguments, stdin=subprocess.PIPE)
    client.stdin.write(first)
    client.stdin.flush()
    sandbox.do("pause")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(client.stdin.write, second)
        ready, _, _ = select.select([client.stderr], [], [], DEADLINE_SECONDS)
        told = client.stderr.readline() if ready else b""
        sandbox.do("resume")
        writing.result(DEADLINE_SECONDS)
    assert b"the sandbox is paused" in told
    output, _ = client.communicate(timeout=DEADLINE_SECONDS)
    assert output.split()[0].decode() == hashlib.sha256(first + second).hexdigest()
    assert client.returncode == 0


def test_an_inherited_process_counts_its_input_from_zero(new_sandbox):
    sandbox = new_sandbox()
    shell = sandbox.command(["sh"], stdin=True)
    shell.input(0, b"word=kept; echo this line is longer than the next\n").expect(200)
    shell.attach().read_until_stdout(b"next\n").close()
    sandbox.do("rollback", snapshot_name=sandbox.checkpoint(), auto_restart=True)
    heir = sandbox.existing_command(sandbox.processes()[0]["process_id"])
    for _ in range(2):
        heir.input(0, b"echo $word\n").expect(200)
    heir.input(11, close=True).expect(200)
    assert heir.attach().finish().stdout == b"kept\n"


def test_the_agent_keeps_no_value_of_a_variable(new_sandbox):
    sandbox = new_sandbox(record=False)  # Which lets root read the agent's memory.
    short, long = unique()[:12], unique() * 4
    sandbox.output_of(["true"], env={"SHORT": short, "LONG": long})
    # The words travel backwards, or this command would itself bring them.
    search = """
import sys
found = set()
with open("/proc/1/mem", "rb", 0) as memory:
    for line in open("/proc/1/maps"):
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if line.split()[1] == "rw-p" and "anon_inode" not in line:
            memory.seek(start)
            data = memory.read(end - start)
            found |= {word for word in sys.argv[1:] if word[::-1].encode() in data}
print(*found)
"""
    known = "/sys/fs/cgroup/commands/"[::-1]
    words = [short[::-1], long[:32][::-1], known]
    assert sandbox.output_of(["python3", "-c", search, *words], user="root") == known
