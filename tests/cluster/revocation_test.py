"""Tokens end on every node, and a node that cannot know of that stops taking them."""

import json

from harness import auditor
from harness.api import ABSENT_TEMPLATE, EVENT_STREAM, Sandbox, bearer, unique
from harness.derived import Holder, OpenRequest, still_open
from harness.ports import start_site
from harness.tenants import TOKENS, api_for, api_with, set_limits
from harness.waiting import wait_until


def test_what_descends_from_a_token_ends_through_any_node(cluster):
    a, b, c = cluster.nodes
    sandbox = start_site(a.create())
    maker = api_for(c, "default", "administrator")
    leaked = api_with(b, maker.post(TOKENS, {"role": "member"}).expect(201)["token"])
    holder = Holder(Sandbox(leaked, {"sandbox_id": sandbox.id}))
    requests = holder.open_requests()
    assert {name for name, status in holder.statuses().items() if status >= 400} == set()
    assert still_open(requests) == set(requests)

    c.api.post(f"{TOKENS}:revoke", {"token": maker.token}).expect(200)
    assert still_open(requests, wait=True) == set()
    assert set(holder.statuses().values()) == {401, 403}
    for request in requests.values():
        request.close()
    sandbox.delete()


def test_a_ticket_works_once_in_the_whole_cluster(cluster):
    ticket = {"ticket": cluster.nodes[0].api.post(f"{TOKENS}:link").expect(201)["ticket"]}
    statuses = [node.api.post(f"{TOKENS}:redeem", ticket).status for node in cluster.nodes[::-1]]
    assert statuses == [201, 401, 401]


def test_a_node_that_was_down_records_every_change_of_limits(cluster):
    a, _, c = cluster.nodes
    tenant = f"t{unique()}"
    c.stop()
    for limit in (1, 2, 1):
        set_limits(a, tenant, sandboxes=limit)
    c.start()
    c.crash_and_restart()
    cluster.await_all_up()
    pem = a.api.get("/v1/audit/key").expect(200)["pem"].encode()
    for node in (a, c):
        lines = auditor.verify(
            node.api.get("/v1/audit", headers={"Airlock-Tenant": tenant}).body, pem
        )
        changes = [line for line in lines if line.get("type") == "tenant.limits_set"]
        told = [(line["principal"], line["data"]["limits"]["sandboxes"]) for line in changes]
        assert told == [("administrator", 1), ("administrator", 2), ("administrator", 1)]


def test_limits_can_be_set_while_a_node_does_not_answer(cluster):
    a, _, c = cluster.nodes
    tenant = f"t{unique()}"
    sandbox = a.api.begin_create(template=ABSENT_TEMPLATE)
    sandbox.await_create()
    c.take(sandbox)
    c.stop()
    wait_until(lambda: cluster.states_seen_by(a).get(c.name) == "down", "it is down")
    assert a.api.get("/v1/sandboxes").expect(200)["missing_nodes"] == [c.name]
    done = a.run("tenant", "set", tenant, "--max-sandboxes", "3", "--json")
    c.start()
    cluster.await_all_up()
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["limits"]["sandboxes"] == 3


def test_a_rotation_reaches_all_nodes_and_one_that_is_cut_off_stops_trusting(new_cluster):
    cluster = new_cluster(2, trust_tokens_for=6)
    a, b = cluster.nodes
    old = api_with(b, a.api.token)
    sandbox = a.api.begin_create(template=ABSENT_TEMPLATE)
    sandbox.await_create()
    b.take(sandbox)
    headers = bearer(old.token) | EVENT_STREAM
    stream = OpenRequest(old, "GET", f"{sandbox.path}/history", headers, expects=b"data:")
    b.cut_off()
    rotated = cluster.workspace.run("token", "rotate", "--data-dir", a.data_dir)
    assert rotated.returncode == 0, rotated.stderr
    assert still_open({"history": stream}, wait=True) == set()
    stream.close()
    assert "--trust-tokens-for" in old.get("/v1/caller").expect(503)["message"]

    b.reconnect()
    new = api_with(b, rotated.stdout.decode().strip())
    wait_until(lambda: new.get("/v1/caller").status == 200, "it has caught up")
    old.get("/v1/caller").expect(401)
    assert new.token.encode() in cluster.workspace.run("env", "--data-dir", b.data_dir).stdout
