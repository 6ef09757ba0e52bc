"""The half of the power cut that runs in the lab: checks the ledger, then makes load."""

import json
import os
import sys
import time
import traceback
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from harness.api import Sandbox, succeeded, unique
from harness.settings import scaled
from harness.workspace import Workspace
from ledger import acknowledge, finish, printing
from power_cut_store import STORE_KINDS, check_store, keep_storing

LEDGER = Path("/run/lab/ledger.json")
FOLDER = Path("/lab/power-cut")
MEMORY_FILE = "/dev/shm/only-in-memory"
# Each suspended sandbox must be woken after the cut, which takes long in the lab.
REST_SECONDS = scaled(6)


def create(api):
    sandbox = api.begin_create()
    acknowledge("sandbox", sandbox_id=sandbox.id)
    finish(api, sandbox.operation_id)
    return sandbox


def run(sandbox, script):
    command = sandbox.command(script)
    for event in command.attach():
        if event.name == "stdout":
            acknowledge("output", sandbox_id=sandbox.id, id=command.id, hex=event.output.hex())
        elif event.name == "process_exited":
            acknowledge("exit", sandbox_id=sandbox.id, id=command.id, data=event.data)


def keep_suspending(api):
    while True:
        sandbox, memory = create(api), unique()
        run(sandbox, f"echo {memory} > {MEMORY_FILE}; echo written")
        finish(api, sandbox.begin("suspend"))
        acknowledge("suspend", sandbox_id=sandbox.id, memory=memory)
        time.sleep(REST_SECONDS)


def keep_printing(sandbox):
    run(sandbox, "while read id < /proc/sys/kernel/random/uuid; do echo $id; sleep 1; done")
    raise AssertionError("the endless command ended")


def keep_updating(sandbox):
    while True:
        operation = sandbox.patch(metadata={"value": unique()}).expect(202)["operation"]
        succeeded(operation)
        acknowledge("outcome", operation=operation)
        time.sleep(1)


def make_load(api):
    busy, pool = create(api), ThreadPoolExecutor()
    work = [
        pool.submit(keep_suspending, api),
        pool.submit(keep_printing, busy),
        pool.submit(keep_updating, busy),
        pool.submit(keep_storing, create(api)),
    ]
    wait(work, return_when=FIRST_COMPLETED).done.pop().result()


class Audit:
    """Has a method for each kind of entry, which fails if what the entry records is lost."""

    def __init__(self, api, ledger):
        self._api = api
        self._deleted = {entry["sandbox_id"] for entry in ledger if entry["kind"] == "delete"}
        self._listed = set(api.sandbox_ids())
        self._replays = {}
        self._read = {}

    def _replay(self, entry):
        if entry["id"] not in self._replays:
            command = Sandbox(self._api, entry).existing_command(entry["id"])
            stream = command.attach().finish()
            self._replays[entry["id"]] = stream.stdout, stream.exit
        return self._replays[entry["id"]]

    def sandbox(self, entry):
        assert entry["sandbox_id"] in self._listed | self._deleted

    def delete(self, entry):
        assert entry["sandbox_id"] not in self._listed

    def operation(self, entry):
        operation = self._api.await_operation(entry["id"])
        assert operation["state"] in ("succeeded", "failed"), operation

    def outcome(self, entry):
        operation = self._api.await_operation(entry["operation"]["id"])
        assert operation == entry["operation"], operation

    def output(self, entry):
        data, start = bytes.fromhex(entry["hex"]), self._read.get(entry["id"], 0)
        self._read[entry["id"]] = start + len(data)
        stdout, _ = self._replay(entry)
        assert stdout[start : start + len(data)] == data, f"{len(stdout)} bytes are stored"

    def exit(self, entry):
        _, ending = self._replay(entry)
        assert ending == entry["data"], ending

    def suspend(self, entry):
        if entry["sandbox_id"] in self._deleted:
            return
        sandbox = Sandbox(self._api, entry)
        assert sandbox.state == "suspended", sandbox.state
        sandbox.do("wake")
        assert sandbox.output_of(["cat", MEMORY_FILE]) == entry["memory"]


def check(api, ledger):
    audit, losses = Audit(api, ledger), {}
    for entry in ledger:
        if entry["kind"] in STORE_KINDS:
            continue
        try:
            getattr(audit, entry["kind"])(entry)
        except AssertionError as error:
            losses.setdefault(entry["kind"], []).append(f"{entry}: {error}")
    for kind, lost in losses.items():
        print(f"Lost {len(lost)} of kind {kind}. The first: {lost[0]:.600}")
    assert not losses, "acknowledged work was lost"
    check_store(api, ledger)
    print(f"All {len(ledger)} acknowledgements hold")


def main():
    ledger = json.loads(LEDGER.read_text())
    workspace = Workspace(FOLDER)
    without_syncs = "--without-syncs" in sys.argv
    try:
        api = workspace.serve(env={"LD_PRELOAD": "libeatmydata.so"} if without_syncs else None).api
        if without_syncs:
            # Keeps the data directory itself, so that the check has a server to ask.
            os.sync()
        if ledger:
            check(api, ledger)
        for sandbox_id in api.sandbox_ids():
            Sandbox(api, {"sandbox_id": sandbox_id}).delete()
            acknowledge("delete", sandbox_id=sandbox_id)
        if "--load" in sys.argv:
            make_load(api)
    except Exception:
        with printing:
            traceback.print_exc()
            print(*(tail for _, tail in workspace.log_tails()), sep="\n", flush=True)
            # The other threads never end. The lab ends the server and its VMs.
            os._exit(1)


if __name__ == "__main__":
    main()
