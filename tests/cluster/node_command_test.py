"""`airlock node`, and the operator's routes behind it."""

import json

from harness.api import unknown_id
from harness.cluster import NODES


def succeed(node, *arguments):
    ended = node.run("node", *arguments)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.decode()


def fail(node, *arguments):
    ended = node.run("node", *arguments)
    assert ended.returncode != 0, ended.stdout
    return ended.stderr.decode()


def test_the_list_has_every_node(cluster):
    b = cluster.nodes[1]
    rows = [line.split() for line in succeed(b, "ls").splitlines()]
    assert [row[:2] for row in rows] == [["NAME", "STATE"], ["a", "up"], ["b", "up"], ["c", "up"]]
    nodes = json.loads(succeed(b, "ls", "--json"))
    assert [node["url"] for node in nodes if node["self"]] == [b.url]
    assert {(node["cluster_format"], node["max_format"]) for node in nodes} == {(2, 2)}


def test_a_drain_waits_until_its_node_is_empty(cluster):
    a, _, c = cluster.nodes
    sandbox = c.create()
    sandbox.output_of("echo kept > /tmp/file")

    with cluster.s3.outage():
        complaint = fail(c, "drain", "--timeout", "1")
    assert "sandboxes left on c" in complaint
    assert "c is not empty yet" in complaint
    assert c.api.get("/readyz").status == 503

    assert "c is empty" in succeed(a, "drain", "c")
    status = a.api.get(f"{NODES}/c").expect(200)
    assert (status["state"], status["sandboxes"], c.vm_pids()) == ("draining", 0, [])
    assert sandbox.output_of("cat /tmp/file") == "kept"
    newcomer = c.api.begin_create()
    assert "c" not in (sandbox.read()["node"], newcomer.read()["node"])

    assert "c takes sandboxes again" in succeed(c, "resume")
    assert c.api.get("/readyz").status == 200
    for each in (sandbox, newcomer):
        each.delete()


def test_what_cannot_be_done_is_refused(cluster):
    a = cluster.nodes[0]
    for verb in ("drain", "resume", "forget"):
        assert "no node" in fail(a, verb, "absent")
        assert "must be a node's name" in fail(a, verb, "b/../c")
    assert "required" in fail(a, "forget")
    assert "lease" in fail(a, "forget", "b")
    move = f"/admin/api/v1/sandboxes/{unknown_id('sbx')}:move"
    assert a.api.post(move).refusal == (404, "not_found")
    assert a.api.post(move, {"to": "b"}).refusal == (400, "invalid_request")
