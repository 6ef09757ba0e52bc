"""Nodes that are full, unlike each other or wrongly set up."""

import os
import shutil

import pytest

from harness.cluster import NODES, Node
from harness.cluster_checks import await_arrival, in_memory, remember, whereabouts
from harness.waiting import wait_until


def trouble_of(node):
    return node.api.get(f"{NODES}/{node.name}").expect(200)["trouble"] or ""


def free_mib_of(node, seen_by):
    return seen_by.api.get(f"{NODES}/{node.name}").expect(200)["free_memory_mib"]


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


def test_a_drain_names_a_sandbox_whose_memory_suits_no_other_node(new_cluster, tmp_path):
    cluster = new_cluster(2)
    a, b = cluster.nodes
    sandbox = a.create()
    sandbox.output_of("echo kept > file")
    sandbox.do("suspend")
    # It tells of another version, and then makes way for the real one, which the jail can run.
    qemu = tmp_path / "qemu-system-x86_64"
    qemu.write_text(f'#!/bin/sh\necho version 1.0.0; ln -sf {shutil.which(qemu.name)} "$0"\n')
    qemu.chmod(0o755)
    b.stop()
    b.start(cluster.s3.env | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    cluster.await_all_up()

    a.api.post(f"{NODES}/a:drain").expect(200)
    wait_until(lambda: "stop the sandbox" in trouble_of(a), "the drain says what it waits for")
    assert trouble_of(a).startswith(sandbox.id)
    sandbox.do("stop")
    wait_until(lambda: cluster.owner_of(sandbox) is b, "the drain goes on")
    await_arrival(b.view(sandbox))
    sandbox.do("start")
    assert sandbox.output_of("cat file") == "kept"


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


def test_a_restored_backup_cannot_join_its_old_cluster(site, new_cluster):
    cluster = new_cluster(1)
    (node,) = cluster.nodes
    assert node.run("backup", "saved", "--data-dir", node.data_dir).returncode == 0
    assert node.run("restore", "saved", "--data-dir", f"{cluster.prefix}-old").returncode == 0
    with pytest.raises(AssertionError, match="is a backup of a node of this cluster"):
        Node(cluster, "old", site.new_host(), cluster.flags)
