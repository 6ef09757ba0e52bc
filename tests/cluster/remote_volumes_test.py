"""A volume serves the sandboxes of all nodes."""

from harness.api import bearer
from harness.route_walk import e2b, send
from harness.volumes import Volume


def test_a_mount_reaches_another_node_and_follows_both_sides_when_they_move(cluster):
    a, b, c = cluster.nodes
    volume = Volume(a.api)
    sandbox = b.create(volumes=[volume.at()])
    digest = sandbox.output_of("head -c 3M /dev/urandom | tee /data/file | sha256sum")
    read_again = "echo 3 > /proc/sys/vm/drop_caches; sha256sum < /data/file"
    for node, moved in [(c, volume.keeper), (c, sandbox), (a, sandbox)]:
        node.take(moved)
        sandbox.await_state("running")
        assert sandbox.output_of(read_again, user="root") == digest

    token = e2b(b.api, "GET", f"/volumes/{volume.id}")["token"]
    target = f"/volumecontent/{volume.id}/file?path=/note"
    assert send(b.api, "PUT", target, b"through b", bearer(token))[0] == 201
    assert sandbox.output_of("cat /data/note") == "through b"
    assert volume.keeper.id not in b.api.sandbox_ids()
    assert volume.remove().refusal == (409, "conflict")
    sandbox.delete()
    volume.remove().expect(204)
    assert b.api.get("/v1/volumes").expect(200)["data"] == []
