"""An etcd, a bucket and a node's disk, as earlier versions left them: see scripts/write-fixture."""

import base64

import pytest

from harness.cluster import Node
from harness.old_data import FIXTURES, OldData, unpack, without_new_fields
from harness.sealing import key_flags
from harness.waiting import wait_until

ARCHIVES = sorted(FIXTURES.glob("cluster-*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def restored(request, new_cluster, workspace):
    """A cluster with no node up, and the fixture's notes."""
    notes = unpack(request.param, workspace.root)
    keys = [base64.b64decode(pair["key"]) for pair in notes["etcd"]]
    cluster = new_cluster(size=0, encrypts=b"airlock/keyring" in keys)
    for pair in notes["etcd"]:
        cluster.etcd.call("kv/put", **pair)
    bucket = workspace.root / "bucket"
    for path in bucket.rglob("*"):
        if path.is_file():
            cluster.write_stored(path.relative_to(bucket), path.read_bytes())
    return cluster, notes


def without_takeover(answer):
    """It changes three fields of a sandbox, and adds an event to its history."""
    if isinstance(answer, list):
        return [without_takeover(each) for each in answer if not is_move_to_heir(each)]
    if isinstance(answer, dict):
        changed = ("node", "loss", "updated_at") if "loss" in answer else ()
        return {key: without_takeover(each) for key, each in answer.items() if key not in changed}
    return answer


def is_move_to_heir(item):
    is_move = isinstance(item, dict) and item.get("type") == "sandbox.moved"
    return is_move and item["data"]["to"] == "heir"


def test_there_is_one():
    assert ARCHIVES


def test_an_upgraded_node_answers_as_it_did(site, workspace, restored):
    cluster, notes = restored
    (workspace.root / "data").rename(workspace.root / f"{cluster.prefix}-{notes['node']}")
    old = OldData(workspace, Node(cluster, notes["node"], site.new_host(), cluster.flags), notes)
    old.require_answers_as_then()
    old.require_whole_history_and_output()
    old.tool("log", "verify")


def test_a_key_for_a_cluster_that_does_not_encrypt_is_refused(site, workspace, restored):
    cluster, _ = restored
    if cluster.etcd.keyring():
        pytest.skip("this cluster encrypts")
    with pytest.raises(AssertionError, match="was founded with no encryption"):
        Node(cluster, "heir", site.new_host(), cluster.flags | key_flags(workspace))


def test_a_new_node_gets_everything_from_etcd_and_the_bucket(site, workspace, restored):
    cluster, notes = restored
    old = OldData(workspace, Node(cluster, "heir", site.new_host(), cluster.flags), notes)
    forgotten = old.server.run("node", "forget", notes["node"])
    assert forgotten.returncode == 0, forgotten.stderr
    histories = [f"{old.sandbox(name).path}/history" for name in notes["sandboxes"]]
    wait_until(lambda: all(old.api().get(path).status == 200 for path in histories), "all arrive")

    for path, now, then in old.answers_now_and_then():
        expected = without_takeover(then)
        assert without_new_fields(without_takeover(now), expected) == expected, path
    old.require_whole_history_and_output()
    old.require_disk_to_boot()
