"""`airlock bisect`, and the example of a search."""

import sys

import pytest

from harness.api import Sandbox
from harness.contract import ROOT


@pytest.fixture(scope="module")
def broken(api):
    """Its check needs step 2, and fails from step 5 on. Step 4 is on a branch that was left."""
    sandbox = api.create(steps=True)
    for script in ("true", "echo good > file", "true", "echo bad > file"):
        sandbox.output_of(script)
    sandbox.do("rewind", step=3)
    for script in ("echo worse > file", "true"):
        sandbox.output_of(script)
    yield sandbox
    sandbox.delete()


@pytest.mark.parametrize(
    "case",
    [
        ("-- grep -q good file", 0, "5", "passes at step 3, and fails after: sh -c 'echo worse"),
        ("--good 2 --bad 4 -- grep -q good file", 0, "4", "passes at step 3"),
        ("-- test ! -e file", 0, "2", "passes at step 1"),
        ("-- true", 1, "", "passes at the last step"),
        ("--bad 2 -- no-such-program", 1, "", "fails at each step that was tried"),
        ("--good 4 -- true", 1, "", "step 6 does not come from a step 4"),
    ],
)
def test_bisect(workspace, api, broken, case):
    arguments, status, printed, said = case
    before = api.sandbox_ids(), broken.steps()
    done = workspace.run("bisect", broken.id, *arguments.split(), env=api.settings)
    assert (done.returncode, done.stdout.decode().strip()) == (status, printed), done.stderr
    assert said in done.stderr.decode()
    assert (api.sandbox_ids(), broken.steps()) == before


def test_it_names_every_command_of_the_steps_that_are_gone(workspace, api, new_sandbox):
    sandbox = new_sandbox(steps=True)
    for script in ("touch culprit", "echo harmless"):
        sandbox.output_of(script)
    api.request("DELETE", f"{sandbox.path}/steps/1").expect(200)
    assert sandbox.steps()[-1]["paths_changed"] == 1
    done = workspace.run("bisect", sandbox.id, "--", "test", "!", "-e", "culprit", env=api.settings)
    lead, *suspects = done.stderr.decode().splitlines()[-3:]
    assert lead.endswith("fails after one of these:")
    assert [line.split("'")[1] for line in suspects] == ["touch culprit", "echo harmless"]


@pytest.mark.slow
def test_the_search_keeps_the_fix_whose_tests_pass(workspace, api):
    before = api.sandbox_ids()
    path = f"{workspace.binary.parent}:{workspace.env['PATH']}"
    example = ROOT / "examples/search_for_a_fix.py"
    done = workspace.run(example, program=sys.executable, env={**api.settings, "PATH": path})
    assert done.returncode == 0, done.stderr
    *trials, verdict = done.stdout.decode().splitlines()
    assert [line.split()[0] for line in trials] == ["fails:", "passes:", "fails:"]
    (kept,) = set(api.sandbox_ids()) - set(before)
    assert kept in verdict
    Sandbox(api, {"sandbox_id": kept}).delete()
