"""Steps and the record go with their sandbox from node to node."""

from harness.cluster_checks import await_arrival, await_history_upload, whereabouts
from harness.waiting import wait_until


def echoes_of(sandbox):
    return [each["argv"][1] for each in sandbox.record("started", path="/bin/echo")]


def test_a_moved_sandbox_is_rewound_and_forked_through_any_node(cluster):
    a, b, c = cluster.nodes
    sandbox = c.view(a.create(steps=True))
    for word in ("one", "two"):
        sandbox.output_of(f"/bin/echo {word} > /dev/shm/file")
    b.take(sandbox)
    sandbox.await_state("running")
    (copy,) = sandbox.fork(at=2)
    sandbox.do("rewind", step=1)
    assert [each.output_of("cat /dev/shm/file") for each in (sandbox, copy)] == ["one", "two"]
    sandbox.output_of("/bin/echo three")
    assert echoes_of(sandbox) == ["one", "two", "three"]
    assert b.run("log", "verify", "--data-dir", b.data_dir).returncode == 0
    for each in (sandbox, copy):
        each.delete()


def test_a_lost_node_leaves_the_record_and_pinned_steps(new_cluster):
    cluster = new_cluster(size=2, upload_interval=0)
    a, b = cluster.nodes
    sandbox = b.view(a.create(steps=True))
    for word in ("one", "two"):
        sandbox.output_of(f"/bin/echo {word} > /dev/shm/file")
    assert echoes_of(sandbox) == ["one", "two"]
    sandbox.api.post(f"{sandbox.path}/steps/1:pin").expect(200)
    await_history_upload(sandbox)
    wait_until(lambda: whereabouts(sandbox)["uploaded_disk_from"], "the step is uploaded")
    a.lose_disk()
    cluster.forget(a, through=b)
    await_arrival(sandbox)
    assert echoes_of(sandbox) == ["one", "two"]
    assert [step["number"] for step in sandbox.steps()] == [1]
    sandbox.do("rewind", step=1)
    assert sandbox.output_of("cat /dev/shm/file") == "one"
