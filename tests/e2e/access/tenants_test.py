"""Tokens, roles and a tenant's limits."""

import json

import pytest

from harness.api import ABSENT_TEMPLATE, failure_of, unique
from harness.tenants import TOKENS, api_for, api_with, set_limits
from harness.waiting import at_once, wait_until


@pytest.fixture
def tenant():
    return f"team-{unique()[:8]}"


def try_create(api):
    return api.post("/v1/sandboxes", {"template": ABSENT_TEMPLATE}, key=unique())


def test_tokens_from_the_command_line_last_until_they_end(workspace):
    server = workspace.serve()

    def airlock(*words):
        done = workspace.run(*words, "--data-dir", "data")
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    create = ("token", "create", "--tenant", " Blue ", "--role")
    kept, leaked, unwanted = (
        api_with(server, airlock(*create, "Member", "--name", name)) for name in ("a", "b", "c")
    )
    brief = api_with(server, airlock(*create, "auditor", "--expires", "0.5s"))
    wait_until(lambda: brief.get("/v1/caller").status == 401, "the token has expired")
    airlock("token", "revoke", leaked.token)
    ids = [
        each["id"] for each in json.loads(airlock("token", "ls", "--json")) if each["name"] == "c"
    ]
    airlock("token", "revoke", *ids)
    airlock("tenant", "set", "blue", "--max-sandboxes", "3", "--max-memory-mib", "512")
    airlock("tenant", "set", "blue", "--max-memory-mib", "None")

    server.crash_and_restart()
    caller = kept.get("/v1/caller").expect(200)
    assert (caller["tenant"], caller["role"], caller["operator"]) == ("blue", "member", False)
    assert caller["principal"].startswith("a/tok_")
    for api in (leaked, unwanted, brief):
        assert "expired or has been revoked" in api.get("/v1/caller").expect(401)["message"]
    row = airlock("tenant", "ls").splitlines()[1].split()
    assert row == ["blue", "0", "3", "0", "-", "-", "-"]
    assert kept.token[4:] not in airlock("token", "ls") + airlock("token", "ls", "--json")


def test_a_token_expires_no_later_than_its_maker(server, tenant):
    maker = server.api.post(TOKENS, {"tenant": tenant, "role": "administrator", "expires_in": "1h"})
    made = api_with(server, maker.expect(201)["token"]).post(TOKENS, {"role": "administrator"})
    assert made.expect(201)["expires_at"] == maker.json["expires_at"]


def test_a_chosen_data_directory_beats_another_servers_url(server, workspace):
    workspace.serve().api.begin_create(template=ABSENT_TEMPLATE, name="own")
    listed = workspace.run("ls", "-a", "--json", "--data-dir", "data", env=server.settings)
    assert [each["name"] for each in json.loads(listed.stdout)] == ["own"]


def test_each_role_reaches_only_as_far_as_it_should(server, tenant):
    auditor, member, administrator = (
        api_for(server, tenant, role) for role in ("auditor", "member", "administrator")
    )

    def statuses(api):
        return [
            api.get("/v1/sandboxes").status,
            try_create(api).status,
            api.post(TOKENS, {"role": "member"}).status,
            api.post(TOKENS, {"role": "administrator", "tenant": "default"}).status,
            api.get("/admin/api/v1/tenants").status,
            api.get("/metrics").status,
            api.get("/v1/sandboxes", headers={"Airlock-Tenant": "default"}).status,
        ]

    assert statuses(auditor) == [200, 403, 403, 403, 403, 403, 403]
    assert statuses(member) == [200, 202, 403, 403, 403, 403, 403]
    assert statuses(administrator) == [200, 202, 201, 404, 403, 403, 403]
    assert {each["tenant"] for each in administrator.get(TOKENS).expect(200)["data"]} == {tenant}
    assert member.get("/v1/capacity").expect(200)["host"] is None


