"""The OCI image, unpacked by umoci and run by runc with no network."""

import json
import subprocess

import pytest

from container import Container, bind
from harness.contract import ROOT
from harness.waiting import wait_until

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def image(scratch, package):
    archive = subprocess.check_output([ROOT / "scripts/image", package], text=True).strip()
    layout, bundle = scratch / "layout", scratch / "image"
    layout.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", layout], check=True)
    (manifest,) = json.loads((layout / "index.json").read_text())["manifests"]
    name = manifest["annotations"]["org.opencontainers.image.ref.name"]
    subprocess.run(["umoci", "unpack", "--image", f"{layout}:{name}", bundle], check=True)
    return bundle, json.loads((bundle / "config.json").read_text())["process"]


@pytest.fixture
def container(image):
    with Container(image[0]) as container:
        yield container


def test_the_entry_point_runs_a_command(image, container):
    entry_point, env = image[1]["args"][0], image[1]["env"]
    container.start([entry_point, "run", "--", "python3", "-c", "print(6*7)"], env=env)
    assert container.wait() == 0, container.log()
    assert "42" in container.log().splitlines()


def test_a_sandbox_outlasts_its_container_on_a_volume(image, container, scratch):
    def serve():
        container.start(image[1]["args"], env=[*image[1]["env"], "AIRLOCK_WARM=0"])
        wait_until(lambda: container.attempt("airlock ls").returncode == 0, "it serves")

    (scratch / "volume").mkdir(mode=0o700)
    container.mounts.append(bind(scratch / "volume", "/var/lib/airlock"))
    serve()
    container.run("airlock create --name web")
    container.run("airlock exec web sh -c 'echo in memory >/dev/shm/note'")
    container.signal("TERM")
    assert container.wait() == 0, container.log()

    serve()
    wait_until(lambda: "running" in container.run("airlock ls"), "the sandbox has woken")
    assert container.run("airlock exec web cat /dev/shm/note") == "in memory"
