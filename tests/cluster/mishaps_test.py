"""Nodes that are full or wrongly set up, and an etcd that is gone for good."""

import os
import shutil
import signal

import pytest

from harness import images
from harness.api import ABSENT_TEMPLATE
from harness.cluster import NODES, Node
from harness.cluster_checks import (
    await_arrival,
    await_history_upload,
    in_memory,
    is_frozen,
    remember,
    whereabouts,
)
from harness.cluster_site import Etcd
from harness.tenants import TOKENS, api_for, api_with
from harness.waiting import wait_until


def trouble_of(node):
    return node.api.get(f"{NODES}/{node.name}").expect(200)["trouble"] or ""


def free_mib_of(node, seen_by):
    return seen_by.api.get(f"{NODES}/{node.name}").expect(200)["free_memory_mib"]


def lead_to_a_new_cluster(site, cluster):
    etcd = Etcd(site, cluster.workspace)
    etcd.launch()
    etcd.await_ready()
    for node in cluster.nodes:
        shutil.rmtree(node.data_dir / "cluster")
        node.set_flags(etcd=etcd.url, object_store=f"{cluster.flags['object_store']}-new")


def test_wakes_and_drains_go_where_there_is_room(new_cluster):
    cluster = new_cluster(2, max_sandboxes=1)
    a, b = cluster.nodes
    b.api.post(f"{NODES}/b:drain").expect(200)
    first = a.api.create()
    word = remember(first)
    first.do("suspend")
    second = a.api.create()
    b.api.post(f"{NODES}/b:resume").expect(200)
    wait_until(lambda: cluster.states_seen_by(a)["b"] == "up", "the other node is back")

    first.do("wake")
    assert (cluster.owner_of(first), in_memory(first)) == (b, word)

    wait_until(lambda: free_mib_of(b, seen_by=a) == 0, "the other node is known to be full")
    a.api.post(f"{NODES}/a:drain").expect(200)
    wait_until(lambda: "room" in trouble_of(a), "the drain says what it waits for")
    assert (cluster.owner_of(second), second.state) == (a, "running")
    first.do("suspend")
    wait_until(lambda: cluster.owner_of(second) is b, "the drain goes on")
    second.await_state("running")


def test_nothing_counts_as_uploaded_in_another_bucket(new_cluster):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    sandbox = a.create()
    a.stop()
    a.set_flags(object_store=f"{cluster.flags['object_store']}-mistyped")
    with pytest.raises(AssertionError, match="not the cluster's object store"):
        a.start()

    with cluster.s3.outage():
        a.start()
    assert "nothing can be uploaded yet" in a.log.read_text()
    word = remember(sandbox)
    wait_until(lambda: "not the cluster's object store" in trouble_of(a), "it says what is wrong")
    assert whereabouts(sandbox)["uploaded_links"] < whereabouts(sandbox)["links"]
    moving = a.api.post(f"/admin/api/v1/sandboxes/{sandbox.id}:move", {"node": b.name})
    assert moving.refusal == (409, "conflict")
    assert in_memory(sandbox) == word


def test_a_frozen_node_stops_and_founds_a_new_cluster(site, new_cluster):
    cluster = new_cluster(1, takeover="auto", on_exit="suspend")
    (node,) = cluster.nodes
    sandbox = node.create()
    word = remember(sandbox)
    (vm,) = node.vm_pids(sandbox)
    cluster.etcd.kill()
    wait_until(lambda: is_frozen(vm), "the VM is frozen")
    assert node.stop(signal.SIGTERM) == 0
    assert is_frozen(vm)

    # The watchdog goes on freezing, but puts nothing back into a folder that is being removed.
    (mark := node.data_dir / "cluster/fenced").unlink()
    for _ in range(2):
        os.kill(vm, signal.SIGCONT)
        wait_until(lambda: is_frozen(vm), "the VM is frozen again")
    assert not mark.exists()

    lead_to_a_new_cluster(site, cluster)
    node.start()
    sandbox.await_state("running")
    assert in_memory(sandbox) == word


def test_a_restored_backup_cannot_join_its_old_cluster(site, new_cluster):
    cluster = new_cluster(1)
    (node,) = cluster.nodes
    assert node.run("backup", "saved", "--data-dir", node.data_dir).returncode == 0
    assert node.run("restore", "saved", "--data-dir", f"{cluster.prefix}-old").returncode == 0
    with pytest.raises(AssertionError, match="is a backup of a node of this cluster"):
        Node(cluster, "old", site.new_host(), cluster.flags)


def test_an_older_copy_cannot_push_a_newer_out_of_a_new_cluster(site, new_cluster):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    sandbox = a.api.begin_create(template=ABSENT_TEMPLATE)
    sandbox.await_create()
    a.take(sandbox)
    await_history_upload(sandbox)
    a.stop()
    cluster.forget(a, through=b)
    await_arrival(b.view(sandbox))
    b.stop()

    lead_to_a_new_cluster(site, cluster)
    a.start()
    with pytest.raises(AssertionError, match="the node a has brought an older copy"):
        b.start()


def test_a_new_cluster_gets_a_template_from_the_node_that_has_its_layers(
    site, new_cluster, tmp_path
):
    cluster = new_cluster(2)
    api = cluster.nodes[0].api
    layout = images.write_layout(tmp_path / "layout", [images.busybox_layer()])
    images.Template(api, "app", snapshot=False).build(
        images.from_layout(api, layout), build_config=images.SMALL
    )
    wait_until(
        lambda: all(node.api.get("/v1/templates/app").status == 200 for node in cluster.nodes),
        "both nodes know the release",
    )
    for node in cluster.nodes:
        node.stop()
    lead_to_a_new_cluster(site, cluster)

    other, builder = sorted(
        cluster.nodes, key=lambda node: any(node.data_dir.glob("templates/layers/*"))
    )
    other.start()
    assert "lacks layers here" in other.log.read_text()
    builder.start()
    assert other.api.create(template="app").output_of("echo built") == "built"


def test_a_new_cluster_gets_what_its_first_node_had_missed(site, new_cluster, tmp_path):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    template = images.Template(a.api, "app", snapshot=False)
    token = api_for(a, "blue").token
    b.stop()
    cluster.await_down(b, seen_by=a)
    a.api.post(f"{TOKENS}:revoke", {"token": token}).expect(200)
    layout = images.write_layout(tmp_path / "layout", [images.busybox_layer()])
    template.build(images.from_layout(a.api, layout), build_config=images.SMALL)
    a.stop()
    lead_to_a_new_cluster(site, cluster)

    b.start()
    a.start()
    for node in cluster.nodes:
        assert api_with(node, token).get("/v1/caller").refusal == (401, "unauthorized")
    assert b.api.create(template="app").output_of("echo built") == "built"
