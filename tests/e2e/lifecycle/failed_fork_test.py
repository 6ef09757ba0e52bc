"""A fork's outcome says what has become of its children."""

import os
import shutil
import signal

import pytest

from harness.api import Sandbox
from harness.tenants import api_for, set_limits
from harness.waiting import wait_until


def children_planned_by(parent):
    events = parent.api.list(f"{parent.path}/history")
    return [child for event in events for child in event["data"].get("children", [])]


@pytest.mark.lab
@pytest.mark.parametrize("mishap", ["error", "lost image"])
def test_a_fork_that_fails_leaves_no_child(workspace, mishap):
    server = workspace.serve()
    parent = server.api.create(env={"NAME": "value"})
    (vm,) = server.vm_pids(parent)
    os.kill(vm, signal.SIGSTOP)
    fork = parent.begin("fork", count=2)
    first, second = children_planned_by(parent)
    secrets = server.data_dir / "secrets" / second
    if mishap == "error":
        secrets.touch()
    else:
        secrets.mkdir()
        os.mkfifo(secrets / f"{second}.new")  # The server waits there for a reader.
    os.kill(vm, signal.SIGCONT)
    if mishap == "lost image":
        wait_until(lambda: first in server.api.sandbox_ids(), "the first child exists")
        server.stop()
        shutil.rmtree(server.data_dir / "scratch" / parent.id)
        server.start()

    assert server.api.await_operation(fork)["state"] == "failed"
    assert list(server.api.sandbox_ids()) == [parent.id]
    assert server.api.get(f"/v1/sandboxes/{first}/state").expect(200)["state"] == "deleted"
    assert parent.output_of("echo $NAME") == "value"


def test_a_fork_names_the_children_that_never_ran(server):
    member = api_for(server, "forker")
    set_limits(server, "forker", memory_mib=1024)
    results = member.create().do("fork", count=2)["results"]
    states = {
        each.get("error", {}).get("code"): member.get(f"/v1/sandboxes/{each['sandbox_id']}").json
        for each in results
    }
    assert states.pop(None)["state"] == "running"
    ((code, failed),) = states.items()
    assert (failed["state"], failed["state_reason"]["code"]) == ("failed", code)
    for sandbox_id in member.sandbox_ids():
        Sandbox(member, {"sandbox_id": sandbox_id}).delete()
