"""The examples in plain Python work as written."""

import os
import random
import sys

import pytest

from harness.contract import ROOT
from harness.workspace import BINARY

EXAMPLE = ROOT / "examples/first_sandbox.py"


def run_example(workspace, env, *arguments):
    # -S hides installed packages, so only the standard library can be imported.
    return workspace.run("-S", EXAMPLE, *arguments, program=sys.executable, env=env)


def test_the_example_runs_a_command_and_cleans_up(workspace, server):
    before = server.api.sandbox_ids()
    done = run_example(workspace, server.settings)
    assert (done.returncode, done.stdout) == (0, b"42\n"), done.stderr
    assert server.api.sandbox_ids() == before


def test_the_example_reports_a_failure_and_cleans_up(workspace, server):
    before = server.api.sandbox_ids()
    done = run_example(workspace, server.settings, "no-such-program")
    assert done.returncode == 1
    assert b"no-such-program" in done.stderr
    assert b"Traceback" not in done.stderr
    assert server.api.sandbox_ids() == before


@pytest.mark.slow
@pytest.mark.lab
def test_the_rollouts_differ_and_are_heard_of_counted_and_removed(workspace):
    server = workspace.serve(allow_private="127.0.0.1")
    env = server.settings | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    done = workspace.run(ROOT / "examples/rollouts.py", program=sys.executable, env=env)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.decode().splitlines()
    for seed in "123":
        score = random.Random(seed).choice(range(1, 1001)) ** 2
        assert lines.pop(0).startswith(f"seed {seed}: {score}, in ")
    assert [line.split()[:2] for line in lines[1:]] == [[seed, "1"] for seed in "123"]
    assert server.api.sandbox_ids() == server.api.get("/v1/volumes").json["data"] == []
