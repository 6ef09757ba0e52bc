"""The portable archive, in clean roots that have no compiler and none of its libraries."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from container import Container, clean_debian
from harness.contract import ROOT
from harness.workspace import Workspace

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def archive():
    given = os.environ.get("AIRLOCK_TEST_ARCHIVE")
    return given or subprocess.check_output([ROOT / "scripts/package", "--archive"], text=True)


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def host(request, scratch, archive):
    with Container(scratch / f"archive-{request.param}") as host:
        host.rootfs.mkdir(parents=True)
        subprocess.run(
            ["tar", "-xf", clean_debian(scratch, request.param), "-C", host.rootfs], check=True
        )
        shutil.copy(archive.strip(), host.path("/srv/airlock.tar.gz"))
        host.start(online=True)
        host.run("apt-get update -qq && apt-get install -y -qq passwd")
        host.run("tar -xf /srv/airlock.tar.gz -C /opt")
        host.run("ln -s /opt/airlock/bin/airlock /usr/local/bin/ && useradd --create-home ada")
        yield host
    shutil.rmtree(host.bundle)


def test_a_user_with_no_vmm_is_a_client_of_a_remote_server(host):
    assert host.attempt("command -v qemu-system-x86_64 firecracker").stdout == ""
    with Workspace() as workspace:
        settings = workspace.serve().settings
        exports = "".join(f"export {n}={shlex.quote(v)}; " for n, v in settings.items())
        script = """airlock create --name web >/dev/null; echo sent >file
            airlock cp file web:/tmp/file; airlock exec web cat /tmp/file
            airlock run -- echo ran; airlock rm web >/dev/null"""
        assert host.run(exports + script, user="ada").split() == ["sent", "ran"]


def test_qemu_alone_runs_a_sandbox_and_the_doctor_names_the_rest(host):
    host.run("apt-get install -y -qq --no-install-recommends e2fsprogs qemu-system-x86")
    host.start()
    assert host.run("airlock run -- python3 -c 'print(6*7)'", user="ada") == "42"

    findings = host.attempt("airlock doctor --accel tcg").stdout
    host.start(online=True)
    packages = re.search("Image tools +run: sudo apt-get install (.+)", findings)[1]
    host.run(f"apt-get install -y -qq --no-install-recommends {packages}")
    host.start()
    host.run("airlock doctor --self-test --accel tcg")
