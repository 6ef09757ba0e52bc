"""Setting, listing, attaching and storing secrets. No request leaves a guest here."""

import json
import shutil

import pytest

from harness.api import ABSENT_TEMPLATE, bearer, unique
from harness.console import Console
from harness.images import OPERATOR
from harness.island import policy
from harness.leaks import content_of
from harness.route_walk import e2b, send
from harness.tenants import api_for
from harness.vault import (
    REFERENCES,
    policy_with_rule,
    refer_to,
    reference_request,
    secret_path,
    secrets_of,
    set_secret,
)


@pytest.fixture
def member(server):
    return api_for(server, f"t{unique()}")


@pytest.fixture
def airlock(workspace, member):
    return lambda *words, **options: workspace.run(*words, env=dict(member.settings), **options)


def try_create(api, headers=None, **fields):
    body = {"template": ABSENT_TEMPLATE, **fields}
    return api.post("/v1/sandboxes", body, key=unique(), headers=headers)


def stored_values(data_dir):
    return [json.loads(file.read_text())["sealed"] for file in data_dir.glob("vault/*")]


def test_the_command_line_sets_lists_and_removes(airlock, member):
    hosts = ["--host", "A.test.", "--host", "*.b.test:8443"]
    done = airlock("secret", "set", "prod/Key", *hosts, "--header", "X-Api-Key", stdin=b"v4lue\r\n")
    assert (done.returncode, done.stdout) == (0, b"prod/Key\n"), done.stderr
    _, row = airlock("secret", "ls").stdout.decode().splitlines()
    assert row.split()[:2] == ["prod/Key", "x-api-key"]
    assert row.endswith("a.test, *.b.test:8443")

    assert airlock("secret", "set", "prod/key", "--host", "c.test", stdin=b"w").returncode == 0
    (listed,) = json.loads(airlock("secret", "ls", "--json").stdout)
    assert (listed["hosts"], listed["header"], listed["version"]) == (
        ["c.test"],
        "authorization",
        2,
    )

    assert airlock("secret", "rm", "prod/key").returncode == 0
    assert secrets_of(member) == {}
    assert b"there is no secret prod/key" in airlock("secret", "rm", "prod/key").stderr


def test_a_terminal_does_not_show_the_value(workspace, member):
    words = ["secret", "set", "TYPED", "--host", "a.test"]
    console = Console(workspace, *words, env=dict(member.settings))
    console.expect("Value (not shown): ")
    console.type("hunter2\r")
    assert "hunter2" not in str(console.expect("TYPED"))
    assert (console.wait(), console.is_restored) == (0, True)
    assert list(secrets_of(member)) == ["TYPED"]


