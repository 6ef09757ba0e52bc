"""The server is killed at random moments under a mixed load, and loses nothing it acknowledged.

AIRLOCK_TEST_KILLS sets the number of kills. AIRLOCK_TEST_SEED sets the clients' steps and the
delays between kills; where in a step a kill lands still varies from run to run.
"""

import http.client
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import Sandbox, unique
from harness.vms import processes_in
from harness.waiting import DEADLINE_SECONDS, wait_until

KILLS = int(os.environ.get("AIRLOCK_TEST_KILLS", "4"))
SEED = int(os.environ.get("AIRLOCK_TEST_SEED", "1"))
CLIENTS = 3


class Crashes:
    def __init__(self, server):
        self.over = False
        self._server = server
        self._count = 0
        self._up = threading.Event()
        self._up.set()

    def strike(self):
        self._up.clear()
        self._count += 1
        self._server.crash_and_restart()
        self._up.set()

    def outlast(self, request):
        """Repeats `request` for as long as a kill explains its broken connection."""
        while True:
            count = self._count
            assert self._up.wait(DEADLINE_SECONDS), "the server did not come back"
            try:
                return request()
            except (ConnectionError, http.client.HTTPException):
                if self._count == count:
                    raise

    def outlast_keyed(self, request, *arguments, **fields):
        key = unique()
        return self.outlast(lambda: request(*arguments, key=key, **fields))


class Client:
    """Owns one sandbox. Every command adds a line to a file there, and `journal` is the model."""

    def __init__(self, api, crashes, seed):
        self.api = api
        self.crashes = crashes
        self.keyed = crashes.outlast_keyed
        self.rng = random.Random(seed)
        self.sandbox = api.create()
        self.journal = []
        self.operations = {}

    def work(self):
        steps = [self.sleep, self.freeze, self.fork, self.roll_back, self.reboot, self.churn]
        while not self.crashes.over:
            self.rng.choice(steps)()
            self.journal = self.append(self.sandbox, self.journal)

    def append(self, sandbox, journal):
        """A command that ran twice, or was lost, leaves the file different from the model."""
        line = unique()
        script = f"echo {line} >> journal; cat journal; for n in 1 2 3; do sleep 0.1; echo $n; done"
        command = self.keyed(sandbox.command, script)
        streams = []

        def read_on():
            ids = [event.id for each in streams for event in each.named("stdout")]
            streams.append(command.attach(after=ids[-1] if ids else None))
            if streams[-1].finish().names[-1:] != ["closed"]:
                raise ConnectionError("the stream was cut")

        self.crashes.outlast(read_on)
        assert streams[-1].ending == ("exited", 0)
        output = b"".join(each.stdout for each in streams)
        assert output.decode().split() == [*journal, line, "1", "2", "3"]
        return [*journal, line]

    def do(self, verb, **fields):
        operation = self.keyed(self.sandbox.attempt, verb, **fields)
        assert operation["state"] == "succeeded", operation
        self.operations[operation["id"]] = operation
        return operation["result"]

    def sleep(self):
        self.do("suspend")
        self.do("wake")

    def freeze(self):
        self.do("pause")
        self.do("resume")

    def reboot(self):
        self.do("stop")
        self.do("start")

    def fork(self):
        (result,) = self.do("fork")["results"]
        child = Sandbox(self.api, result)
        self.append(child, self.journal)
        self.keyed(child.delete)

    def roll_back(self):
        snapshot_id = self.do("checkpoint")["controller_response"]["snapshot_id"]
        self.append(self.sandbox, self.journal)
        self.do("rollback", snapshot_name=snapshot_id, auto_restart=True)
        path = f"{self.sandbox.path}/snapshots/{snapshot_id}"
        # This route takes no key, so a repeat may find its work done.
        assert self.crashes.outlast(lambda: self.api.request("DELETE", path)).status in (200, 404)

    def churn(self):
        other = self.keyed(self.api.create)
        self.append(other, [])
        self.keyed(other.delete)


@pytest.mark.timeout(240 + 30 * KILLS)
def test_nothing_acknowledged_is_lost(workspace):
    server = workspace.serve()
    api, crashes, rng = server.api, Crashes(server), random.Random(SEED)
    clients = [Client(api, crashes, rng.random()) for _ in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        work = [pool.submit(client.work) for client in clients]
        try:
            for _ in range(KILLS):
                time.sleep(rng.uniform(0.1, 5))
                if any(each.done() for each in work):
                    break
                crashes.strike()
        finally:
            crashes.over = True
        for each in work:
            each.result()

    assert sorted(api.sandbox_ids()) == sorted(client.sandbox.id for client in clients)
    assert api.list("/v1/snapshots") == []
    assert len(server.vm_pids()) == CLIENTS
    for client in clients:
        assert client.journal
        assert {id: api.await_operation(id) for id in client.operations} == client.operations
        deleted = client.sandbox.delete()
        events = api.get(f"{client.sandbox.path}/lifecycle-events").expect_stream().finish()
        expected = [client.sandbox.operation_id, *client.operations, deleted["id"]]
        for name in ("operation.created", "operation.completed"):
            assert [event.data["operation_id"] for event in events.named(name)] == expected

    def leftovers():
        folders = ("sandboxes", "snapshots", "seeds")
        return [path for name in folders for path in (server.data_dir / name).glob("*")]

    assert processes_in(server.data_dir) == []
    wait_until(lambda: not leftovers(), "all storage is reclaimed")
