"""What the tests of a cluster's faults put into sandboxes, and look for afterwards."""

import contextlib
import hashlib
import http.client
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import auditor
from harness.api import Command, unique
from harness.guest import first_of_count
from harness.waiting import wait_until


def remember(sandbox):
    """Puts a new word in the guest's memory and on its disk, and returns it."""
    word = unique()
    sandbox.output_of(f"echo {word} | tee /dev/shm/word >/tmp/word && sync")
    return word


def in_memory(sandbox):
    return sandbox.output_of("cat /dev/shm/word 2>/dev/null || true")


def on_disk(sandbox):
    return sandbox.output_of("cat /tmp/word")


def require_unbroken_count(counter):
    """Ends a Counter, and reads all of its output again."""
    counter.stream.close()
    counter.gate.open()
    stream = counter.command.attach().finish()
    assert stream.ending == ("exited", 0)
    assert first_of_count(stream.stdout) == 1


def once_moved(request):
    """A request waits only so long for a move, and is then refused with nothing done."""
    while (answer := request()).status == 503 and b"is moving" in answer.body:
        pass
    return answer


def run_across_moves(sandbox, script):
    command = Command(sandbox, once_moved(lambda: sandbox.post_command(script)).expect(201))
    while True:
        with contextlib.suppress(http.client.IncompleteRead):
            return once_moved(command.try_attach).expect_stream().finish()


@contextlib.contextmanager
def under_load(sandboxes):
    """Appends numbers to a file in each, one command after another. None may fail or be lost."""
    enough = threading.Event()

    def append_until_enough(sandbox):
        for number in itertools.count(1):
            assert run_across_moves(sandbox, f"echo {number} >>/tmp/load").ending == ("exited", 0)
            if enough.is_set():
                return number
        return None

    with ThreadPoolExecutor(len(sandboxes)) as threads:
        counts = threads.map(append_until_enough, sandboxes)
        try:
            yield
        finally:
            enough.set()
        for sandbox, count in zip(sandboxes, counts, strict=True):
            written = sandbox.output_of("cat /tmp/load && rm /tmp/load").split()
            assert written == [str(number) for number in range(1, count + 1)]


def history_of(sandbox, kind=None):
    events = sandbox.api.list(f"{sandbox.path}/history")
    return [event for event in events if kind in (None, event["type"])]


def require_side_branch(sandbox, node, word):
    """The history has the digest of the command with `word`, whose text the node has set aside."""
    branch = wait_until(lambda: history_of(sandbox, "sandbox.side_branch"), "it has handed in")
    [file] = node.data_dir.glob(f"cluster/set-aside/{sandbox.id}.*/typed-text.jsonl")
    [text] = [line for line in file.read_bytes().splitlines() if word.encode() in line]
    assert hashlib.sha256(text).hexdigest() in str(branch)


def require_one_chain(sandbox):
    """Checks its export, with its output, as an auditor would."""
    export = sandbox.api.get(f"{sandbox.path}/audit?output=true").body
    lines = auditor.verify(export, sandbox.api.get("/v1/audit/key").expect(200)["pem"].encode())
    assert [line["first_link"] for line in lines if line["kind"] == "chain"] == [1]


def whereabouts(sandbox):
    return sandbox.api.get(f"/admin/api/v1/sandboxes/{sandbox.id}/whereabouts").expect(200)


def suspend_and_upload(sandbox):
    sandbox.do("suspend")
    wait_until(lambda: whereabouts(sandbox)["is_wholly_uploaded"], "the sandbox is uploaded")


def await_history_upload(sandbox):
    links = whereabouts(sandbox)["links"]
    wait_until(lambda: whereabouts(sandbox)["uploaded_links"] >= links, "its history is uploaded")


def await_arrival(sandbox):
    """Returns the sandbox's object, once a node answers for it again."""

    def read():
        answer = sandbox.api.get(sandbox.path)
        assert answer.status in (200, 503), answer
        return answer.status == 200 and answer.json

    return wait_until(read, "a node answers for the sandbox")


def is_frozen(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def uploads_of(sandbox):
    return sandbox.api.get(f"{sandbox.path}/uploads").expect(200)


def upload(sandbox, **fields):
    return sandbox.api.post(f"{sandbox.path}:upload", fields).expect(200)
