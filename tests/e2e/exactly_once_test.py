"""Calls that are in flight when the guest's link is cut take effect once.

AIRLOCK_TEST_SEED sets the order of the actions and the sizes of what is sent.
"""

import contextlib
import hashlib
import http.client
import os
import random
import select
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import unique
from harness.files import Files, b64
from harness.guest import MIB, summary
from harness.waiting import DEADLINE_SECONDS, wait_until

SEED = int(os.environ.get("AIRLOCK_TEST_SEED", "1"))
CUT = (OSError, http.client.HTTPException)


def insist(request):
    """Repeats a request for as long as the server is away or the sandbox sleeps."""

    def attempt():
        with contextlib.suppress(*CUT):
            answer = request()
            asleep = answer.status == 409 and answer.details.get("reason") == "sandbox_not_running"
            return None if asleep or answer.status == 503 else answer

    wait_until(attempt, "the request is answered").expect(200)


def keyed(files, verb, **fields):
    key = unique()
    insist(lambda: files.post(verb, key=key, **fields))


class Repeater:
    """Calls `step` with 0, 1, 2 and so on, in a thread of its own."""

    def __init__(self, step):
        self.done = 0
        self._stop = threading.Event()
        pool = ThreadPoolExecutor(1)
        self._outcome = pool.submit(self._run, step)
        pool.shutdown(wait=False)

    def _run(self, step):
        while not self._stop.is_set():
            step(self.done)
            self.done += 1

    def await_progress(self):
        before = self.done
        wait_until(lambda: self.done > before or self._outcome.done(), "another step is done")

    def stop(self):
        self._stop.set()
        self._outcome.result(DEADLINE_SECONDS)


def lines(count):
    return b"".join(b"%d\n" % number for number in range(count))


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


def await_drafts(sandbox, count):
    listing = "ls -A | grep -c ^.airlock- || true"
    wait_until(lambda: sandbox.output_of(listing) == str(count), f"there are {count} drafts")


@pytest.mark.lab
def test_every_call_in_flight_takes_effect_once_through_every_action(workspace):
    print("seed", SEED)
    rng = random.Random(SEED)
    server = workspace.serve(request_timeout=120)
    sandbox = server.api.create()
    files = Files(sandbox)
    actions = {
        "pause": lambda: (sandbox.do("pause"), sandbox.do("resume")),
        "suspend": lambda: (sandbox.do("suspend"), sandbox.do("wake")),
        "checkpoint": sandbox.checkpoint,
        "fork": lambda: sandbox.fork()[0].delete(),
        "crash": server.crash_and_restart,
    }
    # More than the sockets on the way can hold, so that a download is still under way in the guest.
    large = rng.randbytes(8 * MIB)
    files.put("large", large).expect(200)
    files.write("name0", b"").expect(200)
    content = b"old"
    files.put("upload", content).expect(200)
    reader = sandbox.command("cat > typed", stdin=True)

    def append(number):
        keyed(files, "write", path="log", data_base64=b64(b"%d\n" % number), append=True)

    def rename(number):
        keyed(files, "rename", old_path=f"name{number}", new_path=f"name{number + 1}")

    def type_line(number):
        insist(lambda: reader.input(len(lines(number)), b"%d\n" % number))
        time.sleep(0.05)

    with contextlib.ExitStack() as running:
        repeaters = appends, renames, typing = [*map(Repeater, (append, rename, type_line))]
        for repeater in repeaters:
            running.callback(repeater.stop)
        for name in rng.sample(list(actions), len(actions)):
            print(name)
            new = rng.randbytes(rng.randrange(MIB // 2, MIB))
            middle = rng.randrange(1, len(new))
            with files.begin_put("upload", len(new)) as up, begin_get(files, "large") as down:
                download = answer_on(down)
                up.sendall(new[:middle])
                await_drafts(sandbox, 1)
                actions[name]()
                if name == "crash":
                    with pytest.raises(CUT):
                        answer_on(up)
                else:
                    up.sendall(new[middle:])
                    assert answer_on(up).status == 200
                    assert summary(download.read()) == summary(large)
                    content = new
            await_drafts(sandbox, 0)
            assert summary(files.content("upload")) == summary(content)
            for repeater in repeaters:
                repeater.await_progress()

    assert files.content("log") == lines(appends.done)
    assert sandbox.output_of("echo name*") == f"name{renames.done}"
    reader.input(len(lines(typing.done)), close=True).expect(200)
    assert sandbox.existing_command(reader.id).attach().finish().ending == ("exited", 0)
    assert files.content("typed") == lines(typing.done)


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


def test_the_agent_keeps_no_value_of_a_variable(sandbox):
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
