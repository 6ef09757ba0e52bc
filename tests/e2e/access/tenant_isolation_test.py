"""Walks every route of both APIs as the owner of some things, a stranger and an auditor."""

import json
import re

import pytest

from harness import images
from harness.api import ABSENT_TEMPLATE, WAIT, bearer, unique
from harness.route_cases import CASES
from harness.route_walk import PORT, e2b, e2b_routes, make_things, native_routes, send, things_like
from harness.tenants import TOKENS, api_for

pytestmark = pytest.mark.timeout(400)

OWNER = f"owner-{unique()}"


@pytest.fixture(scope="module")
def server(module_workspace):
    return module_workspace.serve(allow_private="127.0.0.1")


@pytest.fixture(scope="module")
def layout(module_workspace):
    layers = [images.busybox_layer(), images.tar(images.folder("tmp", 0o1777))]
    return images.write_layout(module_workspace.root / "small", layers)


@pytest.fixture(scope="module")
def owner(server):
    return api_for(server, OWNER, "administrator")


@pytest.fixture(scope="module")
def belongings(owner, layout):
    """For the walks that must change nothing. It is paused, so that a mere use would show."""
    sandbox, things = make_things(owner, layout)
    sandbox.do("pause")
    return sandbox, things


@pytest.fixture(scope="module")
def stranger(server):
    return api_for(server, "theirs", "administrator")


def all_that_is_stored(owner, sandbox):
    return [
        owner.list(f"{sandbox.path}/history"),
        owner.list("/v1/sandboxes"),
        owner.list("/v1/snapshots"),
        owner.get("/v1/secrets").expect(200),
        owner.get(f"{images.OPERATOR}/template-releases").expect(200),
        owner.get(f"{images.OPERATOR}/templates").expect(200),
        send(owner, "GET", TOKENS, headers=bearer(owner.token)),
        e2b(owner, "GET", "/v2/templates"),
    ]


def without_names(text, things):
    """What is left of an answer that may repeat what it was asked."""
    for word, name in sorted(things.items(), key=lambda item: -len(item[1])):
        text = text.replace(name, word)
    return re.sub(r'"request_id":"[^"]*"|sbx_[0-9a-f-]{36}', "", text)


def test_every_route_has_a_case():
    assert {case.route for case in CASES} == native_routes() | e2b_routes()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.route + case.query)
def test_a_stranger_is_told_the_same_as_of_things_that_never_were(
    case, server, owner, stranger, belongings
):
    sandbox, real = belongings
    imagined = things_like(real)
    before = all_that_is_stored(owner, sandbox)
    caller = api_for(server, f"new-{unique()}") if case.makes else stranger
    status, text = case.send(caller, real)
    other_status, other_text = case.send(caller, imagined)

    assert (status, other_status) == (case.stranger_gets, case.stranger_gets), text
    if status >= 400:
        assert without_names(text, real) == without_names(other_text, imagined)
    elif not case.makes:
        assert [word for word, name in real.items() if name in text] == []
    assert '"present":true' not in text
    assert all_that_is_stored(owner, sandbox) == before


def test_a_private_port_is_as_good_as_closed_to_a_stranger(stranger, belongings):
    sandbox, _ = belongings
    (exposure,) = sandbox.api.get(f"{sandbox.path}/ports").expect(200)["exposures"]

    def visit(port):
        target = exposure["proxy_path"].replace(f"/{PORT}", f"/{port}")
        status, text = send(stranger, "GET", target, headers=bearer(stranger.token))
        return status, json.loads(text)["error"]["message"].replace(f"port {port}", "port")

    assert visit(PORT) == visit(PORT + 1)
    assert visit(PORT)[0] == 404


def test_one_idempotency_key_gives_each_tenant_its_own_sandbox(server):
    key = unique()
    made = [
        api_for(server, tenant).begin_create(key=key, template=ABSENT_TEMPLATE).id
        for tenant in ("first", "first", "second")
    ]
    assert made[0] == made[1] != made[2]


def test_an_auditor_changes_nothing_and_is_given_no_token(server, owner, belongings):
    sandbox, things = belongings
    auditor = api_for(server, OWNER, "auditor")
    details = e2b(owner, "GET", f"/sandboxes/{sandbox.id}")
    tokens = [details["envdAccessToken"], details["trafficAccessToken"], "dpt_"]
    before = all_that_is_stored(owner, sandbox)
    # A ticket for the console has only the rights of the token that asks for it.
    for case in (each for each in CASES if not each.route.endswith("tokens:link")):
        status, text = case.send(auditor, things)
        assert not [token for token in tokens if token in text], case
        if case.method != "GET":
            assert status in (401, 403), (case, text)
        elif case.shows and not case.route.startswith("E2B"):
            assert things[case.shows] in text, (case, text)
    assert all_that_is_stored(owner, sandbox) == before
    assert sandbox.state == "paused"


def test_the_owner_finds_everything_with_the_same_requests(owner, layout):
    _, things = make_things(owner, layout)
    faults = []
    for case in CASES:
        status, text = case.send(owner, things)
        is_served = status == case.owner_gets if case.owner_gets else status < 300
        if not is_served or things.get(case.shows, "") not in text:
            faults.append(f"{case.route}: {status} {text:.300}")
        if case.route.endswith("/builds") and case.method == "POST":
            job = re.search(r'"job_id":"([^"]+)"', text)[1]
            owner.get(f"{images.OPERATOR}/templates/{things['name']}/builds/{job}", headers=WAIT)
    assert not faults, "\n".join(faults)
