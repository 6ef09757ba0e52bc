"""A cluster in which one node still runs the real 0.1.0."""

import base64
import json

import pytest

from harness.api import unique
from harness.cluster import NODES, Node
from harness.cluster_checks import in_memory, on_disk, remember
from harness.island import policy
from harness.settings import OLD_BINARY
from harness.vault import set_secret
from harness.waiting import wait_until

pytestmark = pytest.mark.skipif(
    not OLD_BINARY, reason="AIRLOCK_TEST_OLD_BINARY does not name 0.1.0's program"
)

REFUSAL = "has format version 2, but this Airlock reads only up to 1"


class OldNode(Node):
    program = OLD_BINARY

    def _spawn(self, *arguments, **options):
        return super()._spawn(*arguments, program=self.program, **options)


def formats_seen_by(node):
    listed = node.api.get(NODES).expect(200)["data"]
    return {each["name"]: (each["cluster_format"], each["max_format"]) for each in listed}


def uploaded_names(cluster, sandbox):
    """Of the files of its folder and its snapshots."""
    uploads = cluster.read_uploads(sandbox)
    manifest = json.loads(uploads[max(name for name in uploads if name.endswith(".manifest"))])
    folders = [manifest["folder"]["files"], *manifest["snapshots"].values()]
    return {file["name"] for files in folders for file in files}


def has_packs(names):
    return any(name.endswith(".pack") for name in names)


def wake_on(node, sandbox, word):
    node.take(sandbox)
    seen = node.view(sandbox)
    seen.do("wake")
    assert (in_memory(seen), on_disk(seen)) == (word, word)
    return seen


@pytest.mark.timeout(900)
def test_sandboxes_move_both_ways_and_the_format_rises_with_the_last_node(site, new_cluster):
    cluster = new_cluster(size=0, encrypts=False)
    old = OldNode(cluster, "old", site.new_host(), cluster.flags)
    new = Node(cluster, "new", site.new_host(), cluster.flags)
    cluster.nodes = [old, new]
    cluster.await_all_up()
    assert formats_seen_by(new) == {"old": (1, 1), "new": (1, 2)}

    old.api.post(f"{NODES}/old:drain").expect(200)
    sandbox = new.create()
    old.api.post(f"{NODES}/old:resume").expect(200)
    by_port = {"mode": "set", "policy": policy({"domain": "a.test", "ports": [443]})}
    for refused in (
        sandbox.patch(network_policy=by_port),
        new.api.request("PUT", "/v1/secrets/A", {"value": "v", "hosts": ["a.test"]}),
    ):
        assert "upgrade every node first" in refused.expect(412)["message"]
    first = remember(sandbox)
    snapshot = sandbox.checkpoint()
    second = remember(sandbox)
    sandbox.do("suspend")

    on_old = wake_on(old, sandbox, second)
    assert not has_packs(uploaded_names(cluster, sandbox))
    on_old.do("rollback", snapshot_name=snapshot, auto_restart=True)
    assert (in_memory(on_old), on_disk(on_old)) == (first, first)
    third = remember(on_old)
    on_old.do("suspend")
    wake_on(new, sandbox, third)

    old.stop()
    cluster.await_down(old, seen_by=new)
    assert formats_seen_by(new) == {"old": (1, 1), "new": (1, 2)}
    old.program = None
    old.start()
    risen = {"old": (2, 2), "new": (2, 2)}
    wait_until(lambda: formats_seen_by(new) == formats_seen_by(old) == risen, "the format rises")

    sandbox.update(network_policy=by_port)
    set_secret(new.api, "A", unique(), "a.test")
    fourth = remember(sandbox)
    sandbox.do("suspend")
    upgraded = wake_on(old, sandbox, fourth)
    assert has_packs(uploaded_names(cluster, sandbox))
    upgraded.do("rollback", snapshot_name=snapshot, auto_restart=True)
    assert (in_memory(upgraded), on_disk(upgraded)) == (first, first)

    with pytest.raises(AssertionError, match=f"record cluster {REFUSAL}"):
        OldNode(cluster, "late", site.new_host(), cluster.flags)
    assert formats_seen_by(new) == risen


def test_an_old_node_that_has_read_the_clusters_record_before_the_rise_is_refused(
    site, new_cluster
):
    cluster = new_cluster(size=0, encrypts=False)
    founder = OldNode(cluster, "a", site.new_host(), cluster.flags)
    founder.stop()
    founder.program = None
    founder.start()
    wait_until(lambda: formats_seen_by(founder) == {"a": (2, 2)}, "the format rises")
    as_before = json.loads(cluster.etcd.entries("cluster")["cluster"]) | {"version": 1}
    key, value = (
        base64.b64encode(t.encode()).decode() for t in ("airlock/cluster", json.dumps(as_before))
    )
    cluster.etcd.call("kv/put", key=key, value=value)
    with pytest.raises(AssertionError, match=f"record nodes/@format {REFUSAL}"):
        OldNode(cluster, "racing", site.new_host(), cluster.flags)
