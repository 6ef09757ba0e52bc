"""What a far server gets through secrets, SPACE's rules and E2B's, and in builds."""

import json
import socketserver
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import Sandbox, unique
from harness.https_site import Authority, Site
from harness.images import Template
from harness.island import PUBLIC, Island, give_names, policy
from harness.route_walk import e2b, send
from harness.tenants import api_for
from harness.vault import policy_with_rule, refer_to, secret_path, set_secret

HOSTS = ["api.test", "other.test", "x.wild.test", "exact.wild.test"]
PROFILES = {"extra": {"default": True, "allow": [{"domain": "other.test"}]}}


class Scene:
    def __init__(self, island, workspace):
        self.island = island
        self.workspace = workspace
        self.authority = Authority(workspace.root / "authority")
        self.site = Site(island, PUBLIC, self.authority, HOSTS)
        give_names(workspace, dict.fromkeys(HOSTS, PUBLIC))
        self.env = self.authority.env | {"SPACE_EGRESS_PROFILES": json.dumps(PROFILES)}
        self.server = workspace.serve(env=self.env)

    def fetch(self, sandbox, *requests):
        """The headers that each of curl's requests arrived with, or None if it did not arrive."""
        marks = [unique() for _ in requests]
        # With -k, since the guest does not know the test's own authority.
        lines = (f"curl -sk {one}?{mark}" for one, mark in zip(requests, marks, strict=True))
        self.answers = sandbox.run("; ".join(lines)).stdout.decode()
        arrived = {each.target.partition("?")[2]: each.headers for each in self.site.requests}
        return [arrived.get(mark) for mark in marks]

    def values(self, sandbox, header, *requests):
        return [got and got.get(header, "") for got in self.fetch(sandbox, *requests)]


@pytest.fixture(scope="module")
def scene(module_workspace):
    with Island() as island:
        yield Scene(island, module_workspace)


@pytest.fixture
def api(scene):
    api = api_for(scene.server, f"t{unique()}", "administrator")
    yield api
    for each in api.sandbox_ids():
        Sandbox(api, {"sandbox_id": each}).delete()


def test_a_rule_narrows_a_secret_and_each_change_holds_at_once(scene, api):
    first, second = unique(), unique()
    placeholder = set_secret(api, "KEY", first, "api.test", header="X-Key")["placeholder"]
    rule = {"name": "KEY", "path_prefix": "/mine", "methods": ["GET"]}
    sandbox = api.create(secrets=[rule], network_policy=policy({"domain": "other.test"}))
    (child,) = sandbox.fork()

    def keys(of, *urls):
        return scene.values(of, "x-key", *(f'-H "X-Key: $KEY" {url}' for url in urls))

    mine = "https://api.test/mine/1"
    others = ["https://api.test/mineral", f"-X POST {mine}", "https://other.test/mine"]
    assert keys(sandbox, mine, *others) == [first, *[placeholder] * 3]
    set_secret(api, "KEY", second, "api.test", header="X-Key")
    assert keys(child, mine) == [second]
    api.request("DELETE", secret_path("KEY")).expect(204)
    assert keys(child, mine) == [None]
    e2b(api, "POST", "/secrets", {"name": "key", "value": unique()})
    assert keys(sandbox, mine, others[-1]) == [None, placeholder]


def test_a_credential_rule_sets_its_header_whatever_the_guest_sends(scene, api):
    token = unique()
    set_secret(api, "prod/key", f"Bearer {token}", "*.test")
    rules = policy_with_rule("api.test", refer_to(api, "prod/key"), path_prefix="/v1")
    sandbox = api.create(network_policy=rules)
    url = "https://api.test/v1/me"
    requests = [url, f"-H 'Authorization: mine' {url}", f"-d x {url}", "https://api.test/v2"]
    assert scene.values(sandbox, "authorization", *requests) == [f"Bearer {token}"] * 2 + [""] * 2
    assert "/v1/me" in scene.answers
    assert token not in scene.answers


def test_a_profile_adds_its_hosts_and_a_deny_still_wins(scene):
    api, request = scene.server.api, "https://other.test/"
    headers = {"X-Space-Federated-Org-Id": "acme", "X-Space-Federated-User-Id": "ann"}
    made = api.post("/v1/sandboxes", {"template": "seed"}, key=unique(), headers=headers)
    sandbox = Sandbox(api, made.expect(202))
    sandbox.await_create()
    assert scene.values(sandbox, "host", request, "https://api.test/") == ["other.test", None]
    sandbox.update(network_policy={"mode": "set", "policy": policy(deny=[{"ip": PUBLIC}])})
    assert scene.fetch(sandbox, request) == [None]
    sandbox.delete()


