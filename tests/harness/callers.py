"""Clients that each repeat one kind of call, and know which of their calls took effect."""

import contextlib
import http.client
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from websockets.exceptions import WebSocketException

from harness.api import Command, unique
from harness.files import Files, b64
from harness.sockets import shell_session
from harness.waiting import DEADLINE_SECONDS, wait_until

CUT = (OSError, http.client.HTTPException, WebSocketException)


class GoneError(Exception):
    """The server has said that the process or the sandbox is no more."""


def insist(request):
    """Repeats a request for as long as the server is away or the sandbox is down."""

    def attempt():
        with contextlib.suppress(*CUT):
            answer = request()
            state = answer.details.get("state") if answer.status == 409 else None
            if state in ("deleting", "deleted"):
                raise GoneError
            return None if state or answer.status == 503 else answer

    answer = wait_until(attempt, "the request is answered")
    if answer.status == 404 and answer.details.get("resource") != "path":
        raise GoneError
    return answer


def line(number):
    return b"%07d\n" % number


class Caller:
    """Calls `step` with 0, 1, 2 and so on, in a thread of its own. A step adds its number to the
    caller's file, and returns whether the server said that it has."""

    is_durable = False

    def __init__(self, sandbox, folder):
        self.sandbox = sandbox
        self.files = Files(sandbox)
        self.file = f"{folder}/{type(self).__name__}"
        self.files.write(self.file, b"").expect(200)
        self.answers = []
        self._stop = threading.Event()

    def step(self, number):
        raise NotImplementedError

    def start(self):
        pool = ThreadPoolExecutor(1)
        self._outcome = pool.submit(self._run)
        pool.shutdown(wait=False)

    def _run(self):
        with contextlib.suppress(GoneError):
            while not self._stop.wait(0.05):
                self.answers.append(self.step(len(self.answers)))

    def await_progress(self):
        before = len(self.answers)
        wait_until(lambda: len(self.answers) > before or self._outcome.done(), "a step is done")

    def stop(self):
        self._stop.set()
        self._outcome.result(DEADLINE_SECONDS)

    def effects(self):
        return [int(word) for word in self.files.content(self.file).split()]

    def assert_each_took_effect_once(self):
        assert all(self.answers)
        wait_until(lambda: len(self.effects()) >= len(self.answers), "the guest has caught up")
        assert self.effects() == list(range(len(self.answers)))

    def assert_none_took_effect_twice(self, kept_from):
        """The acknowledged steps from `kept_from` on must have left their effect."""
        # A file that was not synced can end in zeroes.
        found = [int(word) for word in self.files.content(self.file).replace(b"\0", b"").split()]
        assert found == sorted(set(found))
        acknowledged = {number for number, answer in enumerate(self.answers) if answer}
        assert {number for number in acknowledged if number >= kept_from} <= set(found)


class FileCaller(Caller):
    is_durable = True
    may_lose_files = False

    def keyed(self, verb, **fields):
        key = unique()
        answer = insist(lambda: self.files.post(verb, key=key, **fields))
        if answer.status == 409 and answer.details.get("reason") == "outcome_unknown":
            return False
        if answer.status == 404 and self.may_lose_files:
            return False
        answer.expect(200)
        return True

    def append(self, number):
        return self.keyed("write", path=self.file, data_base64=b64(line(number)), append=True)


class Appends(FileCaller):
    def step(self, number):
        return self.append(number)


class Batches(FileCaller):
    def step(self, number):
        entry = {"path": self.file, "data_base64": b64(line(number)), "append": True}
        return self.keyed("write_batch", entries=[entry, {**entry, "path": f"{self.file}.2"}])


class Renames(FileCaller):
    """A rename that ran twice would answer 404."""

    def step(self, number):
        old, new = f"{self.file}.old{number}", f"{self.file}.new{number}"
        return (
            self.keyed("mkdir", path=old)
            and self.keyed("rename", old_path=old, new_path=new)
            and self.keyed("remove", path=new)
            and self.append(number)
        )


