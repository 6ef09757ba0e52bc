"""A kept shell carries its state from one command to the next."""

import pytest

from harness.api import unique


@pytest.fixture
def shell(sandbox):
    name = unique()

    def run(script, target=sandbox, **fields):
        body = {"shell": name, "command": script, **fields}
        created = target.api.post(f"{target.path}/commands", body, key=unique()).expect(201)
        ended = target.existing_command(created["session_id"]).attach().finish()
        return ended.ending[1], (ended.stdout + ended.stderr).decode().strip()

    return run


def test_it_keeps_its_folder_variables_and_functions_also_after_a_failure(shell, sandbox):
    setup = "cd /tmp; export A='x  y'; b=(1 2); f() { echo f$1; }; alias g=f; unset LANG; umask 77"
    assert shell(f"{setup}; exit 7") == (7, "")
    assert shell("set -eu; c=3; false; c=4") == (1, "")
    assert shell("trap 'echo bye' EXIT; d=5") == (0, "bye")
    check = 'pwd; printenv A; echo "${b[1]} $c $d ${LANG-unset}"; g 1; umask'
    assert shell(check) == (0, "/tmp\nx  y\n2 3 5 unset\nf1\n0077")
    assert shell("echo $A$c", shell=unique()) == (0, "")


def test_the_variables_of_one_request_are_not_kept(shell):
    assert shell("echo $TOKEN; PATH=/new:$PATH", env={"TOKEN": "first"}) == (0, "first")
    assert shell("echo ${TOKEN-none} ${PATH%%:*}") == (0, "none /new")


def test_a_requests_variable_hides_the_shells_own_for_one_command(shell):
    shell("export MODE=old")
    for given in ("new", "old"):
        assert shell("printenv MODE", env={"MODE": given}) == (0, given)
        assert shell("printenv MODE") == (0, "old")


@pytest.mark.parametrize("ending", ["exit 3", "set -e; (exit 3)", "(exit 3)"])
def test_a_trap_of_its_own_runs_and_loses_nothing(shell, ending):
    assert shell(f"trap 'echo bye $?' EXIT; cd /etc; v=1; {ending}") == (3, "bye 3")
    assert shell("echo $PWD $v") == (0, "/etc 1")


def test_extended_patterns_and_the_folder_before_are_kept(shell):
    shell("shopt -s extglob\nf() { case $1 in @(a|b)) echo yes;; esac; }; cd /etc; cd /tmp")
    assert shell("f a; shopt -q extglob && cd -") == (0, "yes\n/etc")


def test_no_command_runs_in_another_folder_than_it_expects(shell):
    shell('cd "$(mktemp -d)"; rmdir "$PWD"; v=1')
    code, told = shell("echo ran")
    assert (code, told.startswith("airlock: the command was not run")) == (125, True)
    assert shell("echo $PWD $v") == (0, "/home/user 1")


def test_it_follows_rewinds_and_forks(shell, new_sandbox):
    sandbox = new_sandbox(steps=True)
    shell("n=1", sandbox)
    shell("n=2", sandbox)
    [child] = sandbox.fork()
    sandbox.do("rewind", step=1)
    assert [shell("echo $n", each)[1] for each in (sandbox, child)] == ["1", "2"]
    child.delete()


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"shell": "../x", "command": "true"}, "shell"),
        ({"shell": "a", "command": ["echo", "a"]}, "command"),
    ],
)
def test_bad_requests_name_their_field(sandbox, body, field):
    refused = sandbox.api.post(f"{sandbox.path}/commands", body, key=unique())
    assert (refused.status, refused.details["field"]) == (400, field)