def test_an_operator_sees_a_tenants_sandboxes_only_by_asking(server, api, tenant):
    member = api_for(server, tenant, name="builder")
    sandbox = member.begin_create(template=ABSENT_TEMPLATE)
    assert api.get(sandbox.path).status == 404
    as_tenant = {"Airlock-Tenant": tenant}
    api.request("DELETE", sandbox.path, key=unique(), headers=as_tenant | {"Prefer": "wait=60"})

    assert member.list("/v1/sandboxes") == []
    (deleted,) = member.get("/v1/sandboxes?include_deleted=true").expect(200)["data"]
    assert (deleted["id"], deleted["state"]) == (sandbox.id, "deleted")
    principals = {
        each["principal"].split("/")[0] for each in member.list(f"{sandbox.path}/history")
    }
    assert principals == {"builder", "system", "administrator"}


def test_a_burst_cannot_pass_the_quota_of_sandboxes(server, tenant):
    member = api_for(server, tenant)
    set_limits(server, tenant, sandboxes=3)
    answers = at_once(lambda _: try_create(member), range(12))
    assert sorted(answer.status for answer in answers) == [202] * 3 + [429] * 9
    refusal = try_create(member)
    assert (refusal.refusal, refusal.headers["Retry-After"]) == ((429, "quota_exceeded"), None)

    first = member.sandbox_ids()[0]
    member.request("DELETE", f"/v1/sandboxes/{first}", key=unique(), headers={"Prefer": "wait=60"})
    assert try_create(member).status == 202


def test_quotas_hold_for_forks_and_wakes(server, tenant):
    member = api_for(server, tenant)
    set_limits(server, tenant, sandboxes=2, memory_mib=512)
    first = member.create()
    assert first.post_action("fork", {"count": 2}).refusal == (429, "quota_exceeded")
    first.do("suspend")
    second = member.create()
    assert failure_of(first.attempt("wake"))[0] == "quota_exceeded"
    assert first.state == "suspended"

    usage = member.get("/v1/capacity").expect(200)["tenant"]
    assert (usage["sandboxes"], usage["running"], usage["memory_mib"]) == (2, 1, 512)
    second.delete()
    first.do("wake")
    first.delete()


def test_a_rollback_that_could_not_wake_for_the_quota_changes_nothing(server, tenant):
    sandbox = api_for(server, tenant).create()
    set_limits(server, tenant, memory_mib=512)
    rollback = {"snapshot_name": sandbox.checkpoint(), "auto_restart": True}
    assert sandbox.do("rollback", **rollback)["state"] == "running"
    sandbox.output_of("echo newer > file")
    sandbox.do("suspend")
    set_limits(server, tenant, memory_mib=256)
    assert failure_of(sandbox.attempt("rollback", **rollback))[0] == "quota_exceeded"
    set_limits(server, tenant, memory_mib=512)
    sandbox.do("wake")
    assert sandbox.output_of("cat file") == "newer"
    sandbox.delete()


def test_one_tenants_rate_does_not_touch_anothers(server, tenant):
    member, other = api_for(server, tenant), api_for(server, f"{tenant}-2")
    set_limits(server, tenant, requests_per_second=1)
    wait_until(lambda: member.get("/v1/caller").headers["Retry-After"], "it is limited")
    assert {other.get("/v1/caller").status for _ in range(20)} == {200}
    wait_until(lambda: member.get("/v1/caller").status == 200, "it may ask again")


@pytest.mark.parametrize(
    "fields",
    [
        {"tenant": "../x"},
        {"tenant": "sbx_x"},
        {"tenant": "template builder"},
        {"role": "root"},
        {"name": "a\nb"},
        {"expires_in": "soon"},
        {"expires_in": "999999999d"},
        {"unknown": 1},
    ],
    ids=str,
)
def test_a_bad_token_request_makes_nothing(api, fields):
    before = api.get(TOKENS).expect(200)
    assert api.post(TOKENS, {"role": "member"} | fields).refusal == (400, "invalid_request")
    assert api.get(TOKENS).expect(200) == before


def test_an_auditor_reads_output_and_starts_nothing(server, sandbox):
    auditor = api_for(server, "default", "auditor")
    command = sandbox.command("echo said; sleep 600")
    path = f"{sandbox.path}/sessions/{command.id}/output"
    assert auditor.get(path).refusal == (409, "conflict")

    command.attach().read_until_stdout(b"said")
    read = auditor.get(f"{path}?follow=false").expect_stream().finish()
    assert (read.stdout, read.events[-1].data["reason"]) == (b"said\n", "caught_up")
    following = auditor.get(path).expect_stream()
    command.kill()
    assert following.finish().exit["status"] == "signaled"
