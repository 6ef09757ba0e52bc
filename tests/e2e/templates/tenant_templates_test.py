"""Each tenant has templates of its own, and builds share nothing that a tenant has made."""

import json

import pytest

from harness import images
from harness.api import failure_of, unique
from harness.images import OPERATOR, Template, entry, from_template, tar
from harness.route_walk import e2b
from harness.tenants import api_for
from harness.waiting import wait_until

pytestmark = pytest.mark.timeout(300)

SEED = from_template("seed")


@pytest.fixture(scope="module")
def server(module_workspace):
    # So that no name which is not a template leads a pull anywhere.
    return module_workspace.serve(egress_ceiling="none")


@pytest.fixture(scope="module")
def red(server):
    return api_for(server, "red")


@pytest.fixture(scope="module")
def blue(server):
    return api_for(server, "blue")


def new_template(api):
    return Template(api, f"app-{unique()}", snapshot=False)


def variable(value):
    return {"env": {"vars": {"OWNER": value}}}


def test_two_tenants_have_the_same_name_and_keep_it_over_a_restart(workspace):
    server = workspace.serve()
    layout = images.write_layout(workspace.root / "small", [images.busybox_layer()])
    digests = {}
    for tenant in ("default", "red", "blue"):
        api = api_for(server, tenant)
        build = Template(api, "app", snapshot=False).build(
            images.from_layout(api, layout), variable(tenant), build_config=images.SMALL
        )
        digests[tenant] = build["content_hash"]
    assert len(set(digests.values())) == 3
    api_for(server, "blue").request("DELETE", f"{OPERATOR}/templates/app").expect(202)

    server.stop()
    server.start()

    for tenant in ("default", "red"):
        (variant,) = api_for(server, tenant).get("/v1/templates/app").expect(200)["variants"]
        assert (variant["reference"], variant["content_hash"]) == ("app:latest", digests[tenant])
    api_for(server, "blue").get("/v1/templates/app").expect(404)
    sandbox = api_for(server, "red").create(template="app")
    assert sandbox.output_of("echo $OWNER") == "red"
    assert sandbox.read()["template"] == "app"

    # A snapshot holds what its services have drawn at random, so equal content shares none.
    twins = [api_for(server, tenant) for tenant in ("red", "blue")]
    snapshots = []
    for api in twins:
        Template(api, "twin", snapshot=False).build(
            images.from_layout(api, layout), variable("red"), build_config=images.SMALL
        )
        (variant,) = api.get("/v1/templates/twin").expect(200)["variants"]
        snapshots.append((variant["content_hash"], variant["has_base_snapshot"]))
    assert snapshots == [(digests["red"], True), (digests["red"], False)]


def test_another_tenants_template_is_no_origin_of_a_sandbox_or_a_build(red, blue):
    template = new_template(red)
    digest = template.build(SEED, variable("red"))["content_hash"]
    own = new_template(blue)

    def refusals(name):
        found = []
        for reference in (name, f"{name}:absent", f"{name}@{digest}"):
            creation = blue.begin_create(template=reference).await_create()
            assert failure_of(creation)[1] == "template_not_found"
            found += [
                creation["terminal_error"]["message"],
                own.attempt(from_template(reference))["error"],
            ]
        assert all(found)
        return json.dumps(found).replace(name, "NAME")

    assert refusals(template.name) == refusals(unique())
    new_template(red).build(from_template(template.name))
    taken_for_an_image = own.attempt(dockerfile={"text": f"FROM {template.name}"})
    assert "cannot fetch the image" in taken_for_an_image["error"]