def test_a_build_uses_a_secret_and_its_template_does_not_keep_it(scene, api):
    set_secret(api, "KEY", scene.site.token, "api.test")
    context = scene.workspace.root / "context"
    context.mkdir()
    fetch = 'curl -fsSu "me:$KEY" https://api.test/simple/greeting/'
    (context / "Dockerfile").write_text(f"FROM seed\nRUN {fetch} -o /tmp/index\n")
    Template(api, "built", snapshot=False)
    words = ["template", "build", "built", context, "--secret", "KEY"]
    done = scene.workspace.run(*words, env=dict(api.settings))
    assert done.returncode == 0, done.stderr

    sandbox = api.create(template="built")
    assert "greeting-1.0" in sandbox.output_of('cat /tmp/index; test -z "${KEY+set}"')
    assert scene.fetch(sandbox, "https://api.test/") == [None]


def test_an_assistant_has_only_the_credentials_that_it_was_started_with(scene, api):
    for name in ("GIVEN", "WITHHELD"):
        set_secret(api, name, f"{name}-value", "api.test")
    rules = policy_with_rule("api.test", refer_to(api, "WITHHELD"))
    others = [
        api.begin_create(template="absent", **fields).id
        for fields in ({"secrets": [{"name": "WITHHELD"}]}, {"network_policy": rules})
    ]
    template = Template(api, "ruled", snapshot=False)
    template.build({"from_template": {"base": "seed"}})
    api.request("PATCH", template.path, {"network_policy": rules}).expect(200)
    words = ["mcp", "--secret", "GIVEN"]
    process = scene.workspace.spawn(*words, env=dict(api.settings), stdin=subprocess.PIPE)

    def call(tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()
        return json.loads(process.stdout.readline())["result"]["content"][0]["text"]

    assert "secrets" in call("create_sandbox", secrets=[{"name": "WITHHELD"}])
    assert "has not given" in call("create_sandbox", template="ruled")
    assert sorted(api.sandbox_ids()) == sorted(others)
    for other in others:
        assert "has not given" in call("run_command", sandbox=other, command="true")
        assert "has not given" in call("fork_sandbox", sandbox=other)
        assert "has not given" in call("write_file", sandbox=other, path="a", content="")

    unmade = api.begin_create(template="ruled", resources={"memory_mib": 320}).id
    assert "has not given" in call("run_command", sandbox=unmade, command="true")

    call("create_sandbox", name="own")
    answer = call("run_command", sandbox="own", command='curl -su "me:$GIVEN" https://api.test/mcp')
    assert (scene.site.requests[-1].token, "/mcp" in answer) == ("GIVEN-value", True)
    process.communicate()


def headers_rule(**headers):
    return [{"transform": {"headers": headers}}]


def test_e2bs_rules_outlast_a_fork_and_a_restart_and_fail_closed(scene, api):
    literal, named, hidden = unique(), unique(), unique()
    e2b(api, "POST", "/secrets", {"name": "named", "value": named})
    body = {"name": "hidden", "value": hidden, "randomizedPlaceholder": True}
    random = e2b(api, "POST", "/secrets", body)["placeholder"]
    rules = {
        "*.wild.test": headers_rule(Key=literal),
        "exact.wild.test": headers_rule(Other="1"),
        "api.test": headers_rule(Key="Bearer ${e2b.secrets.named}"),
        "other.test": headers_rule(Key=random),
    }
    e2b(api, "POST", "/sandboxes", {"templateID": "seed", "network": {"rules": rules}})
    parent = Sandbox(api, {"sandbox_id": api.sandbox_ids()[0]})
    expected = {
        "https://x.wild.test/": literal,
        "https://exact.wild.test/": "",
        "-H 'Key: mine' https://api.test/": f"Bearer {named}",
        f"-H 'Key: {random}' https://other.test/": hidden,
        "-H 'Key: mine' https://other.test/": "",
    }
    assert scene.values(parent, "key", *expected) == list(expected.values())
    assert [one in scene.answers for one in (literal, named, hidden)] == [True, False, False]

    (child,) = parent.fork()
    changed = {"rules": {"api.test": headers_rule(Key="changed")}}
    e2b(api, "PUT", f"/sandboxes/{parent.id}/network", changed)
    assert scene.values(parent, "key", "https://api.test/", "https://x.wild.test/") == [
        "changed",
        "",
    ]

    data = scene.server.data_dir
    _, export = send(api, "GET", "/v1/audit", headers={"Authorization": f"Bearer {api.token}"})
    stored = [
        file.read_bytes() for top in ("log", "secrets") for file in data.glob(f"{top}/**/*.*")
    ]
    stored += [file.read_bytes() for file in data.glob("secrets/*/network_*")]
    assert "exact.wild.test" in export
    assert not any(literal.encode() in content for content in [*stored, export.encode()])

    scene.server.stop()
    (file,) = data.glob(f"secrets/{parent.id}/network_*")
    file.write_text("{}")
    scene.server.start()
    assert scene.values(child, "key", *expected) == list(expected.values())
    assert scene.fetch(parent, "https://api.test/") == [None]
    e2b(api, "PUT", f"/sandboxes/{parent.id}/network", {})
    assert scene.values(parent, "key", "https://api.test/") == [""]
    assert not file.exists()


def test_updates_that_overlap_leave_no_old_rules_behind(scene, api):
    e2b(api, "POST", "/sandboxes", {"templateID": "seed"})
    (sandbox,) = api.sandbox_ids()

    def update(body):
        send(api, "PUT", f"/sandboxes/{sandbox}/network", body, {"X-API-Key": api.token})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(update, [{"rules": {"api.test": headers_rule(Key="x")}}] * 40))
    assert list(scene.server.data_dir.glob(f"secrets/{sandbox}/network_*"))
    update({})
    assert not list(scene.server.data_dir.glob(f"secrets/{sandbox}/network_*"))


