"""Guests trust the gateway's authority with no set-up, if and only if the gateway intercepts."""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import images
from harness.files import Files
from harness.https_site import Authority, Site
from harness.images import Template, entry
from harness.island import OTHER_PUBLIC, PUBLIC, Island, give_names, policy
from harness.pools import await_pools, create_from_pool
from harness.vault import set_secret
from harness.waiting import wait_until

# Only the first is intercepted, and it answers 200 only if it gets the secret.
PRIVATE_URL, PUBLIC_URL = "https://private.test/npm/greeting", "https://public.test/"
ALLOWED = policy({"domain": "public.test"})
INTERCEPTED = {"network_policy": ALLOWED, "secrets": [{"name": "TOKEN"}]}
FETCH = f'curl -fsSo /dev/null --oauth2-bearer "$TOKEN" {PRIVATE_URL}'
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
# A line of the certificate that is the same in each run of the server.
COPIES = 'grep -cF -- "$(sed -n 4p /run/airlock/authority.crt)"'
VARIABLES = "env | grep -E 'CERT|CA_BUNDLE|CAINFO' | sort"


@pytest.fixture(scope="module")
def world(module_workspace):
    with Island() as island:
        authority = Authority(module_workspace.root / "authority")
        private = Site(island, PUBLIC, authority, ["private.test"])
        Site(island, OTHER_PUBLIC, authority, ["public.test"])
        give_names(module_workspace, {"private.test": PUBLIC, "public.test": OTHER_PUBLIC})
        server = module_workspace.serve(env=authority.env, warm=1)
        set_secret(server.api, "TOKEN", private.token, "private.test")
        yield SimpleNamespace(server=server, authority=authority, private=private)


@pytest.fixture(scope="module")
def api(world):
    return world.server.api


def intercept(sandbox):
    sandbox.update(secrets=INTERCEPTED["secrets"])


def assert_untouched(sandbox):
    files = "find /etc /usr/local /run/airlock -name '*airlock*' || true"
    assert sandbox.output_of(f"{VARIABLES}; {files}", user="root") == ""


def test_the_authority_of_an_earlier_key_is_taken_out(api):
    sandbox = api.create()
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -out /tmp/old.crt"
    count = f"grep -c BEGIN {BUNDLE}"
    plant = f"{make} -subj '/CN=Airlock authority 00' && cat /tmp/old.crt >> {BUNDLE} && {count}"
    before = sandbox.output_of(plant, user="root")
    intercept(sandbox)
    has_old = f'grep -cF -- "$(sed -n 3p /tmp/old.crt)" {BUNDLE}'
    assert sandbox.output_of(f"{FETCH} && {count}; {has_old}; true").split() == [before, "0"]
    sandbox.delete()


def test_it_comes_once_and_stays_through_every_change_of_state(world):
    def assert_trusted(sandbox):
        assert sandbox.output_of(f"{FETCH} && {COPIES} {BUNDLE}") == "1"

    await_pools(world.server, 1)
    sandbox = create_from_pool(world.server, **INTERCEPTED)
    assert_trusted(sandbox)
    changed_at = sandbox.output_of(f"stat -c %z {BUNDLE}")
    sandbox.do("suspend")
    world.server.crash_and_restart()
    sandbox.do("wake")
    assert_trusted(sandbox)
    (child,) = sandbox.fork()
    assert_trusted(child)
    child.delete()
    sandbox.do("stop")
    sandbox.do("start")
    assert_trusted(sandbox)
    assert sandbox.output_of(f"stat -c %z {BUNDLE}") == changed_at
    types = {event["type"] for event in sandbox.api.list(f"{sandbox.path}/history")}
    assert [one for one in types if "file" in one] == []
    sandbox.delete()


def test_it_comes_when_interception_begins_and_after_a_rollback_to_before(new_sandbox):
    sandbox = new_sandbox(network_policy=ALLOWED)
    assert_untouched(sandbox)
    before, plain = sandbox.checkpoint(), Files(sandbox).content(BUNDLE)
    intercept(sandbox)
    wait_until(lambda: Files(sandbox).content(BUNDLE) != plain, "it is there with no command")
    assert Files(sandbox).content(BUNDLE).startswith(plain)
    sandbox.do("rollback", snapshot_name=before, auto_restart=True)
    sandbox.output_of(FETCH)


