"""A sandbox that holds known data, and the test's own copy of that data."""

import json
from pathlib import Path

from harness import holder_program
from harness.api import Sandbox
from harness.holder_program import ANSWERS, REQUESTS, data_of, digest_of, overwrite

PLACES = ("disk", "tmpfs", "process")


class Holder:
    """`contents` maps a place and a name to bytes. A change replaces it, so it can be kept."""

    def __init__(self, sandbox, contents):
        self.sandbox = sandbox
        self.contents = contents

    @classmethod
    def start(cls, sandbox, contents=None):
        program = Path(holder_program.__file__).read_text()
        sandbox.command(["python3", "-c", program]).attach().read_until_stdout(b"ready\n").close()
        return cls(sandbox, contents or {})

    def on(self, api):
        """The same sandbox, as another server has it."""
        return Holder(Sandbox(api, {"sandbox_id": self.sandbox.id}), self.contents)

    def _ask(self, *calls):
        script = f'printf %s "$0" > {REQUESTS}; cat {ANSWERS}'
        answer = json.loads(self.sandbox.output_of(["sh", "-c", script, json.dumps(calls)]))
        assert "error" not in answer, answer
        return answer["results"]

    def change(self, *calls):
        """Each is a function's name in holder_program, and its arguments."""
        contents = dict(self.contents)
        for verb, place, name, *rest in calls:
            if verb == "delete":
                del contents[place, name]
            else:
                offset, length, seed = rest
                buffer = bytearray(contents.get((place, name), b""))
                overwrite(buffer, offset, data_of(seed, length))
                contents[place, name] = bytes(buffer)
        self._ask(*calls)
        self.contents = contents

    def write(self, name, length, seed, places=PLACES):
        """Each place gets bytes of its own."""
        self.change(*(("write", place, name, 0, length, f"{seed} {place}") for place in places))

    def delete(self, name, places=PLACES):
        self.change(*(("delete", place, name) for place in places))

    def check(self):
        expected = {place: {} for place in PLACES}
        for (place, name), data in self.contents.items():
            expected[place][name] = digest_of(data)
        (found,) = self._ask(("digests",))
        assert found == {**expected, "cache": expected["disk"]}

    def checkpoint(self):
        return Snapshot(self.sandbox, self.sandbox.checkpoint(), self.contents)

    def fork(self, count=1):
        return [Holder(child, self.contents) for child in self.sandbox.fork(count=count)]

    def roll_back(self, snapshot, auto_restart=True):
        self.sandbox.do("rollback", snapshot_name=snapshot.id, auto_restart=auto_restart)
        self.contents = snapshot.contents

    def reboot(self):
        self.sandbox.do("stop")
        self.sandbox.do("start")
        self.contents = {key: data for key, data in self.contents.items() if key[0] == "disk"}
        self.start(self.sandbox)


class Snapshot:
    def __init__(self, sandbox, snapshot_id, contents):
        self.sandbox = sandbox
        self.id = snapshot_id
        self.contents = contents
        self.path = f"{sandbox.path}/snapshots/{snapshot_id}"

    def read(self):
        return self.sandbox.api.get(self.path).expect(200)

    def delete(self):
        self.sandbox.api.request("DELETE", self.path).expect(200)

    def create(self):
        return Holder(self.sandbox.api.create(snapshot=self.id), self.contents)

    def check(self):
        copy = self.create()
        copy.check()
        copy.sandbox.delete()
