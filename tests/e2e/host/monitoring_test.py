"""A sandbox's stats and its lifecycle stream."""

from harness.guest import MIB, Counter


def test_stats_follow_the_guest(api, new_sandbox):
    sandbox = new_sandbox()
    before = api.get(f"{sandbox.path}/stats").expect(200)
    sandbox.output_of("head -c 64M /dev/zero > /dev/shm/file")
    Counter(sandbox)
    after = api.get(f"{sandbox.path}/stats").expect(200)
    assert after["sandbox_id"] == sandbox.id
    assert before["memory_current"] + 32 * MIB < after["memory_current"]
    assert after["memory_current"] < after["memory_max"] <= 512 * MIB
    assert after["cpu_usage_usec"] > before["cpu_usage_usec"]
    assert 0 < after["pids_current"] < after["pids_max"]
    assert after["network_tx_bytes"] == after["network_rx_bytes"] == 0


def test_the_metrics_stream_goes_on_until_the_sandbox_stops(api, new_sandbox):
    sandbox = new_sandbox()
    events = iter(api.get(f"{sandbox.path}/metrics-stream").expect_stream())
    first, second = next(events), next(events)
    assert (first.name, second.name, second.data["sandbox_id"]) == (
        "metrics",
        "metrics",
        sandbox.id,
    )
    sandbox.do("stop")
    *_, last = events
    assert (last.name, last.data["code"]) == ("error", "conflict")
    assert api.get(f"{sandbox.path}/metrics-stream").status == 409


def test_the_lifecycle_stream_has_every_operation_and_ends_with_the_delete(api, new_sandbox):
    sandbox = new_sandbox()
    path = f"{sandbox.path}/lifecycle-events"
    live = api.get(path).expect_stream()
    assert live.read_until("operation.completed").data["operation_id"] == sandbox.operation_id
    ids = [sandbox.attempt(verb)["id"] for verb in ("stop", "pause")]
    assert live.read_until("operation.failed").data["operation_id"] == ids[1]
    ids = [sandbox.operation_id, *ids, sandbox.delete()["id"]]

    events = live.finish().events
    expected = [event for id in ids for event in api.list(f"/v1/operations/{id}/events")]
    assert [event.data for event in events] == expected
    assert [event.id for event in events] == sorted({event.id for event in events})
    assert api.get(path).expect_stream().finish().events == events
    rest = api.get(path, headers={"Last-Event-ID": str(events[3].id)}).expect_stream()
    assert rest.finish().events == events[4:]
