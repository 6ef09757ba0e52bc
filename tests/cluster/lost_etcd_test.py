"""An etcd that is gone for good, and the new cluster that its nodes found."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import images
from harness.api import ABSENT_TEMPLATE
from harness.cluster import Node
from harness.cluster_checks import (
    await_arrival,
    await_history_upload,
    in_memory,
    is_frozen,
    remember,
)
from harness.cluster_site import Etcd
from harness.tenants import TOKENS, api_for, api_with
from harness.vault import secret_path, secrets_of, set_secret
from harness.waiting import wait_until

RELEASES = f"{images.OPERATOR}/template-releases"


def lead_to_a_new_cluster(site, cluster):
    etcd = Etcd(site, cluster.workspace)
    etcd.launch()
    etcd.await_ready()
    services = {"etcd": etcd.url, "object_store": f"{cluster.flags['object_store']}-new"}
    cluster.flags |= services
    for node in cluster.nodes:
        shutil.rmtree(node.data_dir / "cluster")
        node.set_flags(**services)


def image_with(api, word):
    """Its file /word is in a layer of its own."""
    with tempfile.TemporaryDirectory() as folder:
        layers = [images.busybox_layer(), images.tar(images.entry("word", word.encode()))]
        return images.from_layout(api, images.write_layout(Path(folder, "oci"), layers))


def build(template, word, tags):
    origin = image_with(template.api, word)
    return template.build(origin, build_config=images.SMALL, publish_tags=tags)["job_id"]


def word_in(node, reference):
    return node.api.create(template=reference).output_of("cat /word")


def stop_alone(cluster, node):
    node.stop()
    cluster.await_down(node, seen_by=next(other for other in cluster.nodes if other is not node))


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


def test_a_join_that_is_cut_short_still_brings_what_the_first_node_had_missed(site, new_cluster):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    token = api_for(a, "blue").token
    template = images.Template(a.api, "app", snapshot=False)
    stop_alone(cluster, b)
    a.api.post(f"{TOKENS}:revoke", {"token": token}).expect(200)
    build(template, "built", ["latest"])
    a.stop()
    lead_to_a_new_cluster(site, cluster)

    b.start()
    layer = next(a.data_dir.glob("templates/layers/*"))
    set_aside = layer.rename(a.data_dir / "layer")
    layer.mkdir()  # So its upload fails.
    with pytest.raises(AssertionError, match="bringing the template"):
        a.start()
    layer.rmdir()
    set_aside.rename(layer)
    a.start()
    for node in cluster.nodes:
        assert api_with(node, token).get("/v1/caller").refusal == (401, "unauthorized")
    assert word_in(b, "app") == "built"


def test_releases_come_from_the_nodes_that_have_their_layers_and_deleted_ones_stay_so(
    site, new_cluster
):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    stop_alone(cluster, a)
    rebuilt, cut_back = (images.Template(b.api, name, snapshot=False) for name in ("app", "tool"))
    job = build(rebuilt, "old", ["latest", "v1"])
    build(cut_back, "kept", ["v1"])
    build(cut_back, "deleted", ["latest"])
    a.start()
    stop_alone(cluster, b)
    rebuilt.api = cut_back.api = a.api
    build(rebuilt, "new", ["latest"])
    kept, deleted = (f"{RELEASES}/{release['id']}" for release in cut_back.releases())
    a.api.request("PUT", f"{kept}/tag", {"tag": "latest"}).expect(200)
    a.api.request("DELETE", deleted).expect(204)
    a.stop()
    lead_to_a_new_cluster(site, cluster)

    a.start()
    assert "lacks layers" in a.log.read_text()
    unusable = a.api.begin_create(template="app:v1").await_create()
    assert "no node has brought its layers" in unusable["progress_message"]
    b.start()
    assert (word_in(a, "tool"), len(cut_back.releases())) == ("kept", 1)
    assert (word_in(a, "app:v1"), word_in(b, "app")) == ("old", "new")
    assert "Built app@" in rebuilt.log(job)


@pytest.mark.parametrize("stale_comes_first", [True, False])
def test_a_node_that_was_down_brings_back_nothing_that_was_deleted_or_replaced(
    site, new_cluster, stale_comes_first
):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    template = images.Template(a.api, "app", snapshot=False)
    for name in ("REMOVED", "MOVED", "REMADE"):
        set_secret(a.api, name, "the-old-value", "old.test")
    wait_until(lambda: len(secrets_of(b.api)) == 3, "both nodes have the secrets")
    b.api.get(template.path).expect(200)
    stop_alone(cluster, b)
    a.api.request("DELETE", template.path).expect(202)
    a.api.request("DELETE", secret_path("REMOVED")).expect(204)
    a.api.request("DELETE", secret_path("REMADE")).expect(204)
    for name in ("MOVED", "REMADE"):
        set_secret(a.api, name, "the-new-value", "new.test")
    a.stop()
    lead_to_a_new_cluster(site, cluster)

    for node in (b, a) if stale_comes_first else (a, b):
        node.start()

    def is_up_to_date(node):
        hosts = {name: secret["hosts"] for name, secret in secrets_of(node.api).items()}
        wanted = {"MOVED": ["new.test"], "REMADE": ["new.test"]}
        return hosts == wanted and node.api.get(template.path).status == 404

    wait_until(lambda: all(map(is_up_to_date, cluster.nodes)), "both nodes are up to date")


def test_a_build_gives_a_release_its_lost_layers_back(site, new_cluster):
    cluster = new_cluster(1)
    (node,) = cluster.nodes
    template = images.Template(node.api, "app", snapshot=False)
    build(template, "built", ["latest"])
    node.stop()
    for folder in ("layers", "cache"):
        shutil.rmtree(node.data_dir / "templates" / folder)
    lead_to_a_new_cluster(site, cluster)

    node.start()
    assert "lacks layers" in node.log.read_text()
    with cluster.s3.outage():
        failed = template.attempt(image_with(node.api, "built"), build_config=images.SMALL)
        assert failed["state"] == "failed"
        (release,) = template.releases()
        node.api.request("PUT", f"{RELEASES}/{release['id']}/tag", {"tag": "v1"}).expect(200)
    build(template, "built", ["latest"])
    assert len(template.releases()) == 1
    newcomer = Node(cluster, "new", site.new_host(), cluster.flags)
    cluster.nodes.append(newcomer)
    node.stop()
    assert word_in(newcomer, "app") == "built"
