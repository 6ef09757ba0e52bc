"""A name leads to one thing."""

from harness.api import unique
from harness.images import OPERATOR, Template
from harness.route_walk import e2b, send
from harness.waiting import DEADLINE_SECONDS


def test_of_creates_at_once_one_gets_the_name(workspace, api):
    name = unique()
    creates = [workspace.spawn("create", "--name", name, env=api.settings) for _ in range(3)]
    outputs = [create.communicate(timeout=DEADLINE_SECONDS) for create in creates]
    (winner,) = [stdout.decode().strip() for stdout, _ in outputs if stdout]
    assert sum(b"has the name" in stderr for _, stderr in outputs) == 2
    assert [each["id"] for each in api.list("/v1/sandboxes") if each["name"] == name] == [winner]
    assert workspace.run("rm", name, env=api.settings).returncode == 0


def test_a_template_and_a_snapshot_cannot_share_a_name(workspace, api, new_sandbox):
    snapshots, key = f"/sandboxes/{new_sandbox().id}/snapshots", {"X-API-Key": api.token}
    template = Template(api, f"template-{unique()}")
    assert send(api, "POST", snapshots, {"name": f"{template.name}:v1"}, key)[0] == 409
    api.request("DELETE", template.path, key=unique())

    name = f"snapshot-{unique()}"
    e2b(api, "POST", snapshots, {"name": f"{name}:v1"})
    assert api.post(f"{OPERATOR}/templates", {"name": name}).refusal == (409, "conflict")
    assert send(api, "POST", "/v3/templates", {"name": name}, key)[0] == 409
    (workspace.root / "Dockerfile").write_text("FROM seed\n")
    built = workspace.run("template", "build", name, ".", env=api.settings)
    assert (built.returncode != 0, b"a snapshot has this name" in built.stderr) == (True, True)

    e2b(api, "DELETE", f"/templates/{name}:v1")
    api.request("DELETE", Template(api, name).path, key=unique())
