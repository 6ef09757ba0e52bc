"""What is not one sandbox's holds across the nodes: tokens, lists, quotas and templates."""

import contextlib
import hashlib
import http.client
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import auditor, images
from harness.api import ABSENT_TEMPLATE, Sandbox, failure_of, unique
from harness.cluster import Node
from harness.images import OPERATOR, Template
from harness.pools import POLICIES
from harness.route_walk import e2b, hex_digits_of
from harness.tenants import TOKENS, api_for, api_with, set_limits
from harness.vault import secret_path, secrets_of, set_secret
from harness.waiting import DEADLINE_SECONDS, at_once, wait_until


class Tenant:
    """A new tenant, with one token for all nodes."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.name = f"t{unique()[:12]}"
        self.token = api_for(cluster.nodes[0], self.name).token

    def through(self, node):
        return api_with(node, self.token)

    def move(self, sandbox, node):
        path = f"{OPERATOR}/sandboxes/{sandbox.id}:move"
        node.api.post(path, {"node": node.name}, headers={"Airlock-Tenant": self.name}).expect(200)

    def place(self, sandbox, node):
        sandbox.await_create()
        if self.cluster.owner_of(sandbox) is not node:
            self.move(sandbox, node)
        return sandbox

    def record_on(self, node, **fields):
        """A sandbox that has failed, and so has no VM."""
        return self.place(self.through(node).begin_create(template=ABSENT_TEMPLATE, **fields), node)

    def try_create(self, node):
        return self.through(node).post("/v1/sandboxes", {"template": ABSENT_TEMPLATE}, key=unique())


@pytest.fixture
def tenant(cluster):
    tenant = Tenant(cluster)
    yield tenant
    cluster.heal()
    api = tenant.through(cluster.nodes[0])
    for each in api.sandbox_ids():
        Sandbox(api, {"sandbox_id": each}).delete()


def small_image(api, folder):
    own = images.tar(images.entry("mark", folder.name.encode()))
    return images.from_layout(api, images.write_layout(folder, [images.busybox_layer(), own]))


def test_tokens_work_and_end_on_all_nodes_with_the_next_request(cluster):
    a, b, c = cluster.nodes
    for maker, revoker in [(a, b), (b, c), (c, a)]:
        made = maker.api.post(TOKENS, {"tenant": "roaming", "role": "member"}).expect(201)
        holders = [api_with(node, made["token"]) for node in cluster.nodes]
        assert [api.get("/v1/caller").expect(200)["tenant"] for api in holders] == ["roaming"] * 3
        revoker.api.request("DELETE", f"{TOKENS}/{made['id']}").expect(200)
        assert [api.get("/v1/caller").status for api in holders] == [401] * 3
    assert made["token"].removeprefix("alk_") not in str(cluster.etcd.entries("access/"))


def test_secrets_and_header_rules_are_on_every_node_and_encrypted_in_etcd(
    cluster, tenant, tmp_path
):
    a, b, c = cluster.nodes
    value = unique()
    c.stop()
    set_secret(tenant.through(a), "TOKEN", unique(), "a.test")
    made = set_secret(tenant.through(b), "TOKEN", value, "b.test")
    c.start()
    cluster.await_all_up()
    assert made["readable"]
    assert [secrets_of(tenant.through(node)) for node in cluster.nodes] == [{"TOKEN": made}] * 3
    (stored,) = cluster.etcd.entries("access/secrets/").values()
    sealed = json.loads(stored)["sealed"]
    assert value not in str(cluster.etcd.entries(""))
    assert sealed not in str(cluster.etcd.entries("journal/"))

    rules = {"b.test": [{"transform": {"headers": {"Key": unique()}}}]}
    api = tenant.through(a)
    Template(api, "small").build(small_image(api, tmp_path / "small"), build_config=images.SMALL)
    e2b(api, "POST", "/sandboxes", {"templateID": "small", "network": {"rules": rules}})
    sandbox = Sandbox(api, {"sandbox_id": api.sandbox_ids()[0]})
    tenant.move(sandbox, b if cluster.owner_of(sandbox) is c else c)
    assert e2b(api, "GET", f"/sandboxes/{sandbox.id}")["network"]["rules"] == rules

    tenant.through(c).request("DELETE", secret_path("TOKEN")).expect(204)
    assert [secrets_of(tenant.through(node)) for node in cluster.nodes] == [{}] * 3
    assert sealed not in str(cluster.etcd.entries(""))
    wait_until(
        lambda: not any(list(node.data_dir.glob("vault/*")) for node in cluster.nodes),
        "no node keeps the value",
    )


def test_changes_to_one_tenant_through_all_nodes_at_once_all_count(cluster, tenant):
    limits = {"sandboxes": 5, "memory_mib": 6000, "requests_per_second": 7000}
    changes = list(zip(cluster.nodes, limits.items(), strict=True))
    at_once(lambda change: set_limits(change[0], tenant.name, **dict([change[1]])), changes)
    for node in cluster.nodes:
        found = tenant.through(node).get("/v1/capacity").expect(200)["tenant"]["limits"]
        assert found == {**limits, "disk_mib": None}


def test_tokens_are_checked_while_etcd_is_down(cluster, tenant):
    a, b, _ = cluster.nodes
    with cluster.etcd.outage():
        tenant.through(b).get("/v1/caller").expect(200)
        api_with(b, f"alk_{unique()}{unique()}").get("/v1/caller").expect(401)
        refused = a.api.post(TOKENS, {"tenant": tenant.name, "role": "member"})
        assert (refused.status, "etcd" in refused.error["message"]) == (503, True)


def test_a_node_that_was_down_learns_of_a_revocation_and_of_a_deletion(cluster, tenant):
    a, _, c = cluster.nodes
    template = Template(a.api, f"app-{unique()}")
    c.api.get(template.path).expect(200)
    doomed = api_for(a, tenant.name).token
    c.stop()
    a.api.post(f"{TOKENS}:revoke", {"token": doomed}).expect(200)
    a.api.request("DELETE", template.path).expect(202)
    c.start()
    api_with(c, doomed).get("/v1/caller").expect(401)
    c.api.get(template.path).expect(404)


def test_a_list_has_the_sandboxes_of_all_nodes_in_order(cluster, tenant):
    nodes = cluster.nodes * 2
    made = [tenant.record_on(node) for node in nodes]
    newest_first = [(each.id, node.name) for each, node in zip(made, nodes, strict=True)][::-1]

    listed, cursor = [], ""
    for node in cluster.nodes:
        page = tenant.through(node).get(f"/v1/sandboxes?limit=2{cursor}").expect(200)
        listed += [(each["id"], each["node"]) for each in page["data"]]
        cursor = f"&cursor={page['next_cursor']}"
    assert (listed, page["next_cursor"]) == (newest_first, None)

    made[1].delete()
    api = tenant.through(cluster.nodes[2])
    assert api.get("/v1/capacity").expect(200)["tenant"]["sandboxes"] == len(api.sandbox_ids()) == 5
    assert len(api.get("/v1/sandboxes?include_deleted=true").expect(200)["data"]) == 6
    assert not {each.id for each in made} & set(cluster.nodes[0].api.sandbox_ids())


def test_a_sandbox_that_moves_is_listed_exactly_once(cluster, tenant):
    a, b, c = cluster.nodes
    sandbox = tenant.record_on(a)
    moved = threading.Event()

    def keep_listing(node):
        seen = set()
        while not (seen and moved.is_set()):
            seen.add(tuple(tenant.through(node).sandbox_ids()))
        return seen

    with ThreadPoolExecutor(3) as pool:
        listings = [pool.submit(keep_listing, node) for node in cluster.nodes]
        try:
            for node in [b, c, a] * 2:
                tenant.move(sandbox, node)
        finally:
            moved.set()
    assert [each.result() for each in listings] == [{(sandbox.id,)}] * 3


def test_lists_answer_while_a_node_is_down_and_name_it(cluster, tenant):
    a, _, c = cluster.nodes
    kept, _ = tenant.record_on(a), tenant.record_on(c)
    api = tenant.through(a)
    assert "missing_nodes" not in api.get("/v1/sandboxes").expect(200)
    c.stop(signal.SIGKILL)
    page = api.get("/v1/sandboxes").expect(200)
    assert ([each["id"] for each in page["data"]], page["missing_nodes"]) == ([kept.id], ["c"])
    assert api.get("/v1/snapshots").expect(200)["missing_nodes"] == ["c"]
    capacity = api.get("/v1/capacity").expect(200)["tenant"]
    assert (capacity["sandboxes"], capacity["missing_nodes"]) == (1, ["c"])
    with contextlib.closing(http.client.HTTPConnection(*api.address(), DEADLINE_SECONDS)) as link:
        link.request("GET", "/v2/sandboxes", headers={"X-API-Key": api.token})
        e2b_list = link.getresponse()
    assert (e2b_list.status, e2b_list.headers["Airlock-Missing-Nodes"]) == (200, "c")

    export = api.get("/v1/audit").body
    header, *lines = auditor.verify(export, api.get("/v1/audit/key").expect(200)["pem"].encode())
    assert header["scope"]["missing_nodes"] == "c"
    assert kept.id in [line["sandbox"] for line in lines if line["kind"] == "chain"]
    (file := cluster.workspace.root / "partial.jsonl").write_bytes(export)
    assert b"nodes that were down: c" in a.run("audit", "verify", file).stdout
    assert api.get("/v1/audit?format=csv").status == 503

    listed = a.run("ls", "-aq", "--tenant", tenant.name)
    assert (listed.returncode, listed.stdout.decode().split()) == (1, [kept.id])
    assert b"nodes that are down: c" in listed.stderr


def test_a_tenants_audit_export_covers_all_nodes(cluster, tenant):
    a, b, _ = cluster.nodes
    made = [tenant.record_on(node) for node in cluster.nodes]
    for number in range(250):  # Makes a chain that takes several calls.
        made[1].update(metadata={"padding": f"{number:03}" * 340})
    made[2].delete()
    pem = b.api.get("/v1/audit/key").expect(200)["pem"].encode()
    lines = auditor.verify(tenant.through(a).get("/v1/audit").body, pem)
    chains = [line for line in lines if line["kind"] == "chain"]
    assert [chain["sandbox"] for chain in chains] == [
        *sorted(each.id for each in made),
        f"ten_{tenant.name}",
    ]
    assert all((chain["first_link"], chain["last_link"]) == (1, chain["links"]) for chain in chains)

    own = cluster.workspace.run(
        "audit", "export", "--tenant", tenant.name, "--data-dir", b.data_dir
    )
    assert json.loads(own.stdout.splitlines()[0])["scope"]["node"] == "b"
    assert b"only the sandboxes of the node b" in own.stderr


def test_a_burst_through_all_nodes_cannot_pass_the_quota(cluster, tenant):
    a, b, c = cluster.nodes
    early = [tenant.record_on(node) for node in (b, c)]
    set_limits(a, tenant.name, sandboxes=5)
    answers = at_once(tenant.try_create, cluster.nodes * 4)
    assert sorted(answer.status for answer in answers) == [202] * 3 + [429] * 9
    for sandbox in early:
        assert tenant.try_create(a).refusal == (429, "quota_exceeded")
        sandbox.delete()
        tenant.try_create(a).expect(202)


def test_memory_counts_on_all_nodes_and_snapshots_are_found_on_all(cluster, tenant):
    a, b, c = cluster.nodes
    set_limits(a, tenant.name, memory_mib=512)
    api = tenant.through(a)
    second = api.create(metadata={"which": "second"})
    second.do("suspend")
    tenant.place(second, c)
    first = tenant.place(api.create(metadata={"which": "first"}), a)
    first.await_state("running")

    set_limits(a, tenant.name, memory_mib=511)
    tenant.move(first, b)
    first.await_state("running")
    set_limits(a, tenant.name, memory_mib=1023)
    assert failure_of(second.attempt("wake"))[0] == "quota_exceeded"

    for sandbox, which in [(first, "first"), (second, "second")]:
        (found,) = e2b(api, "GET", f"/v2/sandboxes?metadata=which%3D{which}")
        assert found["sandboxID"] == hex_digits_of(sandbox.id)
    taken = e2b(api, "POST", f"/sandboxes/{first.id}/snapshots", {"name": "golden"})
    for query in ("", "?name=golden", f"?name={taken['snapshotID']}"):
        assert e2b(tenant.through(c), "GET", f"/snapshots{query}") == [taken]
    e2b(tenant.through(c), "DELETE", "/templates/golden")
    assert api.list("/v1/snapshots") == []

    first.delete()
    second.do("wake")


def test_a_template_is_built_once_and_used_and_removed_everywhere(cluster, tenant, tmp_path):
    a, b, c = cluster.nodes
    template = Template(tenant.through(a), "app", snapshot=False)
    build = template.build(
        small_image(tenant.through(b), tmp_path / unique()), build_config=images.SMALL
    )
    (stored,) = cluster.etcd.entries(f"templates/{tenant.name}/").values()
    stored = json.loads(stored)
    (release,) = stored["record"]["releases"]
    own_layer = release["image"]["layers"][-1]["digest"]

    def holders():
        return [
            node
            for node in cluster.nodes
            if (node.data_dir / "templates/layers" / own_layer).exists()
        ]

    for node in cluster.nodes:
        (variant,) = tenant.through(node).get("/v1/templates/app").expect(200)["variants"]
        assert variant["content_hash"] == build["content_hash"]
        log = tenant.through(node).get(f"{template.path}/builds/{build['job_id']}/log")
        assert b"Built app@" in log.body
    (builder,) = holders()
    tagging = f"{OPERATOR}/template-releases/{release['id']}/tag"
    tenant.through(c).request("PUT", tagging, {"tag": "stable"}).expect(200)

    builder.stop()
    other = next(node for node in cluster.nodes if node is not builder)
    wait_until(lambda: cluster.states_seen_by(other).get(builder.name) == "down", "it is down")
    sandbox = tenant.through(other).create(template="app:stable")
    assert sandbox.output_of("cat /mark") == next(tmp_path.iterdir()).name
    builder.start()
    cluster.await_all_up()
    assert len(holders()) == 2

    policy = {
        "template_name": "app",
        "vcpu": 1,
        "memory_mib": 128,
        "min_ready_slots": 0,
        "max_ready_slots": 1,
    }
    for_tenant = {"Airlock-Tenant": tenant.name}
    c.api.request("PUT", POLICIES, policy, headers=for_tenant).expect(200)
    refused = tenant.through(a).request("DELETE", template.path)
    assert (refused.status, "warm pool" in refused.error["message"]) == (409, True)
    c.api.request("PUT", POLICIES, policy | {"enabled": False}, headers=for_tenant).expect(200)

    (shelved,) = stored["shelved"].values()
    (file,) = (each for each in shelved["files"] if each["name"] == own_layer)
    assert cluster.objects(file["object"])
    tenant.through(a).request("DELETE", template.path).expect(202)
    assert [tenant.through(node).get(template.path).status for node in cluster.nodes] == [404] * 3
    wait_until(lambda: not holders() and not cluster.objects(file["object"]), "its files are gone")
    assert sandbox.output_of("echo alive") == "alive"


def tag_moves_seen_by(api):
    lines = map(json.loads, api.get("/v1/audit").body.splitlines())
    return [
        (line["type"], line["data"].get("tag"), line["principal"])
        for line in lines
        if line.get("type") in ("template.tag_moved", "template.tag_removed", "template.deleted")
    ]


def test_a_node_that_was_down_learns_who_moved_each_tag(cluster, tenant, tmp_path):
    a, b, c = cluster.nodes
    ann, bob = tenant.through(a), api_for(b, tenant.name)
    template = Template(ann, "app", snapshot=False)
    template.build(small_image(ann, tmp_path / unique()), build_config=images.SMALL)
    (release,) = template.releases()
    c.stop()
    bob.request("PUT", f"{OPERATOR}/template-releases/{release['id']}/tag", {"tag": "x"}).expect(
        200
    )
    ann.request("DELETE", f"{template.path}/tags/x")
    Template(ann, "brief")
    bob.request("DELETE", f"{OPERATOR}/templates/brief").expect(202)
    cluster.heal()

    names = [api.get("/v1/caller").expect(200)["principal"] for api in (ann, bob)]
    expected = [
        ("template.tag_moved", "latest", names[0]),
        ("template.tag_moved", "x", names[1]),
        ("template.tag_removed", "x", names[0]),
        ("template.deleted", None, names[1]),
    ]
    assert tag_moves_seen_by(ann) == expected
    # It catches up entity by entity.
    wait_until(
        lambda: set(tag_moves_seen_by(tenant.through(c))) == set(expected), "its log has them all"
    )
    ann.request("DELETE", template.path).expect(202)


def test_a_stale_node_cannot_bring_back_a_template_or_its_pool(cluster, tenant):
    a, _, c = cluster.nodes
    template = Template(tenant.through(a), "stale")
    policy = {"template_name": "stale", "vcpu": 1, "memory_mib": 128, "enabled": False}
    policy |= {"min_ready_slots": 0, "max_ready_slots": 1}
    a.api.request("PUT", POLICIES, policy, headers={"Airlock-Tenant": tenant.name}).expect(200)

    def nodes_with_policy():
        return [node for node in cluster.nodes if "stale" in node.api.get(POLICIES).body.decode()]

    assert nodes_with_policy() == cluster.nodes
    c.stop()
    tenant.through(a).request("DELETE", template.path).expect(202)
    # So it is with a node that has been restored from a backup.
    (c.data_dir / "cluster/brought-along").unlink()
    cluster.heal()

    assert [tenant.through(node).get(template.path).status for node in cluster.nodes] == [404] * 3
    Template(tenant.through(c), "stale")
    assert nodes_with_policy() == []


def test_a_create_goes_to_the_node_that_has_its_template_ready(cluster, tenant, tmp_path):
    api = tenant.through(cluster.nodes[0])
    Template(api, "app").build(small_image(api, tmp_path / unique()), build_config=images.SMALL)
    mark = hashlib.sha256(f"{tenant.name}/app".encode()).hexdigest()[:8]

    def offering():
        return [key for key, offer in cluster.etcd.entries("alive/").items() if mark in offer]

    (ready,) = wait_until(offering, "a node offers the template")
    asked = next(node for node in cluster.nodes if f"alive/{node.name}" != ready)
    sandbox = tenant.through(asked).create(template="app")
    assert f"alive/{cluster.owner_of(sandbox).name}" == ready


def test_a_build_that_cannot_be_uploaded_fails(cluster, tenant, tmp_path):
    api = tenant.through(cluster.nodes[0])
    template = Template(api, "app", snapshot=False)
    origin = small_image(api, tmp_path / unique())
    with cluster.s3.outage():
        build = template.attempt(origin, build_config=images.SMALL)
    assert (build["state"], "S3" in build["error"]) == ("failed", True), build
    assert template.releases() == []
    wait_until(lambda: not cluster.etcd.entries("loose-templates/"), "its upload is cleared away")


def test_the_first_node_brings_its_tenants_tokens_and_templates(
    site, new_cluster, workspace, tmp_path
):
    cluster = new_cluster(size=0)
    alone = workspace.serve(data_dir=f"{cluster.prefix}-old")
    member = api_for(alone, "veteran")
    revoked = api_for(alone, "veteran").token
    alone.api.post(f"{TOKENS}:revoke", {"token": revoked}).expect(200)
    set_limits(alone, "veteran", sandboxes=7)
    origin = small_image(member, tmp_path / "brought")
    Template(member, "app", snapshot=False).build(origin, build_config=images.SMALL)
    alone.stop()

    old, new = (Node(cluster, name, site.new_host(), cluster.flags) for name in ("old", "new"))
    old.stop()
    wait_until(lambda: cluster.states_seen_by(new).get("old") == "down", "the old node is down")
    api_with(new, revoked).get("/v1/caller").expect(401)
    member = api_with(new, member.token)
    assert member.create(template="app").output_of("cat /mark") == "brought"
    assert member.get("/v1/capacity").expect(200)["tenant"]["limits"]["sandboxes"] == 7
