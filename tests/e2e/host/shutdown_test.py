"""A server that is told to end puts its sandboxes on disk, and the next one brings them back."""

import os
import signal

import pytest

from harness.api import TEMPLATE, unique
from harness.guest import Counter
from harness.waiting import DEADLINE_SECONDS, wait_until


@pytest.mark.parametrize(
    ("how", "verb"), [(signal.SIGTERM, "resume"), (signal.SIGINT, "wake")], ids=["TERM", "INT"]
)
def test_only_those_that_ran_come_back_running(workspace, how, verb):
    server = workspace.serve()
    running, paused, suspended = (server.api.create() for _ in range(3))
    counters = [Counter(running), Counter(paused)]
    paused.do("pause")
    suspended.do("suspend")
    assert server.stop(how) == 0
    assert server.vm_pids() == []

    server.start()
    running.await_state("running")
    assert paused.state_and_reason == ("suspended", "server_shutdown")
    assert suspended.state_and_reason == ("suspended", None)
    paused.do(verb)
    for counter in counters:
        counter.stream = counter.command.attach()
        counter.assert_undisturbed()


def test_new_work_is_refused_meanwhile(workspace):
    server = workspace.serve()
    api = server.api
    sandbox = api.create()
    (vm,) = server.vm_pids(sandbox)
    # A VM that cannot answer holds the server in its shutdown.
    os.kill(vm, signal.SIGSTOP)
    server.process.terminate()
    wait_until(lambda: api.get("/readyz").status == 503, "the server is not ready")
    assert api.post("/v1/sandboxes", {"template": TEMPLATE}, key=unique()).status == 503
    assert sandbox.post_command(["true"]).status == 503
    os.kill(vm, signal.SIGCONT)
    assert server.process.wait(DEADLINE_SECONDS) == 0
    assert server.vm_pids() == []
