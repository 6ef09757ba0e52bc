"""What the templates that ship with Airlock hold."""

import base64
import json
import shutil
from pathlib import Path
from urllib.parse import urljoin

import playwright
import pytest
from playwright.sync_api import sync_playwright

from harness.api import bearer, unique
from harness.guides import SDK
from harness.https_site import Authority, Site
from harness.images import Template, from_template
from harness.island import PUBLIC, Island, give_names
from harness.route_walk import e2b, hex_digits_of, send
from harness.vault import set_secret
from harness.waiting import wait_until

TOOLS = """
set -e
python -c 'import importlib.util as u; print(all(map(u.find_spec, ["matplotlib", "pandas"])))'
echo 'int main(void) { return 0; }' | cc -x c - && ./a.out && echo compiled
TERM=xterm-256color tput colors
node -p '6 * 7'
"""


def test_base_has_python_node_and_a_compiler(new_sandbox):
    assert new_sandbox(template="base").output_of(TOOLS).split() == [
        "True",
        "compiled",
        "256",
        "42",
    ]


def test_base_has_the_usual_tools_and_a_user_can_ping(new_sandbox):
    programs = "ssh mount nano vi fusermount3 rsync"
    script = f"ping -c1 localhost >/dev/null && for p in {programs}; do command -v $p; done"
    assert len(new_sandbox(template="base").output_of(script).split()) == 6


def test_debian_13_has_a_tag_of_its_own(new_sandbox):
    sandbox = new_sandbox(template="seed:debian-13")
    script = ". /etc/os-release; echo $VERSION_ID; sudo id -u; python -m pip --version >/dev/null"
    assert sandbox.output_of(script).split() == ["13", "0"]
    by_digest = new_sandbox(template=f"seed@{sandbox.read()['template_digest']}")
    assert by_digest.output_of(script).split() == ["13", "0"]
    assert new_sandbox().output_of(script).split() == ["12", "0"]


@pytest.mark.timeout(500)
def test_playwright_drives_the_browser_through_the_port_proxy(api, new_sandbox):
    sandbox = new_sandbox(template="browser")
    sandbox.output_of("echo '<button onclick=\"this.innerText=6*7\">Ask</button>' >/tmp/page.html")
    body = {"protocol": "cdp", "port": 9222}
    attach = api.post(f"{sandbox.path}/protocol-sessions", body, key=unique()).expect(201)["attach"]
    url = urljoin(api.settings["SPACE_API_URL"], attach["url"])
    with sync_playwright() as driver:
        browser = driver.chromium.connect_over_cdp(url, headers=bearer(attach["token"]), timeout=0)
        page = browser.new_page()
        page.set_default_timeout(0)
        page.goto("file:///tmp/page.html")
        page.click("button")
        assert page.inner_text("button") == "42"
        assert page.screenshot().startswith(b"\x89PNG")


UNIT = b"""[Service]
ExecStart=/bin/sh -c 'echo hello from $$$$; exec sleep 9999'
[Install]
WantedBy=multi-user.target
"""


@pytest.mark.lab
@pytest.mark.timeout(500)
def test_a_template_boots_systemd_and_has_its_units_running(api, new_sandbox):
    unit = {
        "dest": "/etc/systemd/system/hello.service",
        "inline_bytes_base64": base64.b64encode(UNIT).decode(),
    }
    steps = [{"copy": unit}, {"run": {"command": "systemctl enable hello"}}]
    Template(api, "with-systemd").build(from_template("base"), *steps, systemd=True)
    sandbox = new_sandbox(template="with-systemd")
    script = "cat /proc/1/comm; systemctl is-active hello; systemctl is-system-running"
    assert sandbox.output_of(script).split() == ["systemd", "active", "running"]

    # Not even root can end the agent, which is not PID 1 here.
    sandbox.run("kill -KILL $PPID; kill -STOP $PPID", user="root")
    (fork,) = sandbox.fork()
    pid = fork.output_of("systemctl restart hello; systemctl show -P MainPID hello", user="root")
    journal = "journalctl --sync; journalctl -b -u hello -o cat"
    wait_until(
        lambda: f"hello from {pid}" in fork.run(journal, user="root").stdout.decode(), "it logs"
    )
    assert any("systemctl" in str(entry) for entry in fork.record())

    sandbox.do("stop")
    sandbox.do("start")
    wait_until(lambda: sandbox.run("systemctl is-active hello").stdout == b"active\n", "it boots")


def test_code_runtime_is_base_under_another_name(new_sandbox):
    one, other = (new_sandbox(template=name).read() for name in ("base", "code-runtime"))
    assert one["template_digest"] == other["template_digest"]