class Commands(Caller):
    def step(self, number):
        key, script = unique(), f"echo {number} >> {self.file}"
        created = insist(lambda: self.sandbox.post_command(script, key=key)).expect(201)
        command = Command(self.sandbox, created)

        def read_to_end():
            with contextlib.suppress(*CUT):
                return insist(command.try_attach).expect_stream().finish().named("process_exited")

        (ending,) = wait_until(read_to_end, "the command has ended")
        return ending.data["status"] == "exited"


class Input(Caller):
    """It also holds a stream of the command's output open."""

    def __init__(self, sandbox, folder):
        super().__init__(sandbox, folder)
        self.command = sandbox.command(["tee", self.file], stdin=True)
        self.command.input(0).expect(200)
        self.stream = self.command.attach()

    def step(self, number):
        answer = insist(lambda: self.command.input(number * len(line(0)), line(number)))
        if answer.status == 409:
            raise GoneError
        answer.expect(200)
        return True

    def finish_stream(self):
        """Returns all the output, and the exit's status."""
        with contextlib.suppress(*CUT):
            self.stream.finish()
        output, last = self.stream.stdout, self.stream
        if not last.named("process_exited"):
            last = self.command.attach(after=last.last_id if output else None).finish()
            output += last.stdout
        return output, last.exit["status"]

    def assert_each_took_effect_once(self):
        sent = b"".join(map(line, range(len(self.answers))))
        self.command.input(len(sent), close=True).expect(200)
        assert self.finish_stream() == (sent, "exited")
        super().assert_each_took_effect_once()

    def assert_none_took_effect_twice(self, kept_from):
        output, status = self.finish_stream()
        assert b"".join(map(line, range(len(self.answers) + 1))).startswith(output)
        assert status == "unknown"
        super().assert_none_took_effect_twice(len(self.answers))


class SocketInput(Caller):
    def __init__(self, sandbox, folder):
        super().__init__(sandbox, folder)
        self.session = shell_session(sandbox, f"exec cat > {self.file}", stdin=True)
        self.socket = None

    def step(self, number):
        def attempt():
            with contextlib.suppress(*CUT):
                self.socket = self.socket or self.session.attach()
                self.socket.type(line(number), offset=number * len(line(0)))
                while (kind := self.socket.read()["type"]) != "input_accepted":
                    if kind == "process_exited":
                        raise GoneError
                return True
            self.socket = None
            return False

        return wait_until(attempt, "the input is accepted")

    def assert_none_took_effect_twice(self, kept_from):
        super().assert_none_took_effect_twice(len(self.answers))


class Signals(Caller):
    """A signal takes no key, so each is sent once. Real-time signals are never merged."""

    def __init__(self, sandbox, folder):
        super().__init__(sandbox, folder)
        program = f"""
import _signal
_signal.pthread_sigmask(_signal.SIG_BLOCK, [{signal.SIGRTMIN + 4}])
print("ready", flush=True)
with open("{self.file}", "wb", 0) as file:
    while _signal.sigwait([{signal.SIGRTMIN + 4}]):
        file.write(b"1\\n")
"""
        self.command = sandbox.command(["python3", "-S", "-c", program])
        self.command.attach().read_until_stdout(b"ready\n").close()
        self.uncertain = 0

    def step(self, _number):
        with contextlib.suppress(*CUT):
            answer = self.command.signal(signal.SIGRTMIN + 4)
            if answer.status != 503:
                return answer.status == 200
        self.uncertain += 1
        return False

    def assert_each_took_effect_once(self):
        wait_until(lambda: len(self.effects()) >= sum(self.answers), "the guest has caught up")
        assert len(self.effects()) <= sum(self.answers) + self.uncertain
        self.command.kill().expect(200)

    def assert_none_took_effect_twice(self, _kept_from):
        assert self.files.content(self.file).count(b"1") <= sum(self.answers) + self.uncertain


KINDS = (Appends, Batches, Renames, Commands, Input, SocketInput, Signals)
