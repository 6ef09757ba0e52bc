"""Airlock in a clean Debian root, installed from the package and from a git URL.

The tests follow one installation through its life, so each goes on from the one before.
"""

import json
import os
import platform
import shlex
import shutil
import subprocess

import pytest

from container import Container, bind, clean_debian
from harness.contract import ROOT
from harness.waiting import wait_until

pytestmark = pytest.mark.timeout(3600)

CONFIG = "/etc/airlock/airlock.toml"
APT = "apt-get -y -qq --no-install-recommends"
# Its pid and start time. It lasts only if the guest's memory does.
SLEEPER = "airlock exec web sh -c 'cut -d \" \" -f 1,22 /proc/$(pgrep -x sleep)/stat'"


@pytest.fixture(scope="module")
def debian(scratch):
    """The package is for the release that has built it."""
    return clean_debian(scratch, platform.freedesktop_os_release()["VERSION_CODENAME"])


def offer_package(host, package):
    shutil.copy(package, host.path("/srv/airlock.deb"))
    return f"{APT} install --reinstall /srv/airlock.deb"


def offer_repository(host):
    subprocess.run(
        ["git", "clone", "-q", "--bare", ROOT, host.path("/srv/airlock.git")], check=True
    )
    shutil.copy(ROOT / "scripts/install", host.path("/srv/install"))
    # With this checkout's path and compiler cache, little has to be compiled again.
    cache = subprocess.check_output(["ccache", "--get-config", "cache_dir"], text=True).strip()
    if os.access(cache, os.W_OK):
        host.mounts.append(bind(cache, "/root/.cache/ccache"))
    source = shlex.quote(str(ROOT))
    return f"bash -s -- --source {source} file:///srv/airlock.git </srv/install; rm -r {source}"


@pytest.fixture(scope="module", params=["package", "git"])
def host(request, scratch, debian):
    with Container(scratch / request.param) as host:
        host.rootfs.mkdir(parents=True)
        subprocess.run(["tar", "-xf", debian, "-C", host.rootfs], check=True)
        if request.param == "git":
            host.installation = offer_repository(host)
        else:
            host.installation = offer_package(host, request.getfixturevalue("package"))
        host.start(online=True)
        host.run("apt-get update -qq")
        host.run(host.installation)
        yield host
    shutil.rmtree(host.bundle)


def service(host, name):
    return host.run(f"systemctl show --value --property {name} airlock")


def boot(host):
    host.start(["/lib/systemd/systemd"])
    ask = "systemctl is-active multi-user.target"
    wait_until(lambda: host.attempt(ask).returncode == 0, "systemd has booted")


def vms(host):
    return host.run("pgrep qemu-system || test $? = 1").split()


def state_of_sandbox(host):
    return json.loads(host.run("airlock inspect web"))[0]["state"]


def test_run_works_for_a_user_with_only_the_declared_dependencies(host):
    host.run("useradd --create-home ada")
    assert host.run("airlock run -- python3 -c 'print(6*7)'", user="ada") == "42"
    assert host.run("dpkg --verify airlock") == ""


def test_the_manual_and_the_completions_are_found(host):
    host.run(f"{APT} install bash-completion man-db procps systemd")
    assert "airlock serve" in host.run("man airlock")
    complete = (
        "set +e; source /usr/share/bash-completion/bash_completion; __load_completion airlock"
    )
    assert host.run(f"{complete}; complete -p airlock").endswith(" airlock")


def test_without_kvm_the_service_says_why_it_does_not_start(host):
    # From here on there is no network.
    host.run("cp -r --preserve=mode ~ada/.cache/airlock /var/cache/")
    boot(host)
    assert service(host, "UnitFileState") == "enabled"
    assert (service(host, "ActiveState"), service(host, "NRestarts")) == ("failed", "0")
    assert "require-isolation = false" in service(host, "StatusText")
    assert "systemctl status airlock" in host.attempt("airlock ls").stderr
    assert host.run("airlock run -- echo fine", user="ada") == "fine"


def test_the_service_runs_a_sandbox(host):
    host.run(f"sed -i 's/^require-isolation = true/require-isolation = false/' {CONFIG}")
    host.run(f"sed -i 's/^#warm = 2/warm = 0/' {CONFIG}")
    host.run(f"airlock doctor --config {CONFIG} && systemctl restart airlock")
    host.run("airlock create --name web && airlock exec -d web sleep infinity")
    assert json.loads(host.run("airlock inspect web"))[0]["isolation"]["level"] == "full"
    assert "sudo airlock env" in host.attempt("airlock ls", user="ada").stderr
    assert "web" in host.run(host.run("airlock env") + "\nairlock ls", user="ada")


@pytest.mark.parametrize("change", ["restart", "crash", "reinstallation"])
def test_the_vms_run_on_through_a(host, change):
    server, before, sleeper = service(host, "MainPID"), vms(host), host.run(SLEEPER)
    scripts = {"restart": "systemctl restart airlock", "crash": f"kill -KILL {server}"}
    host.run(scripts.get(change, host.installation))
    wait_until(lambda: service(host, "MainPID") not in ("0", server), "there is a new server")
    wait_until(lambda: service(host, "ActiveState") == "active", "it is ready")
    assert host.run(SLEEPER) == sleeper
    assert (len(before), vms(host)) == (1, before)
    assert "\nwarm = 0\n" in host.path(CONFIG).read_text()


def test_a_shutdown_suspends_the_sandbox_and_the_next_boot_wakes_it(host):
    sleeper = host.run(SLEEPER)
    host.signal(str(38))  # SIGRTMIN+4 asks systemd to power off.
    host.wait()
    boot(host)
    wait_until(lambda: state_of_sandbox(host) == "running", "the sandbox has woken")
    assert host.run(SLEEPER) == sleeper


def test_removal_suspends_the_sandbox_and_keeps_the_data(host):
    host.run(f"cp /usr/bin/airlock /srv/ && {APT} purge airlock")
    assert vms(host) == []
    assert (
        json.loads(host.run("/srv/airlock replay web --json --at 2100-01-01"))["state"]
        == "suspended"
    )
    assert host.run("find /etc /usr -name '*airlock*'; find /var/cache/ -name airlock") == ""
