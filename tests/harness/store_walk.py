"""A seeded walk through all that stores or restores a guest, which checks each restore."""

import contextlib
import fcntl
import random
import signal
import time
from dataclasses import dataclass

from harness.api import Sandbox, succeeded
from harness.guest import MIB
from harness.holder import PLACES, Holder, Snapshot
from harness.pages import PAGE, assert_same_pages, pages_of_file, pages_of_ram
from harness.store_reader import stored_pages
from harness.waiting import wait_until

SANDBOXES_MAX = 3
NAMES = "abcd"


@dataclass
class FullCopy:
    disk: dict
    memory: dict | None  # Only a restored guest's memory can be found in its VMM.


@contextlib.contextmanager
def held_at_opening(path):
    """Whoever opens `path` waits until the end. Yields a function that tells if somebody has."""
    content = path.read_bytes()
    path.unlink()  # Other folders may have it too.
    path.write_bytes(content)
    with path.open("rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


class Walk:
    def __init__(self, server, seed, *, kill_share=0, reach=lambda path: path, **fields):
        """The server is killed during `kill_share` of the operations."""
        print(f"Seed {seed}")
        self._server = server
        self._rng = random.Random(seed)
        self._kill_share = kill_share
        self._data_dir = reach(server.data_dir)
        self._seconds = {}  # What each kind of operation took when it last ran undisturbed.
        self._booted = set()
        self._snapshots = []
        self.copies = {}
        self._holders = [Holder.start(server.api.create(**fields))]
        self._memory_mib = self._holders[0].sandbox.read()["machine"]["memory_mib"]

    def run(self, count):
        """Deals the steps from a shuffled deck, so that a short walk has every kind too."""
        deck = [
            *[self.checkpoint, self.checkpoint_paused, self.checkpoint_suspended],
            *[self.checkpoint_running, self.roll_back, self.delete_snapshot] * 2,
            *[self.fork, self.suspend, self.create_from_snapshot, self.reboot, self.kill_server],
            self.roll_back,
        ]
        for number in range(count):
            if number % len(deck) == 0:
                self._rng.shuffle(deck)
            self.take(deck[number % len(deck)])

    def take(self, step):
        holder = self._rng.choice(self._holders)
        print(f"{step.__name__} in {holder.sandbox.id}")
        self._change(holder)
        step(holder)
        while len(self._holders) > SANDBOXES_MAX:
            self._holders.pop(self._rng.randrange(len(self._holders))).sandbox.delete()

    def finish(self):
        """The sandboxes go first, so the snapshots are checked with nothing else to lean on."""
        for holder in self._holders:
            holder.check()
            holder.sandbox.delete()
        while self._snapshots:
            self._check_stored(self._snapshots[-1])
            self._snapshots[-1].check()
            self._snapshots.pop().delete()
            self._rng.shuffle(self._snapshots)

        def left():
            folders = ("sandboxes", "snapshots", "seeds", "scratch")
            return [path for name in folders for path in (self._data_dir / name).glob("*")]

        wait_until(lambda: not left(), "all folders are gone")
        packs = [path.relative_to(self._data_dir) for path in self._data_dir.rglob("*.pack")]
        assert [path for path in packs if path.parts[0] != "images"] == []

    def _change(self, holder):
        rng, calls, held = self._rng, [], set(holder.contents)
        for _ in range(rng.randint(1, 6)):
            key = rng.choice(PLACES), rng.choice(NAMES)
            if key in held and rng.random() < 0.25:
                held.remove(key)
                calls.append(("delete", *key))
                continue
            held.add(key)
            offset = rng.choice([0, rng.randrange(256) * PAGE, rng.randrange(MIB)])
            length = rng.choice([1, PAGE, rng.randint(1, 16 * PAGE), rng.randint(1, 3 * MIB)])
            # Zeroes and pages that are stored already take paths of their own.
            seed = rng.choice([None, 0, rng.getrandbits(32), rng.getrandbits(32)])
            calls.append(("write", *key, offset, length, seed))
        holder.change(*calls)

    def _await(self, kind, operation_id):
        # Both are always drawn, so that a seed gives the same steps whatever the timing.
        kills, progress = self._rng.random() < self._kill_share, self._rng.random()
        start = time.monotonic()
        if kills:
            time.sleep(progress * self._seconds.get(kind, 0.1))
            print(f"  killed {time.monotonic() - start:.3f} s into a {kind}")
            self._server.crash_and_restart()
        result = succeeded(self._server.api.await_operation(operation_id))
        if not kills:
            self._seconds[kind] = time.monotonic() - start
        return result

    def _do(self, holder, verb, **fields):
        return self._await(verb, holder.sandbox.begin(verb, **fields))

    def _folder(self, holder):
        return self._data_dir / "sandboxes" / holder.sandbox.id

    def _copy(self, holder):
        disk = pages_of_file(self._folder(holder) / "disk.ext4")
        if holder.sandbox.id in self._booted:
            return FullCopy(disk, None)
        return FullCopy(disk, pages_of_ram(self._server.vm_pids(holder.sandbox), self._memory_mib))

    def _check_stored(self, snapshot):
        if copy := self.copies.get(snapshot.id):
            folder = self._data_dir / "snapshots" / snapshot.id
            assert_same_pages(stored_pages(folder, "disk"), copy.disk, "the snapshot's disk")
            if copy.memory:
                assert_same_pages(stored_pages(folder, "memory"), copy.memory, "its memory")

    def _wake(self, holder, copy):
        """The folder of a suspended sandbox must equal `copy`, if there is one."""
        folder = self._folder(holder)
        if copy:
            assert_same_pages(pages_of_file(folder / "disk.ext4"), copy.disk, "the live disk")
        if copy and copy.memory:
            assert_same_pages(stored_pages(folder, "memory"), copy.memory, "the stored memory")
        self._do(holder, "wake")
        self._booted.discard(holder.sandbox.id)
        holder.check()

    def _keep(self, holder, result, copy):
        snapshot_id = result["controller_response"]["snapshot_id"]
        self._snapshots.append(Snapshot(holder.sandbox, snapshot_id, holder.contents))
        if copy:
            self.copies[snapshot_id] = copy
        self._check_stored(self._snapshots[-1])

    def checkpoint(self, holder):
        self._keep(holder, self._do(holder, "checkpoint"), None)

    def checkpoint_running(self, holder):
        """The server reads `memory.refs` while the guest stands still, and is held there."""
        if holder.sandbox.id in self._booted:
            self.suspend(holder)
        with held_at_opening(self._folder(holder) / "memory.refs") as is_held:
            operation_id = holder.sandbox.begin("checkpoint")
            wait_until(is_held, "the server is in the middle of the capture")
            copy = self._copy(holder)
        result = succeeded(self._server.api.await_operation(operation_id))
        self._keep(holder, result, copy)

    def checkpoint_paused(self, holder):
        self._do(holder, "pause")
        result = self._do(holder, "checkpoint")
        # Not before: to save its devices, a VMM may write to the guest's memory.
        copy = self._copy(holder)
        self._keep(holder, result, copy)
        if self._rng.random() < 0.5:
            self._do(holder, "resume")
        else:
            self._do(holder, "suspend")
            self._wake(holder, copy)

    def checkpoint_suspended(self, holder):
        self._do(holder, "suspend")
        folder = self._folder(holder)
        copy = FullCopy(pages_of_file(folder / "disk.ext4"), None)
        self._keep(holder, self._do(holder, "checkpoint"), copy)
        self._wake(holder, copy)

    def suspend(self, holder):
        self._do(holder, "suspend")
        self._wake(holder, None)

    def fork(self, holder):
        for result in self._do(holder, "fork", count=self._rng.randint(1, 2))["results"]:
            self._holders.append(Holder(Sandbox(self._server.api, result), holder.contents))
            self._holders[-1].check()

    def _snapshot_of(self, holder):
        """Takes one if it has none."""
        own = [each for each in self._snapshots if each.sandbox.id == holder.sandbox.id]
        if own:
            return self._rng.choice(own)
        self.checkpoint(holder)
        self._change(holder)
        return self._snapshots[-1]

    def roll_back(self, holder):
        snapshot = self._snapshot_of(holder)
        if verb := self._rng.choice([None, None, "pause", "suspend", "kill"]):
            self._do(holder, verb)
        restarts = snapshot.id not in self.copies
        self._do(holder, "rollback", snapshot_name=snapshot.id, auto_restart=restarts)
        holder.contents = snapshot.contents
        self._wake(holder, self.copies.get(snapshot.id))

    def create_from_snapshot(self, holder):
        self._snapshot_of(holder)
        snapshot = self._rng.choice(self._snapshots)
        sandbox = self._server.api.begin_create(snapshot=snapshot.id)
        self._await("create", sandbox.operation_id)
        self._holders.append(Holder(sandbox, snapshot.contents))
        self._holders[-1].check()

    def delete_snapshot(self, _holder):
        if self._snapshots:
            self._snapshots.pop(self._rng.randrange(len(self._snapshots))).delete()
        if self._rng.random() < self._kill_share:
            self._server.crash_and_restart()

    def reboot(self, holder):
        holder.reboot()
        self._booted.add(holder.sandbox.id)
        holder.check()

    def kill_server(self, _holder):
        self._server.crash_and_restart()
