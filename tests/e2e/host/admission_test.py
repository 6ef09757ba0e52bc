"""Creates, wakes and starts wait for room on the host."""

import pytest

from harness.api import failure_of, succeeded, unique

NO_ROOM = "capacity_unavailable"


@pytest.mark.parametrize(
    "room_for_one",
    [{"max_sandboxes": 1}, {"memory_budget_mib": 300, "overcommit": 2}],
    ids=["count", "memory"],
)
def test_only_running_and_paused_sandboxes_take_room(workspace, room_for_one):
    api = workspace.serve(admission_timeout=1, **room_for_one).api
    first = api.create()
    first.do("pause")
    refused = api.begin_create()
    assert failure_of(refused.await_create())[0] == NO_ROOM
    assert refused.state == "failed"

    first.do("suspend")
    second = api.create()
    assert failure_of(first.attempt("wake"))[0] == NO_ROOM
    assert first.state == "suspended"
    second.do("stop")
    first.do("wake")
    assert failure_of(second.attempt("start"))[0] == NO_ROOM
    assert second.state == "stopped"


@pytest.mark.parametrize("flag", ["min_free_disk_mib", "min_free_memory_mib"])
def test_a_host_short_of_disk_or_memory_admits_nothing(workspace, flag):
    server = workspace.serve(admission_timeout=1, **{flag: 10**9})
    assert failure_of(server.api.begin_create().await_create())[0] == NO_ROOM
    assert server.vm_pids() == []


def test_the_queue_is_bounded_and_wakes_go_first(workspace):
    api = workspace.serve(max_sandboxes=1, admission_queue=2, admission_timeout=600).api
    sleeper = api.create()
    sleeper.do("suspend")
    holder = api.create()
    waiting = api.begin_create()
    wake = sleeper.begin("wake")
    # A change does not wait behind the wake.
    sleeper.update(metadata={"waiting": True})
    refused = api.post("/v1/sandboxes", {"template": "seed"}, key=unique())
    assert refused.refusal == (503, NO_ROOM)
    assert refused.headers["retry-after"]

    holder.delete()
    succeeded(api.await_operation(wake))
    assert waiting.state == "creating"
    sleeper.do("suspend")
    succeeded(waiting.await_create())

    stuck = [sleeper.begin("wake"), sleeper.begin("pause")]
    sleeper.delete()
    assert [api.await_operation(id)["state"] for id in stuck] == ["canceled", "canceled"]