def test_a_login_shell_starts_nothing_and_keeps_its_path(new_sandbox):
    sandbox = new_sandbox()
    sandbox.output_of("echo ADDED=yes >/etc/profile.d/added.sh", user="root")
    # The fields are the page faults of the shell's children, of which any child has some.
    script = "read -a stat </proc/$$/stat; echo ${stat[10]} ${stat[12]} $PATH $ADDED"
    for user in ("user", "root"):
        argv = ["env", "PATH=/given", "/bin/bash", "-l", "-c", script]
        assert sandbox.output_of(argv, user=user) == "0 0 /given yes"
    assert "user@sbx-" in sandbox.output_of("bash -l -i -c 'echo \"${PS1@P}\"'")


# The address answers 200 only if the gateway has put the secret in.
URL = "https://private.test/npm/greeting"
SECRETS = [{"name": "TOKEN"}]
PYTHON_HEADERS = "{'Authorization': 'Bearer ' + __import__('os').environ['TOKEN']}"
URLLIB = (
    f"import urllib.request as r; r.urlopen(r.Request('{URL}', headers={PYTHON_HEADERS})).status"
)
REQUESTS = f"import requests; requests.get('{URL}', headers={PYTHON_HEADERS}).status_code"
HTTPX = f"import httpx; httpx.get('{URL}', headers={PYTHON_HEADERS}).status_code"
NODE = f"""new Promise((done) => require('https').get('{URL}',
  {{headers: {{authorization: 'Bearer ' + process.env.TOKEN}}}}, (got) => done(got.statusCode)))"""
CLIENTS = f"""
curl -fsS -o /dev/null -w '%{{http_code}}\\n' --oauth2-bearer "$TOKEN" {URL}
git clone -q "https://agent:$TOKEN@private.test/app.git" && cat app/README
pip install -q --index-url "https://agent:$TOKEN@private.test/simple" greeting && python -m greeting
echo registry=https://private.test/npm/ >.npmrc
echo '//private.test/npm/:_authToken=${{TOKEN}}' >>.npmrc
npm install --no-audit --no-update-notifier greeting >&2 && node node_modules/greeting
"""


@pytest.fixture
def private_api(workspace):
    """Of a server that has the secret TOKEN, for a site at private.test."""
    with Island() as island:
        authority = Authority(workspace.root / "authority")
        site = Site(island, PUBLIC, authority, ["private.test"])
        site.add_repository("app.git", {"README": "cloned\n"})
        give_names(workspace, {"private.test": PUBLIC})
        api = workspace.serve(env=authority.env).api
        set_secret(api, "TOKEN", site.token, "private.test")
        yield api


def test_the_code_interpreter_trusts_the_gateway(private_api):
    sandbox = private_api.create(template="code-interpreter-v1", secrets=SECRETS)
    connect = f"/sandboxes/{hex_digits_of(sandbox.id)}/connect"
    made = e2b(private_api, "POST", connect, {"timeout": 600})
    headers = {
        "E2b-Sandbox-Id": made["sandboxID"],
        "E2b-Sandbox-Port": "49999",
        "X-Access-Token": made["envdAccessToken"],
        "E2b-Traffic-Access-Token": made["trafficAccessToken"],
    }
    for language, code in [("python", URLLIB), ("python", REQUESTS), ("js", f"await {NODE}")]:
        cell = json.dumps({"language": language, "code": code}).encode()
        assert '"text": "200"' in send(private_api, "POST", "/execute", cell, headers)[1]


@pytest.mark.timeout(500)
def test_every_client_trusts_the_gateway_in_an_image_with_no_bundle(private_api, workspace):
    # Unlike Debian's, this Node.js and this certifi have roots of their own.
    context = workspace.root / "context"
    for name in ("anyio", "certifi", "h11", "httpcore", "httpx", "idna"):
        shutil.copytree(SDK / name, context / name)
    shutil.copy(SDK / "typing_extensions.py", context)
    shutil.copy(Path(playwright.__file__).with_name("driver") / "node", context)
    (context / "Dockerfile").write_text(
        "FROM base\nCOPY . /opt/own\nENV PYTHONPATH=/opt/own\nRUN sudo rm -r /etc/ssl/certs\n"
    )
    built = workspace.run("template", "build", "own", context, env=private_api.settings)
    assert built.returncode == 0, built.stderr

    sandbox = private_api.create(template="own", secrets=SECRETS)
    assert sandbox.output_of(["sh", "-ec", CLIENTS]).splitlines() == [
        "200",
        "cloned",
        "hello from the private index",
        "hello from the private registry",
    ]
    for program in (URLLIB, REQUESTS, HTTPX):
        assert sandbox.output_of(["python", "-c", program.replace("; ", "; print(") + ")"]) == "200"
    program = f"{NODE}.then((status) => (console.log(status), process.exit()))"
    as_root = ["sudo", "--preserve-env=TOKEN"]
    assert sandbox.output_of([*as_root, "/opt/own/node", "-e", program]) == "200"