@pytest.mark.parametrize(
    ("words", "value", "sentence"),
    [
        ("A --host a.test", b"\n", "the value is empty"),
        ("A --host a.test", b"hunter2\nmore\n", "line break"),
        ("A --host a.test", b"hunter2 \n", "ends with a space"),
        ("A --host a.test", b"hunter2\xff", "UTF-8"),
        ("A --host a.test", b"hunter2" * 2000, "more than 8192 bytes"),
        ("A", b"hunter2", "--host is required"),
        ("A --host https://a.test/", b"hunter2", "no scheme or path"),
        ("A --host 203.0.113.0/24", b"hunter2", "needs a domain"),
        ("A --host a.test --header Host", b"hunter2", "cannot name the header host"),
        ("A? --host a.test", b"hunter2", "a secret's name has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_secret_that_could_not_be_used_is_refused(airlock, member, words, value, sentence):
    done = airlock("secret", "set", *words.split(), stdin=value)
    assert done.returncode != 0
    assert sentence in done.stderr.decode()
    assert b"hunter2" not in done.stderr
    assert secrets_of(member) == {}


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        ("--secret TOKN", "did you mean TOKEN?"),
        ("--secret TOKEN,host=b.test", "cannot widen that to authorization at b.test"),
        ("--secret TOKEN,host=*.test", "cannot widen"),
        ("--secret TOKEN,path=repos", "the start of a path"),
        ("--secret TOKEN,method=GOT", "must be one of GET"),
        ("--secret TOKEN,a.test", "--secret takes a name"),
        ("--secret TOKEN=hunter2", "--secret takes a name"),
        ("--secret TOKEN -e TOKEN=1", "both a value and a secret"),
        ("--secret from-e2b", "add ,env=NAME"),
        ("--secret from-e2b,env=A", "only E2B's rules can use it"),
        ("--bandwidth-mbit 5", "needs --allow or --internet"),
    ],
)
def test_a_secret_that_cannot_be_attached_makes_no_sandbox(airlock, member, words, sentence):
    set_secret(member, "TOKEN", "v", "a.test")
    e2b(member, "POST", "/secrets", {"name": "from-e2b", "value": "v"})
    done = airlock("create", *words.split())
    assert done.returncode == 1
    assert sentence in done.stderr.decode()
    assert b"hunter2" not in done.stderr
    assert member.sandbox_ids() == []


def test_a_guest_holds_a_placeholder_and_its_sandbox_shows_the_rule(airlock, member):
    placeholder = set_secret(member, "TOKEN", unique(), "a.test", "b.test")["placeholder"]
    narrowed = "TOKEN, host=b.test ,Path=/repos/,method=get,env=OTHER"
    flags = ["--secret", "TOKEN", "--secret", narrowed, "--allow", "[2001:db8::1]:22"]
    done = airlock("create", "--name", "box", *flags, "--bandwidth-mbit", "5", "--json")
    assert done.returncode == 0, done.stderr
    made = json.loads(done.stdout)
    rule = {"hosts": ["b.test"], "path_prefix": "/repos", "methods": ["GET"]}
    assert made["secrets"] == [
        {"name": "TOKEN", "variable": "TOKEN"},
        {"name": "TOKEN", "variable": "OTHER", **rule},
    ]
    path = f"/v1/sandboxes/{made['id']}"
    shown = member.get(f"{path}/network-policy").expect(200)
    assert shown["egress"]["allow"] == [{"ip": "2001:db8::1", "ports": [22]}]
    assert shown["bandwidth_mbit"] == 5

    def variables():
        return airlock("exec", "box", "sh", "-c", "echo $TOKEN $OTHER").stdout.decode().split()

    assert variables() == [placeholder] * 2
    # A policy can still be changed once the secret is gone.
    member.request("DELETE", secret_path("TOKEN")).expect(204)
    closed = {"network_policy": {"mode": "set", "policy": policy()}}
    member.request("PATCH", path, closed, key=unique()).expect(202)
    member.request("PATCH", path, {"secrets": []}, key=unique()).expect(202)
    assert variables() == []
    airlock("rm", "box")


def test_another_tenants_secret_and_reference_do_not_resolve(server, member):
    set_secret(member, "TOKEN", "v", "a.test")
    rules = policy_with_rule("a.test", refer_to(member, "TOKEN"))
    stranger = api_for(server, f"t{unique()}")
    for fields in ({"secrets": [{"name": "TOKEN"}]}, {"network_policy": rules}):
        assert "there is no" in try_create(stranger, **fields).expect(400)["message"]
        try_create(member, **fields).expect(202)
    template = {"name": "mine", "network_policy": rules}
    administrator = api_for(server, f"t{unique()}", "administrator")
    administrator.post(f"{OPERATOR}/templates", template).expect(400)


def test_a_credential_for_an_exempt_host_is_refused(server):
    api = api_for(server, f"t{unique()}", "administrator")
    set_secret(api, "TOKEN", "v", "a.test")
    exempting = policy() | {"tls_interception_exemptions": [{"wildcard_domain": "*.test"}]}
    secrets = [{"name": "TOKEN"}]
    api.post(f"{OPERATOR}/templates", {"name": "mine", "network_policy": exempting}).expect(201)
    sandbox = api.begin_create(template=ABSENT_TEMPLATE, secrets=secrets)
    for refused in (
        try_create(api, secrets=secrets, network_policy=exempting),
        try_create(api, secrets=secrets, template="mine"),
        sandbox.patch(network_policy={"mode": "set", "policy": exempting}),
    ):
        assert "a.test is exempt from TLS interception" in refused.expect(400)["message"]


def test_a_reference_names_the_tenants_own_secret_and_stays_while_in_use(server):
    api = api_for(server, f"t{unique()}", "administrator")
    request, key = reference_request("prod/key-AbC123"), unique()
    missing = api.post(REFERENCES, request, key=key).expect(412)
    assert "`airlock secret set prod/key --host HOST`" in missing["message"]

    set_secret(api, "prod/key", "v", "a.test")
    set_secret(api, "other", "v", "a.test")
    made = [api.post(REFERENCES, request, key=one).expect(201) for one in (key, key, unique())]
    reference = made[0]["credential_reference_id"]
    assert made == [made[0]] * 3
    api.post(REFERENCES, reference_request("prod/key"), key=key).expect(409)
    reused = reference_request("other") | {"request_id": request["request_id"]}
    api.post(REFERENCES, reused, key=unique()).expect(409)

    rules = policy_with_rule("a.test", reference, port=443, path_prefix="/v1")
    sandbox = api.begin_create(template=ABSENT_TEMPLATE, network_policy=rules)
    shown = api.get(f"{sandbox.path}/network-policy").expect(200)
    assert shown == rules | {"version": "v1"}
    api.post(f"{OPERATOR}/templates", {"name": "mine", "network_policy": rules}).expect(201)
    path = f"{REFERENCES}/{reference}"
    assert "mine" in api.request("DELETE", path).expect(412)["message"]
    assert api.request("DELETE", f"{OPERATOR}/templates/mine", key=unique()).status < 300
    assert sandbox.id in api.request("DELETE", path).expect(412)["message"]
    sandbox.delete()
    api.request("DELETE", path).expect(204)
    api.request("DELETE", path).expect(404)


def test_only_an_operators_federated_creates_get_egress_profiles(workspace):
    profiles = {
        "pypi": {"default": True, "allow": [{"domain": "pypi.test"}]},
        "npm": {"allow": [{"domain": "npm.test"}]},
    }
    server = workspace.serve(env={"SPACE_EGRESS_PROFILES": json.dumps(profiles)})
    federated = {"X-Space-Federated-Org-Id": "acme", "X-Space-Federated-User-Id": "ann"}

    def profiles_of(choice, headers=federated):
        made = try_create(server.api, headers | {"X-Space-Egress-Profiles": choice})
        if made.status != 202:
            return made.status
        path = f"/v1/sandboxes/{made.expect(202)['sandbox_id']}"
        return server.api.get(path).expect(200).get("egress_profiles")

    assert profiles_of(None) == ["pypi"]
    assert profiles_of("+npm") == ["npm", "pypi"]
    assert profiles_of("-pypi +npm") == ["npm"]
    assert profiles_of("+absent", {}) is None
    assert {profiles_of(bad) for bad in ("npm", "+absent", "+npm -npm", "+npm  -pypi")} == {400}
    try_create(api_for(server, "red", "administrator"), federated).expect(403)

    wild = json.dumps({"all": {"allow": [{"wildcard_domain": "*.test"}]}})
    with pytest.raises(AssertionError, match=r"all\.allow may have no wildcard"):
        workspace.serve(data_dir="other", egress_profiles=wild)


def test_values_are_stored_encrypted_outside_the_log_until_they_are_removed(workspace):
    server = workspace.serve()
    api, data, value = server.api, server.data_dir, unique()
    set_secret(api, "KEPT", unique(), "a.test")
    set_secret(api, "KEPT", value, "a.test")
    set_secret(api, "GONE", value, "a.test")
    sealed = stored_values(data)
    assert len(sealed) == 2
    shutil.copytree(data / "vault", workspace.root / "earlier")
    api.request("DELETE", secret_path("GONE")).expect(204)
    assert len(stored_values(data)) == 1
    before = secrets_of(api)

    _, export = send(api, "GET", "/v1/audit", headers=bearer(api.token))
    assert (export.count('"secret.set"'), export.count('"secret.deleted"')) == (3, 1)
    files = {*data.rglob("*"), *workspace.root.glob("server-*.log")} - {*data.glob("images/**/*")}
    places = {file: content_of(file) for file in files}
    places[data / "export"] = export.encode()

    def folders_with(text):
        return {file.parent.name for file, content in places.items() if text.encode() in content}

    assert "log" in folders_with("KEPT"), "the search cannot see into the log"
    assert folders_with(value) == set()
    assert folders_with(sealed[0]) | folders_with(sealed[1]) == {"vault"}

    assert workspace.run("backup", "--data-dir", data, "backup").returncode == 0
    assert workspace.run("restore", "backup", "--data-dir", "restored").returncode == 0
    assert secrets_of(workspace.serve(data_dir="restored").api) == before

    # As after a crash between the event and the removal of the file.
    server.stop()
    shutil.copytree(workspace.root / "earlier", data / "vault", dirs_exist_ok=True)
    for tool in ("rebuild", "verify"):
        assert workspace.run("log", tool, "--data-dir", data).returncode == 0
    server.start()
    assert (secrets_of(api), len(stored_values(data))) == (before, 1)
    told = workspace.run("log", "--data-dir", data).stdout.decode()
    assert "set the secret KEPT for the header authorization at a.test" in told

    server.stop()
    next(data.glob("vault/*")).write_text("{}")
    server.start()
    assert secrets_of(api)["KEPT"]["readable"] is False
    assert "set it again" in try_create(api, secrets=[{"name": "KEPT"}]).expect(412)["message"]
    assert set_secret(api, "KEPT", value, "a.test")["readable"] is True
    assert len(stored_values(data)) == 1