def test_the_users_own_authorities_and_settings_keep_working(world, new_sandbox):
    sandbox = new_sandbox(network_policy=ALLOWED, env={"CURL_CA_BUNDLE": "/home/user/own.pem"})
    Files(sandbox).write("own.pem", world.authority.pem.strip()).expect(200)
    red_hat = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    sandbox.output_of(
        f"install -D /home/user/own.pem {red_hat}; mkdir -p /etc/pki/ca-trust/source/anchors",
        user="root",
    )
    intercept(sandbox)
    both = f"{FETCH} && curl -fsSo /dev/null {PUBLIC_URL}"
    assert sandbox.output_of(f"{both} && {VARIABLES}").split() == [
        "CURL_CA_BUNDLE=/home/user/own.pem",
        "NODE_EXTRA_CA_CERTS=/run/airlock/authority.crt",
        f"SSL_CERT_FILE={BUNDLE}",
    ]
    assert sandbox.output_of(f"sudo {VARIABLES}") == sandbox.output_of(VARIABLES)
    sandbox.output_of("sudo visudo --check")
    assert sandbox.output_of(f"cat {red_hat} /etc/pki/ca-trust/source/anchors/* | {COPIES}") == "2"

    # With none of Debian's own, which take long to go through.
    rebuild = f"""sed /END.CERT/q own.pem >/usr/local/share/ca-certificates/own.crt
    : >/etc/ca-certificates.conf; rm /etc/ssl/certs/*; update-ca-certificates >&2
    unset CURL_CA_BUNDLE; {both}; grep -c BEGIN {BUNDLE}"""
    assert sandbox.output_of(["sh", "-ec", rebuild], user="root", cwd="/home/user") == "2"


@pytest.mark.parametrize(
    "damage",
    [
        # The flags are MS_REMOUNT, MS_BIND and MS_RDONLY.
        pytest.param(
            """python3 -c 'import ctypes; exit(ctypes.CDLL(None).mount(0, b"/", 0, 4129, 0))'""",
            id="read-only",
        ),
        pytest.param("! cat /dev/zero >/filling", id="full"),
    ],
)
def test_a_disk_that_takes_no_write_leaves_the_sandbox_working(world, new_sandbox, damage):
    sandbox = new_sandbox(resources={"disk_mib": 16})
    sandbox.output_of(damage, user="root")
    intercept(sandbox)
    script = f'{FETCH} && grep -c BEGIN "$GIT_SSL_CAINFO" && grep -c BEGIN {BUNDLE}'
    in_memory, on_disk = map(int, sandbox.output_of(script).split())
    assert in_memory == on_disk + 1
    assert f"{sandbox.id} cannot add the gateway's authority" in world.server.log.read_text()


def layer_with_curl():
    """The host's curl and its libraries, and nothing else."""
    libraries = re.findall(
        r"(/\S+) \(0x", subprocess.check_output(["ldd", "/usr/bin/curl"]).decode()
    )
    paths = ["/usr/bin/curl", *libraries]
    return images.tar(*(entry(path, Path(path).read_bytes(), mode=0o755) for path in paths))


@pytest.mark.slow
def test_an_image_with_no_shell_and_no_bundle_trusts_public_hosts_too(api, new_sandbox, tmp_path):
    layout = images.write_layout(tmp_path / "image", [layer_with_curl()])
    Template(api, "bare", snapshot=False).build(
        images.from_layout(api, layout), build_config=images.SMALL
    )
    sandbox = new_sandbox(template="bare", **INTERCEPTED)
    for url in ("https://private.test/", PUBLIC_URL):
        assert '"method": "GET"' in sandbox.output_of(["curl", "-fsS", url])


@pytest.mark.slow
@pytest.mark.timeout(500)
@pytest.mark.parametrize("form", ["dockerfile", "recipe"])
def test_a_build_trusts_it_and_its_template_does_not(world, api, new_sandbox, form):
    world.private.add_repository(f"{form}.git", {})
    commands = [
        f"{FETCH} && sudo {FETCH}",
        f"""sudo sh -c 'echo "# Mine" >>{BUNDLE}' && cp "$SSL_CERT_FILE" /var/tmp/copy""",
        f"sudo mv {BUNDLE} /var/tmp/moved && git ls-remote https://a:$TOKEN@private.test/{form}.git",
    ]
    template = Template(api, form, snapshot=False)
    if form == "dockerfile":
        template.build(dockerfile={"text": "\nRUN ".join(["FROM seed", *commands])}, **INTERCEPTED)
    else:
        steps = [{"run": {"command": command, "user": "user"}} for command in commands]
        template.build(images.from_template("seed"), *steps, **INTERCEPTED)
    stock = Files(new_sandbox()).content(BUNDLE)
    sandbox = new_sandbox(template=form)
    assert Files(sandbox).content("/var/tmp/moved") == stock + b"# Mine\n"
    assert Files(sandbox).content("/var/tmp/copy") == stock
    assert_untouched(sandbox)
