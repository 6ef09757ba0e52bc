"""The example and the walk-through work as written."""

import re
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


def test_the_walk_through_works(workspace, server):
    page = (ROOT / "docs/first-sandbox.md").read_text()
    # The first section starts a server, which this test has already.
    steps = re.findall(r"```sh\n(.*?)```", page[page.index("## Create") :], re.DOTALL)
    before = server.api.sandbox_ids()
    done = workspace.run("-euc", "".join(steps), program="bash", env=server.settings)
    assert done.returncode == 0, done.stderr
    for shown in (b"running", b'"NDIK"', b"one\ntwo\n", b'"dHdvCg=="', b"succeeded"):
        assert shown in done.stdout
    assert server.api.sandbox_ids() == before
