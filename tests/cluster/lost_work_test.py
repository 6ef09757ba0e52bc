"""Sandboxes are uploaded as they run, and go on from there when their node's disk is gone."""

import pytest

from harness.api import unique
from harness.cluster import Cluster
from harness.cluster_checks import (
    await_arrival,
    await_history_upload,
    history_of,
    in_memory,
    on_disk,
    remember,
    require_one_chain,
    upload,
    uploads_of,
)
from harness.guest import Counter, first_of_count
from harness.sealing import HEAD_BYTES
from harness.volumes import Volume
from harness.waiting import wait_until

WAKES_ON_USE = {
    "wake": {"on": ["access"]},
    "condition_sets": {"guest_activity": {"kind": "guest_activity"}},
    "stages": [{"condition_set": "guest_activity", "at": "1h", "action": "suspend"}],
}


@pytest.fixture(scope="module")
def eager(site, module_workspace):
    return Cluster(site, module_workspace, size=2, upload_interval=2)


def await_quiet(sandbox):
    wait_until(lambda: uploads_of(sandbox)["lag_ms"] == 0, "all of its work is uploaded")


def lose(cluster, node):
    node.lose_disk()
    cluster.forget(node, through=next(each for each in cluster.nodes if each is not node))


def test_an_idle_guest_uploads_nothing_and_a_small_change_little(eager):
    sandbox = eager.nodes[0].create()
    sandbox.output_of("head -c 32M /dev/urandom >/tmp/large")
    await_quiet(sandbox)

    def files_after_intervals():
        # Each round that finds a running command takes a point, which makes it a clock.
        for _ in range(2):
            since = uploads_of(clock)["safe_at"]
            wait_until(lambda s=since: uploads_of(clock)["safe_at"] != s, "an interval passes")
        return set(eager.etcd.entries(f"files/held/sandbox-{sandbox.id}/"))

    clock = eager.nodes[0].create()
    counter = Counter(clock)
    settled = files_after_intervals()
    assert files_after_intervals() == settled
    counter.assert_undisturbed()
    clock.delete()

    before = set(eager.objects("files/"))
    remember(sandbox)
    await_quiet(sandbox)
    sandbox.do("suspend")
    await_quiet(sandbox)
    await_history_upload(sandbox)
    wait_until(
        lambda: not eager.nodes[0].api.get("/admin/api/v1/nodes/a").json["unshipped"], "all rests"
    )
    sent = sum(
        len(eager.read_stored(name)) - HEAD_BYTES for name in set(eager.objects("files/")) - before
    )
    assert 0 < sent < 16 << 20
    sandbox.delete()


def test_running_and_paused_guests_and_volumes_survive_their_disk_with_no_request(eager):
    a, b = eager.nodes
    volume = Volume(a.api)
    a.take(volume.keeper)
    busy = b.view(a.create(volumes=[volume.at()], auto_lifecycle=WAKES_ON_USE))
    paused, eager_one = b.view(a.create()), b.view(a.create(wake_after_loss=True))
    words = {each: remember(each) for each in (busy, paused, eager_one)}
    busy.output_of(f"echo {words[busy]} >/data/word")
    paused.do("pause")
    counter = Counter(busy)
    for each in (paused, eager_one):
        await_quiet(each)
    since = history_of(busy)[-1]["time"]
    for _ in range(3):
        wait_until(lambda s=since: (uploads_of(busy)["safe_at"] or "") > s, "a later point is up")
        since = uploads_of(busy)["safe_at"]

    lose(eager, a)
    loss = await_arrival(busy)["loss"]
    assert (loss["kept_memory"], loss["disk_from"] >= since) == (True, True)
    assert busy.state_and_reason == ("suspended", "node_lost")
    assert "may repeat" in busy.post_command("true").expect(409)["message"]
    busy.do("wake")
    assert busy.output_of("cat /data/word") == words[busy]
    wait_until(counter.command.has_exited, "the old session has ended")
    (going_on,) = busy.processes()
    counter.gate.open()
    assert (
        first_of_count(busy.existing_command(going_on["process_id"]).attach().finish().stdout) > 1
    )

    await_arrival(eager_one)
    eager_one.await_state("running")
    assert await_arrival(paused)["state"] == "suspended"
    paused.do("wake")
    for sandbox, word in words.items():
        assert (in_memory(sandbox), on_disk(sandbox)) == (word, word)
        require_one_chain(sandbox)


def test_a_client_waits_for_a_step_and_the_history_says_what_came_after(new_cluster):
    cluster = new_cluster(2, upload_interval=0)
    a, b = cluster.nodes
    sandbox = b.view(a.create(steps=True))
    first, second = remember(sandbox), remember(sandbox)
    step = sandbox.current_step()
    assert sandbox.api.post(f"{sandbox.path}:upload", {"step": step + 1}).status == 404
    assert upload(sandbox, step=step)["safe_step"] == step
    undone = sandbox.command(f"echo {unique()} | tee /dev/shm/word >/tmp/word")
    undone.attach().finish()
    assert sandbox.current_step() == step + 1
    await_history_upload(sandbox)
    assert uploads_of(sandbox)["lag_ms"] > 0
    with cluster.s3.outage():
        assert sandbox.api.post(f"{sandbox.path}:upload").status == 503

    lose(cluster, a)
    loss = await_arrival(sandbox)["loss"]
    after = history_of(sandbox)[loss["undone_after_link"] : loss["after_link"]]
    assert [each["stream"] for each in after if each["type"] == "session.exited"] == [undone.id]
    assert sandbox.current_step() == step
    sandbox.do("wake")
    assert (in_memory(sandbox), on_disk(sandbox)) == (second, second)
    sandbox.do("rewind", step=step - 1)
    assert in_memory(sandbox) == first


def test_an_upload_copies_even_a_quiet_guest_and_a_boot_ends_old_memory(new_cluster):
    cluster = new_cluster(2, upload_interval=0)
    a, b = cluster.nodes
    quiet, rebooted = b.view(a.create()), b.view(a.create())
    word = remember(rebooted)
    for each in (quiet, rebooted):
        upload(each)
    before = set(cluster.objects("files/"))
    upload(quiet)
    assert set(cluster.objects("files/")) - before
    rebooted.do("stop")
    rebooted.do("start")
    await_history_upload(rebooted)

    lose(cluster, a)
    assert (await_arrival(rebooted)["state"], rebooted.read()["loss"]["kept_memory"]) == (
        "stopped",
        False,
    )
    rebooted.do("start")
    assert (in_memory(rebooted), on_disk(rebooted)) == ("", word)
