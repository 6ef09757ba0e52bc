"""The example in plain Python works as written."""

import sys

from harness.contract import ROOT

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
