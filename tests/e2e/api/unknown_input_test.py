"""What a route does not understand is refused, so that it never acts on a guess."""

import re

import pytest

from harness.api import ABSENT_TEMPLATE, unique, unknown_id
from harness.images import OPERATOR
from harness.route_walk import native_routes
from harness.tenants import api_for

DENY = {"egress": {"default_action": "deny"}}
SANDBOX = f"/v1/sandboxes/{unknown_id('sbx')}"


def assert_names(answer, field):
    assert (answer.refusal, answer.details) == ((400, "invalid_request"), {"field": field})


def test_every_route_refuses_an_unknown_parameter(api, sandbox):
    command = sandbox.command(["true"])
    for route in sorted(native_routes()):
        method, path = route.split()
        is_data_plane = path.startswith("/v1/sessions/")
        target = re.sub(r"\{\w+\}", command.id if is_data_plane else "x", path)
        headers = {"Authorization": f"Bearer {command.token}"} if is_data_plane else {}
        assert_names(api.request(method, f"{target}?colour=red", headers=headers), "colour")


def test_sandboxes_are_listed_by_state(server):
    api = api_for(server, f"team-{unique()[:8]}")
    failed, deleted = (api.begin_create(template=ABSENT_TEMPLATE) for _ in range(2))
    failed.await_create()
    deleted.delete()
    running = api.create()

    def listed(query):
        return [each["id"] for each in api.get(f"/v1/sandboxes?{query}").expect(200)["data"]]

    assert listed("state=failed") == listed("state=failed&limit=1&") == [failed.id]
    assert listed("state=running,deleted") == [running.id, deleted.id]
    assert listed("state=paused") == []
    for query in ("state=", "state=faild", "state=capturing", "state=failed&state=running"):
        assert_names(api.get(f"/v1/sandboxes?{query}"), "state")
    assert_names(api.get("/v1/sandboxes?state=failed&colour=red"), "colour")
    running.delete()


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        (f"POST {SANDBOX}:fork", {"cuont": 2}, "cuont"),
        (f"POST {SANDBOX}:checkpoint", {"name": "a"}, "name"),
        (f"POST {SANDBOX}/processes/x:input", {"offset": 0, "data": "a"}, "data"),
        (f"POST {SANDBOX}/ports/80/link", {"expires_in": "1m"}, "expires_in"),
        (f"POST {OPERATOR}/tokens:revoke", {"token": "a", "all": True}, "all"),
        (f"PATCH {OPERATOR}/tenants/a", {"limits": {"cpus": 1}}, "limits.cpus"),
        ("POST /v1/sandboxes", {"network_policy": DENY | {"deny": []}}, "network_policy.deny"),
        (
            "POST /v1/sandboxes",
            {"network_policy": DENY | {"allow_prevails": True}},
            "network_policy.allow_prevails",
        ),
        (
            f"PATCH {SANDBOX}",
            {"network_policy": {"mode": "inherit_template_default", **DENY}},
            "network_policy.egress",
        ),
        (
            f"POST {OPERATOR}/templates",
            {"name": "a", "network_policy": {"egress": {"block": []}}},
            "network_policy.egress.block",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_an_unknown_key_is_refused(api, route, body, field):
    assert_names(api.request(*route.split(), body, key=unique()), field)


def test_the_bodies_of_space_stay_tolerant(api, sandbox):
    policy = DENY | {
        "tls_interception": "off",
        "tls_interception_exemptions": [],
        "network_credential_rules": [],
    }
    fields = {"network_policy": policy, "resources": {"gpus": 1}, "colour": "red"}
    api.begin_create(template=ABSENT_TEMPLATE, **fields).delete()
    assert sandbox.output_of("echo fine", colour="red") == "fine"
    sandbox.post_action("wake", b"anything").expect(202)


def test_a_large_body_of_small_values_is_refused(api, sandbox):
    body = b"[" + b"{}," * (7 * 2**20) + b"{}]"
    answer = api.post(f"{sandbox.path}/files:write", body, key=unique())
    assert answer.refusal == (400, "invalid_request")
    assert "100000 values" in answer.error["message"]
