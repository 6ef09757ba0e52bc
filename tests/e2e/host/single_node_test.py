"""What a single host says on the routes of a cluster."""

NODES = "/admin/api/v1/nodes"


def test_it_is_its_only_node(api, sandbox):
    (node,) = api.get(NODES).expect(200)["data"]
    assert (node["name"], node["state"], node["self"]) == ("local", "up", True)
    assert api.get(f"{NODES}/local").expect(200)["running"] >= 1
    assert api.get(f"{NODES}/other").refusal == (404, "not_found")
    assert (sandbox.read()["node"], sandbox.read()["loss"]) == ("local", None)
    where = api.get(f"/admin/api/v1/sandboxes/{sandbox.id}/whereabouts").expect(200)
    assert (where["node"], where["is_wholly_uploaded"]) == ("local", False)


def test_nothing_can_leave_it(server, sandbox, workspace):
    moving = server.api.post(f"/admin/api/v1/sandboxes/{sandbox.id}:move")
    assert moving.refusal == (412, "failed_precondition")
    drain = workspace.run("node", "drain", env=server.settings)
    assert drain.returncode == 1
    assert b"not part of a cluster" in drain.stderr
    _heading, node = workspace.run("node", "ls", env=server.settings).stdout.splitlines()
    assert node.split()[:2] == [b"local", b"up"]
