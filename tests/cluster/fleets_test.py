"""Filters, usage and events cover all nodes."""

from harness.api import unique


def test_any_node_finds_sums_and_tells_what_the_others_have(cluster):
    a, b, c = cluster.nodes
    run = unique()
    stream = c.api.get(f"/v1/events?label=run={run}&types=sandbox.deleted").expect_stream()
    sandboxes = [c.view(node.create(metadata={"run": run})) for node in (a, b)]
    ids = {each.id for each in sandboxes}
    listed = c.api.get(f"/v1/sandboxes?label=run={run}").expect(200)["data"]
    assert {each["id"] for each in listed} == ids

    moved = sandboxes[0]
    before = c.api.get(f"{moved.path}/usage").expect(200)["usage"]
    b.take(moved)
    moved.await_state("running")
    moved.delete()
    first = stream.read_until("sandbox.deleted")
    stream.close()
    sandboxes[1].delete()
    again = a.api.get(
        f"/v1/events?label=run={run}&types=sandbox.deleted", headers={"Last-Event-ID": first.id}
    ).expect_stream()
    second = again.read_until("sandbox.deleted")
    again.close()
    told = {each.data["data"]["sandbox_id"]: each.data["data"]["usage"] for each in (first, second)}
    assert told[moved.id]["cpu_ms"] > before["cpu_ms"]
    rows = c.api.get(f"/v1/usage?label=run={run}&group_by=sandbox").expect(200)["data"]
    assert {row["group"]["sandbox"]: row["usage"] for row in rows} == told
