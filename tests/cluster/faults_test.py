"""Real VMs on three nodes, while nodes, disks and services fail. Takeover is manual."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import TEMPLATE, unique
from harness.cluster import NODES
from harness.cluster_checks import (
    await_arrival,
    await_history_upload,
    history_of,
    in_memory,
    is_frozen,
    on_disk,
    remember,
    require_one_chain,
    require_side_branch,
    require_unbroken_count,
    suspend_and_upload,
    under_load,
    whereabouts,
)
from harness.cluster_site import BUCKET
from harness.guest import Counter
from harness.waiting import at_once, wait_until


@pytest.fixture
def create(cluster):
    """Makes a sandbox on a node, and deletes it after the test."""
    made = []

    def create_on(node):
        made.append(node.create())
        return made[-1]

    yield create_on
    cluster.heal()
    at_once(lambda each: each.api.get(each.path).status == 404 or each.delete(), made)


def test_a_drain_under_load_loses_nothing(cluster, create):
    a, b, c = cluster.nodes
    sandboxes = [b.view(create(a)), c.view(create(a))]
    words = [remember(sandbox) for sandbox in sandboxes]
    counter = Counter(sandboxes[0])
    snapshot = sandboxes[1].checkpoint()
    before = [history_of(sandbox) for sandbox in sandboxes]

    with under_load(sandboxes):
        drained = b.run("node", "drain", a.name)
        assert drained.returncode == 0, drained.stderr
    assert a.api.get("/readyz").status == 503
    assert not a.vm_pids()
    a.lose_disk()

    require_unbroken_count(counter)
    for sandbox, word, past in zip(sandboxes, words, before, strict=True):
        assert (in_memory(sandbox), on_disk(sandbox)) == (word, word)
        hashes = [event["hash"] for event in history_of(sandbox)]
        assert hashes[: len(past)] == [event["hash"] for event in past]
        assert history_of(sandbox, "sandbox.moved")[-1]["data"]["loss"] is None
        require_one_chain(sandbox)
    remember(sandboxes[1])
    sandboxes[1].do("rollback", snapshot_name=snapshot, auto_restart=True)
    assert in_memory(sandboxes[1]) == words[1]
    for node in (b, c):
        assert node.run("log", "verify", "--data-dir", node.data_dir).returncode == 0
    cluster.forget(a, through=b)


def test_suspended_sandboxes_wake_on_another_node_and_share_their_template(cluster, create):
    a, b, _ = cluster.nodes
    sandboxes = [create(a), create(a)]
    words = [remember(sandbox) for sandbox in sandboxes]
    for sandbox in sandboxes:
        suspend_and_upload(sandbox)
    held = [cluster.etcd.entries(f"files/held/sandbox-{each.id}/") for each in sandboxes]
    first, second = ({key.rpartition("/")[2] for key in keys} for keys in held)
    assert first & second

    for sandbox, word in zip(sandboxes, words, strict=True):
        b.take(sandbox)
        assert sandbox.state == "suspended"
        sandbox.do("wake")
        assert b.vm_pids(sandbox)
        assert in_memory(sandbox) == word
        wait_until(lambda s=sandbox: not a.vm_folder(s).exists(), "the first node has let go")
    assert (b.vm_folder(sandboxes[0]) / "layer-0.img").samefile(
        b.vm_folder(sandboxes[1]) / "layer-0.img"
    )
    disk = (b.vm_folder(sandboxes[0]) / "disk.ext4").stat()
    assert disk.st_blocks * 512 < disk.st_size / 100

    def stored():
        return {name.removeprefix("files/")[:64] for name in cluster.objects("files/")}

    assert first | second <= stored()
    sandboxes[0].delete()
    wait_until(lambda: not (first - second) & stored(), "the files that it alone held are gone")
    assert second <= stored()


def test_a_killed_node_comes_back_to_its_running_vms(cluster, create):
    a, b, _ = cluster.nodes
    sandbox = b.view(create(a))
    counter = Counter(sandbox)
    (vm,) = a.vm_pids(sandbox)
    assert b.api.post(f"{NODES}/{a.name}:forget").status == 409

    a.stop(signal.SIGKILL)
    assert b.api.get(sandbox.path).refusal == (503, "service_unavailable")
    cluster.await_down(a, seen_by=b)
    assert not is_frozen(vm)
    a.start()

    assert await_arrival(sandbox)["state"] == "running"
    assert a.vm_pids(sandbox) == [vm]
    require_unbroken_count(counter)


def test_a_node_is_reached_at_once_after_its_host_has_restarted(cluster, create):
    a, b, _ = cluster.nodes
    sandbox = b.view(create(a))
    word = remember(sandbox)
    # So the other node does not hear that the connections which it keeps have ended.
    a.cut_off()
    a.stop(signal.SIGKILL)
    cluster.await_down(a, seen_by=b)
    a.reconnect()
    a.start()
    cluster.await_all_up()
    assert in_memory(sandbox) == word


def test_a_forgotten_node_returns_with_a_side_branch(cluster, create):
    a, b, _ = cluster.nodes
    own = create(a)
    uploaded = remember(own)
    suspend_and_upload(own)
    own.do("wake")
    await_history_upload(own)
    a.cut_off()
    unshipped = remember(own)
    a.stop(signal.SIGKILL)

    cluster.forget(a, through=b)
    sandbox = b.view(own)
    await_arrival(sandbox)
    assert sandbox.state_and_reason == ("suspended", "node_lost")
    loss = whereabouts(sandbox)["loss"]
    assert (loss["node"], loss["kept_memory"]) == (a.name, True)
    assert unshipped not in str(history_of(sandbox))

    a.reconnect()
    a.start()
    assert not a.vm_pids(own)
    require_side_branch(sandbox, a, unshipped)
    sandbox.do("stop")
    sandbox.do("start")
    assert (in_memory(sandbox), on_disk(sandbox)) == ("", uploaded)
    require_one_chain(sandbox)


def test_what_was_uploaded_survives_a_disk(cluster, create):
    a, b, _ = cluster.nodes
    resting = b.view(create(a))
    word = remember(resting)
    printed = resting.command(f"echo {word}")
    printed.attach().finish()
    suspend_and_upload(resting)

    a.lose_disk()
    cluster.forget(a, through=b)
    assert await_arrival(resting)["state"] == "suspended"
    resting.do("wake")
    assert in_memory(resting) == word
    assert printed.attach().finish().stdout.decode().strip() == word
    require_one_chain(resting)


def test_a_running_sandbox_comes_back_as_its_snapshot_if_that_is_newest(cluster, create):
    a, b, _ = cluster.nodes
    running = b.view(create(a))
    word = remember(running)
    snapshot = running.checkpoint()
    taken_at = b.api.get(f"{running.path}/snapshots/{snapshot}").expect(200)["created_at"]
    wait_until(lambda: whereabouts(running)["uploaded_disk_from"] == taken_at, "it is uploaded")
    remember(running)

    a.lose_disk()
    cluster.forget(a, through=b)
    assert await_arrival(running)["state"] == "suspended"
    running.do("wake")
    assert (in_memory(running), on_disk(running)) == (word, word)
    remember(running)
    running.do("rollback", snapshot_name=snapshot, auto_restart=True)
    assert in_memory(running) == word


def test_commands_go_on_while_etcd_is_down(cluster, create):
    a, _, _ = cluster.nodes
    sandbox = create(a)
    key = unique()
    with cluster.etcd.outage():
        word = remember(sandbox)
        refused = a.api.post("/v1/sandboxes", {"template": TEMPLATE}, key=key)
        assert refused.status == 503
        assert "etcd" in refused.error["message"]
        wait_until(lambda: "airlock_ready 0" in a.api.get("/metrics").body.decode(), "it notices")
        assert a.api.get("/readyz").status == 200
        sandbox.do("suspend")
        sandbox.do("wake")
    cluster.await_all_up()
    assert in_memory(sandbox) == word
    a.api.create(key=key).delete()
    suspend_and_upload(sandbox)


def test_uploads_catch_up_after_an_outage_of_s3(cluster, create):
    a, b, _ = cluster.nodes
    sandbox = create(a)
    with cluster.s3.outage():
        word = remember(sandbox)
        refused = a.api.post(f"/admin/api/v1/sandboxes/{sandbox.id}:move", {"node": b.name})
        assert refused.status == 503
        assert "S3" in refused.error["message"]
        sandbox.await_state("running")
        assert in_memory(sandbox) == word
        assert whereabouts(sandbox)["uploaded_links"] < whereabouts(sandbox)["links"]
        trouble = wait_until(lambda: a.api.get(f"{NODES}/{a.name}").json["trouble"], "it says why")
        assert "S3" in trouble
    await_history_upload(sandbox)
    b.take(sandbox)
    sandbox.await_state("running")
    assert in_memory(sandbox) == word
    require_one_chain(sandbox)


def test_a_damaged_object_is_named_and_never_run(cluster, create):
    a, b, _ = cluster.nodes
    sandbox = create(a)
    word = remember(sandbox)
    before = set(cluster.objects("files/"))
    suspend_and_upload(sandbox)
    parts = {name: cluster.read_object(name) for name in set(cluster.objects("files/")) - before}
    name = next(name for name, part in parts.items() if word.encode() in part)
    cluster.write_object(name, parts[name].replace(word.encode(), unique().encode()))

    moving = b.api.post(f"/admin/api/v1/sandboxes/{sandbox.id}:move", {"node": b.name})
    assert f"s3://{BUCKET}/{cluster.prefix}/{name} is damaged" in moving.error["message"]
    assert not b.vm_folder(sandbox).exists()

    cluster.write_object(name, parts[name])
    await_arrival(sandbox)
    sandbox.do("wake")
    assert (in_memory(sandbox), on_disk(sandbox)) == (word, word)


def test_a_sandbox_whose_manifest_has_gone_waits_until_it_is_given_up(cluster, create):
    a, b, _ = cluster.nodes
    sandbox = create(a)
    suspend_and_upload(sandbox)
    b.process.send_signal(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor(1) as thread:
            path = f"/admin/api/v1/sandboxes/{sandbox.id}:move"
            moving = thread.submit(a.api.post, path, {"node": b.name})
            wait_until(lambda: cluster.owner_of(sandbox) is b, "it is handed over")
            for name in cluster.objects("sandboxes/"):
                if sandbox.id in name:
                    cluster.s3.request("DELETE", f"/{cluster.prefix}/{name}")
            b.process.send_signal(signal.SIGCONT)
            assert moving.result().status == 503
    finally:
        b.process.send_signal(signal.SIGCONT)

    message = b.api.get(sandbox.path).error["message"]
    assert "its manifest is missing" in message
    bucket, _, waiver = message.split()[-1].partition(f"/{cluster.prefix}/")
    assert bucket == f"s3://{BUCKET}"
    cluster.write_object(waiver, b"")
    assert await_arrival(sandbox)["state"] == "failed"
