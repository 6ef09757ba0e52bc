"""Changing a sandbox with PATCH."""

import pytest


def test_metadata_changes_at_once_and_size_at_the_next_start(new_sandbox):
    sandbox = new_sandbox(metadata={"old": 1})
    sandbox.update(metadata={"new": True})
    sandbox.update(resources={"vcpu": 2, "memory_mib": 256})
    read = sandbox.read()
    assert read["metadata"] == {"new": True}
    assert (read["resources"]["vcpu"], read["machine"]["vcpu"]) == (2, 1)
    sandbox.do("suspend")
    sandbox.do("wake")
    assert sandbox.output_of(["nproc"]) == "1"

    sandbox.do("stop")
    sandbox.do("start")
    assert sandbox.read()["machine"] == {"vcpu": 2, "memory_mib": 256, "disk_mib": 20480}
    sandbox.do("suspend")
    sandbox.do("wake")
    assert sandbox.output_of(["nproc"]) == "2"


@pytest.mark.parametrize(
    "fields",
    [
        {"resources": {"disk_mib": 1024}},
        {"resources": {"vcpu": 33}},
        {"metadata": {"k" * 129: 1}},
        {"network_policy": {"mode": "inherit"}},
    ],
    ids=["disk", "vcpu", "metadata", "network"],
)
def test_a_refused_change_changes_nothing(sandbox, fields):
    before = sandbox.read()
    assert sandbox.patch(**{"metadata": {"k": 1}, **fields}).refusal == (400, "invalid_request")
    assert sandbox.read() == before
