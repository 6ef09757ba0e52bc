"""The power cut's checkpoints, forks, rollbacks and deletions of snapshots, and their check.

A guest's state is a name. Its disk and its memory each hold a file that is made from that name.
"""

import hashlib
import itertools
import time

from harness.api import Sandbox, unique
from ledger import acknowledge, finish

STORE_KINDS = {
    *("checkpoint_begun", "checkpoint", "fork_begun", "fork", "rollback_begun", "rollback"),
    *("snapshot_deleting", "snapshot_deleted", "changing"),
}
DISK_FILE, MEMORY_FILE = "state", "/dev/shm/state"
LINES = 20_000


def write_state(sandbox):
    """Returns the new state. Nothing here syncs it: that is the capture's job."""
    state = unique()
    acknowledge("changing", sandbox_id=sandbox.id)
    sandbox.output_of(f"""set -e; seq -f 'disk {state} %g' {LINES} > {DISK_FILE}
        seq -f 'memory {state} %g' {LINES} > {MEMORY_FILE}""")
    return state


def assert_holds(sandbox, state, *, with_memory=True):
    readers = {"disk": f"dd if={DISK_FILE} iflag=direct bs=1M status=none"}
    if with_memory:
        readers["memory"] = f"cat {MEMORY_FILE}"
    for place, reader in readers.items():
        lines = "".join(f"{place} {state} {number}\n" for number in range(1, LINES + 1))
        found = sandbox.output_of(f"{reader} | md5sum").split()[0]
        assert found == hashlib.md5(lines.encode()).hexdigest(), f"the {place} of {sandbox.id}"


def keep_storing(sandbox):
    api, seconds, snapshots = sandbox.api, {}, []

    def do(verb, state, **fields):
        start, operation_id = time.monotonic(), sandbox.begin(verb, **fields)
        facts = {"sandbox_id": sandbox.id, "state": state, "operation_id": operation_id}
        acknowledge(f"{verb}_begun", usual_seconds=seconds.get(verb, 0), **facts)
        result = finish(api, operation_id)
        seconds[verb] = time.monotonic() - start
        acknowledge(verb, **facts)
        return result

    for number in itertools.count():
        for _ in range(2):
            state = write_state(sandbox)
            snapshots.append((do("checkpoint", state)["controller_response"]["snapshot_id"], state))

        # The newer snapshot needs most of what the older one has stored.
        snapshot_id, _ = snapshots.pop(-2)
        # The collector's work counts as a part of it, and goes on beside the fork.
        acknowledge("snapshot_deleting", id=snapshot_id, usual_seconds=seconds["checkpoint"] + 10)
        api.request("DELETE", f"{sandbox.path}/snapshots/{snapshot_id}").expect(200)
        acknowledge("snapshot_deleted", id=snapshot_id)

        do("fork", write_state(sandbox))
        snapshot_id, state = snapshots[number // 2]
        do("rollback", state, snapshot_name=snapshot_id)
        finish(api, sandbox.begin("wake"))


class StoreAudit:
    """An operation that was accepted may have failed with the cut. If not, all of it must hold."""

    def __init__(self, api, ledger):
        self._api = api
        self._ledger = ledger
        self._gone = {entry["sandbox_id"] for entry in ledger if entry["kind"] == "delete"}
        self._snapshots = {snapshot["id"] for snapshot in api.list("/v1/snapshots")}

    def _entries(self, kind):
        return [entry for entry in self._ledger if entry["kind"] == kind]

    def _results(self, verb):
        """That an acknowledged outcome has stayed the same is checked with all other outcomes."""
        for entry in self._entries(f"{verb}_begun"):
            operation = self._api.await_operation(entry["operation_id"])
            if operation["state"] == "succeeded":
                yield entry, operation["result"]

    def _assert_comes_back(self, sandbox, state):
        """One that ran at the cut has lost its memory. One that the new server started has not."""
        found = sandbox.state
        sandbox.do("start" if found == "stopped" else "wake")
        assert_holds(sandbox, state, with_memory=found != "stopped")
        sandbox.do("kill")

    def snapshots(self):
        assert not self._snapshots & {entry["id"] for entry in self._entries("snapshot_deleted")}
        doomed = {entry["id"] for entry in self._entries("snapshot_deleting")}
        states = {
            result["controller_response"]["snapshot_id"]: entry["state"]
            for entry, result in self._results("checkpoint")
        }
        assert states.keys() - doomed <= self._snapshots
        for snapshot_id in sorted(self._snapshots & states.keys()):
            copy = self._api.create(snapshot=snapshot_id)
            assert_holds(copy, states[snapshot_id])
            copy.delete()
        return len(self._snapshots & states.keys())

    def forks(self):
        count = 0
        for entry, result in self._results("fork"):
            child = Sandbox(self._api, result["results"][0])
            if child.id not in self._gone:
                self._assert_comes_back(child, entry["state"])
                count += 1
        return count

    def rollbacks(self):
        """A sandbox's last rollback counts, unless the guest has been changed since."""
        changes = (e for e in self._ledger if e["kind"] in ("changing", "rollback_begun"))
        last, count = {entry["sandbox_id"]: entry for entry in changes}, 0
        for entry in last.values():
            if entry["kind"] == "changing" or entry["sandbox_id"] in self._gone:
                continue
            # It needs no running guest, so no cut can make it fail.
            assert self._api.await_operation(entry["operation_id"])["state"] == "succeeded"
            self._assert_comes_back(Sandbox(self._api, entry), entry["state"])
            count += 1
        return count


def check_store(api, ledger):
    audit = StoreAudit(api, ledger)
    counts = (
        f"{each()} {each.__name__}" for each in (audit.rollbacks, audit.forks, audit.snapshots)
    )
    print(f"With the right disk and memory: {', '.join(counts)}")
