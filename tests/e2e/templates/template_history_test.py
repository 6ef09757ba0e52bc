"""Templates, tags and pools are entities: their events say who did what, and hold no secret."""

import json
import shutil

import pytest

from harness import auditor, images
from harness.images import OPERATOR, Template
from harness.pools import POLICIES
from harness.tenants import api_for, api_with

SECRET = "a value that only the release may hold"
POLICY = {"vcpu": 1, "memory_mib": 128, "min_ready_slots": 0, "max_ready_slots": 1}


@pytest.fixture
def server(workspace):
    return workspace.serve()


def build_app(workspace, api):
    layout = images.write_layout(workspace.root / "small", [images.busybox_layer()])
    template = Template(api, "app", snapshot=False, description=SECRET)
    variable = {"env": {"vars": {"KEY": SECRET}}}
    template.build(images.from_layout(api, layout), variable, build_config=images.SMALL)
    return template


def events_of(workspace, api):
    key = workspace.run("audit", "key", "--data-dir", "data").stdout
    export = api.get("/v1/audit").body
    assert SECRET.encode() not in export
    lines = auditor.verify(export, key)
    return [line for line in lines if line.get("type", "").startswith(("template.", "pool."))]


def test_the_log_says_who_moved_a_tag_and_set_a_pool(workspace, server):
    builder, mover = api_for(server, "red"), api_for(server, "red")
    template = build_app(workspace, builder)
    (release,) = template.releases()
    path = f"{OPERATOR}/template-releases/{release['id']}/tag"
    mover.request("PUT", path, {"tag": "stable"}).expect(200)
    policy = POLICY | {"template_name": "app", "enabled": False}
    server.api.request("PUT", POLICIES, policy, headers={"Airlock-Tenant": "red"}).expect(200)

    before = builder.get(template.path).expect(200)
    assert workspace.run("log", "rebuild", "--data-dir", "data").returncode == 0
    server.crash_and_restart()
    builder, mover = (api_with(server, api.token) for api in (builder, mover))
    assert builder.get(template.path).expect(200) == before
    assert builder.create(template="app:stable").output_of("echo $KEY") == SECRET
    builder.request("DELETE", template.path).expect(202)

    ann, bob = (api.get("/v1/caller").expect(200)["principal"] for api in (builder, mover))
    assert [(event["type"], event["principal"]) for event in events_of(workspace, builder)] == [
        ("template.created", ann),
        *[("template.configured", ann)] * 2,
        *[("template.build_changed", ann)] * 2,
        ("template.release_added", ann),
        ("template.tag_moved", ann),
        ("template.build_changed", ann),
        ("template.tag_moved", bob),
        ("pool.set", "administrator"),
        ("template.deleted", ann),
        ("pool.deleted", ann),
    ]
    shown = workspace.run("log", "--type", "template.tag_moved", "--data-dir", "data").stdout
    assert f"moved the tag app:stable to {release['content_hash'][:19]}" in shown.decode()
    assert bob in shown.decode()
    assert list(server.data_dir.glob("templates/details/*")) == []


def test_a_release_that_the_log_has_lost_is_set_aside_with_its_layers(workspace, server):
    server.stop()
    log, earlier = server.data_dir / "log", workspace.root / "earlier"
    shutil.copytree(log, earlier)
    position = (server.data_dir / "log-position").read_bytes()
    server.start()
    build_app(workspace, server.api)
    layers = {file.name for file in server.data_dir.glob("templates/layers/*")}
    server.stop()
    shutil.rmtree(log)
    earlier.rename(log)
    (server.data_dir / "log-position").write_bytes(position)

    server.start()
    server.api.get("/v1/templates/app").expect(404)
    (details,) = server.data_dir.glob("set-aside/*/templates/details/rel_*")
    assert SECRET in details.read_text()
    assert {file.name for file in server.data_dir.glob("set-aside/*/templates/layers/*")} == layers


def test_the_files_of_0_1_0_become_events_once(workspace, server):
    template = build_app(workspace, server.api)
    (release,) = template.releases()
    image = json.loads((server.data_dir / f"templates/details/{release['id']}").read_text())[
        "image"
    ]
    server.stop()
    record = {
        "version": 1,
        "name": "old",
        "releases": [{"id": "rel_old", "digest": release["content_hash"], "image": image}],
        "tags": {"latest": "rel_old"},
        "builds": [{"id": "build_old", "state": "failed", "error": "it broke"}],
    }
    policy = {"tenant": "default", "template_name": "old", "vcpu": 1, "memory_mib": 128}
    files = {
        "templates/records/old.json": record,
        "warm-pools.json": {"version": 1, "policies": [policy]},
    }
    for _as_after_a_crash_before_their_removal in range(2):
        for name, content in files.items():
            (server.data_dir / name).parent.mkdir(exist_ok=True)
            (server.data_dir / name).write_text(json.dumps(content))
        server.start()
        assert [name for name in files if (server.data_dir / name).exists()] == []
        server.stop()

    server.start()
    api = server.api
    assert api.create(template="old").output_of("echo $KEY") == SECRET
    assert "it broke" in api.get(f"{OPERATOR}/templates/old/builds").body.decode()
    assert [each["template_name"] for each in api.get(POLICIES).expect(200)] == ["old"]
    assert [
        each["type"] for each in events_of(workspace, api) if each["principal"] == "system"
    ] == [
        "template.created",
        "template.release_added",
        "template.tag_moved",
        "template.build_changed",
        "pool.set",
    ]