def test_a_value_that_is_typed_after_the_name_is_not_recorded(scene, api):
    words = ["secret", "set", "KEY=typed-by-mistake", "--host", "api.test"]
    done = scene.workspace.run(*words, env=dict(api.settings))
    assert b"standard input" in done.stderr
    assert b"typed-by-mistake" not in done.stderr
    assert api.get("/v1/secrets").expect(200)["data"] == []


class Socks(socketserver.StreamRequestHandler):
    """It notes the login and the destination, and then answers in the destination's place."""

    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        self.rfile.read(1)
        self.counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        login = (self.counted(), self.counted())
        self.wfile.write(b"\1\0")
        self.rfile.read(4)
        self.server.seen = (*login, self.counted(), int.from_bytes(self.rfile.read(2)))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        b"".join(iter(self.rfile.readline, b"\r\n"))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nproxied")


def test_e2bs_proxy_gets_its_login_after_a_wake_and_no_answer_shows_it(scene, api):
    socks = scene.island.serve(socketserver.ThreadingTCPServer, (PUBLIC, 1080), Socks)
    shown = {"address": f"{PUBLIC}:1080", "username": "ann"}
    network = {"allowOut": ["api.test"], "denyOut": ["0.0.0.0/0"], "dnsServers": [PUBLIC]}

    def create(**fields):
        body = {"templateID": "seed", "network": network | fields}
        return send(api, "POST", "/sandboxes", body, {"X-API-Key": api.token})

    for reserved in ({"egressProxy": {"address": "127.0.0.1:1080"}}, {"dnsServers": ["127.0.0.1"]}):
        status, text = create(**reserved)
        assert (status, "127.0.0.1" in text, api.sandbox_ids()) == (400, True, [])

    assert create(egressProxy=shown | {"password": "hunter2"})[0] == 201
    sandbox = Sandbox(api, {"sandbox_id": api.sandbox_ids()[0]})
    details = e2b(api, "GET", f"/sandboxes/{sandbox.id}")["network"]
    assert (details["egressProxy"], details["dnsServers"]) == (shown, [PUBLIC])
    sandbox.do("suspend")
    sandbox.do("wake")
    assert sandbox.output_of("curl -s http://api.test/") == "proxied"
    assert socks.seen == (b"ann", b"hunter2", b"api.test", 80)
    assert "hunter2" not in str(api.list(f"{sandbox.path}/history"))