def test_an_operator_shares_a_template_with_all_who_have_none_of_that_name(server, red, blue):
    name = f"common-{unique()}"
    common = Template(server.api, name, snapshot=False)
    digest = common.build(SEED, variable("operator"))["content_hash"]
    assert red.get(f"/v1/templates/{name}").status == 404
    own = Template(blue, name, snapshot=False)
    assert blue.request("PATCH", own.path, {"shared": True}).status == 403

    server.api.request("PATCH", common.path, {"shared": True}).expect(200)
    assert red.get(f"/v1/templates/{name}").expect(200)["variants"][0]["content_hash"] == digest
    sandbox = red.create(template=name)
    assert sandbox.output_of("echo $OWNER") == "operator"
    assert red.request("DELETE", common.path).status == 404
    assert red.get(f"{common.path}/builds").status == 404
    # Its snapshot holds what its services have drawn, so each tenant has its own.
    assert not server.api.get(f"/v1/templates/{name}").expect(200)["variants"][0][
        "has_base_snapshot"
    ]

    made = own.build(from_template(name), variable("blue"))["content_hash"]
    (variant,) = blue.get(f"/v1/templates/{name}").expect(200)["variants"]
    assert variant["content_hash"] == made != digest
    for_blue = server.api.request(
        "PATCH", own.path, {"shared": True}, headers={"Airlock-Tenant": "blue"}
    )
    assert for_blue.refusal == (409, "conflict")

    server.api.request("PATCH", common.path, {"shared": False}).expect(200)
    assert red.get(f"/v1/templates/{name}").status == 404
    assert sandbox.output_of("echo $OWNER") == "operator"


def test_a_tenants_template_may_have_the_name_of_a_later_stock_template(red):
    Template(red, "browser", snapshot=False).build(SEED, variable("red"))
    assert red.create(template="browser").output_of("echo $OWNER") == "red"
    hidden = red.begin_create(template="_builder").await_create()
    assert failure_of(hidden)[1] == "template_not_found"


def test_another_tenants_template_does_not_take_a_snapshots_name(red, blue):
    template = new_template(red)
    template.build(SEED)
    sandbox = blue.create()
    e2b(blue, "POST", f"/sandboxes/{sandbox.id}/snapshots", {"name": template.name})
    assert len(e2b(blue, "GET", f"/snapshots?name={template.name}")) == 1
    e2b(blue, "DELETE", f"/templates/{template.name}")
    red.get(template.path).expect(200)
    sandbox.delete()


def test_a_digest_does_not_give_another_tenants_upload(red, blue):
    content = tar(entry("secret", unique().encode()))
    blob = images.upload(red, content)
    copying = {"text": "FROM seed\nCOPY secret /", "context_sha256": blob}
    archive = {"from_image": {"archive_sha256": blob}}
    template = new_template(blue)
    for answer in (template.post_build(dockerfile=copying), template.post_build(archive)):
        assert "there is no blob" in answer.error["message"]
    new_template(red).build(SEED, {"copy": {"dest": "/secret", "blob_sha256": blob}})


def test_the_cache_serves_only_the_tenant_that_filled_it(red, blue):
    step = {"run": {"command": "cat /proc/sys/kernel/random/uuid > /drawn"}}
    first, again, other = (new_template(api).build(SEED, step) for api in (red, red, blue))
    assert first["content_hash"] == again["content_hash"] != other["content_hash"]


def test_a_tenant_builds_while_another_has_every_place(red, blue):
    def state_of(template, job):
        return red.get(f"{template.path}/builds/{job}").expect(200)["state"]

    templates = [new_template(red) for _ in range(3)]
    endless = [
        (template, template.begin(SEED, {"run": {"command": f"sleep 3000 # {template.name}"}}))
        for template in templates
    ]
    wait_until(lambda: state_of(*endless[1]) == "running", "two builds run")
    new_template(blue).build(SEED, variable("blue"))
    assert [state_of(*build) for build in endless] == ["running", "running", "pending"]
    for template, job in reversed(endless):
        red.post(f"{template.path}/builds/{job}:cancel").expect(200)


def test_only_the_operators_tenant_reaches_the_hosts_loopback(module_workspace, server, red):
    registry = images.Registry(module_workspace, "registry")
    layout = images.write_layout(module_workspace.root / "pushed", [tar(entry("file"))])
    image = registry.push(layout, "private")
    template = new_template(red)
    for build in (
        template.attempt(images.from_registry(image)),
        template.attempt(
            images.from_registry("a.test/b"), registry={"mirrors": [registry.address]}
        ),
    ):
        assert "only the operator's tenant may use a registry" in build["error"]
    assert "GET /v2/private/manifests" not in registry.log.read_text()
    new_template(api_for(server, "default")).build(images.from_registry(image))
    assert "GET /v2/private/manifests" in registry.log.read_text()

    recipe = {"recipe": {"origin": images.from_registry(image)}}
    for_red = server.api.post(f"{template.path}/builds", recipe, headers={"Airlock-Tenant": "red"})
    assert template.finish(for_red.expect(202)["job_id"])["state"] == "succeeded"
