"""Copying a sandbox with its memory."""

import pytest

from harness.guest import Counter, first_of_count, identity_of
from harness.waiting import wait_until


def test_children_inherit_everything_but_identity_and_outlive_the_parent(server, new_sandbox):
    parent = new_sandbox(name="parent", env={"NAME": "value"}, metadata={"n": 1}, idle_timeout="1h")
    parent.output_of("echo disk > file; echo memory > /dev/shm/file")
    children = parent.fork(count=3)
    assert len(children) == 3
    inherited = {field: parent.read()[field] for field in ("metadata", "machine", "idle_timeout")}
    expected = {**inherited, "parent_id": parent.id, "name": None, "state": "running"}
    for child in children:
        assert expected.items() <= child.read().items()
        wait_until(lambda id=child.id: not (server.data_dir / "seeds" / id).exists(), "no seed")

    family = [parent, *children]
    for values in zip(*map(identity_of, family), strict=True):
        assert len(set(values)) == 4
    assert len({each.output_of("head -c16 /dev/urandom | base64") for each in family}) == 4
    for each in family:
        each.output_of(f"echo {each.id} >> file")

    parent.delete()
    children[0].do("suspend")
    children[0].do("wake")
    for child in children:
        found = child.output_of("cat file /dev/shm/file; echo $NAME").split()
        assert found == ["disk", child.id, "memory", "value"]


@pytest.mark.lab
def test_a_running_command_goes_on_in_both(new_sandbox):
    parent = new_sandbox()
    counter = Counter(parent)
    original = counter.command.process()
    (child,) = parent.fork()
    (copy,) = wait_until(child.processes, "the child lists the process")
    assert (copy["command"], copy["pid"]) == (original["command"], original["pid"])
    assert copy["process_id"] != original["process_id"]

    stream = child.existing_command(copy["process_id"]).attach()
    stream.read_until("stdout")
    counter.gate.open(child)
    assert stream.finish().ending == ("exited", 0)
    assert first_of_count(stream.stdout) >= 1
    assert not counter.command.has_exited()
    counter.assert_undisturbed()


@pytest.mark.parametrize(("verb", "state"), [("pause", "paused"), ("suspend", "suspended")])
def test_a_sleeping_parent_stays_asleep(new_sandbox, verb, state):
    parent = new_sandbox()
    parent.output_of("echo memory > /dev/shm/file")
    parent.do(verb)
    (child,) = parent.fork()
    assert parent.state == state
    (grandchild,) = child.fork()
    parent.do("wake")
    for each in (parent, child, grandchild):
        assert each.output_of("cat /dev/shm/file") == "memory"


@pytest.mark.parametrize(("count", "status"), [(0, 400), (101, 400), ("2", 422)])
def test_a_bad_count_is_refused(sandbox, count, status):
    assert sandbox.post_action("fork", {"count": count}).refusal == (status, "invalid_request")
