"""deploy/kind/up, with the real Helm and API server. Docker, Kind and kubectl only take notes."""

import subprocess

import pytest
from control_plane import Release

from harness.contract import ROOT

NOTE_TAKER = """#!/bin/sh
call="${0##*/} $*"
echo "$call" >>"$NOTES"
case $call in
  $FAILING) exit 1 ;;
  "kind get clusters") sed -n 's/^kind create cluster --name \\([^ ]*\\).*/\\1/p' "$NOTES" ;;
esac
"""
KUBECTL = "kubectl --context kind-test --namespace airlock"


@pytest.fixture
def up(control_plane, tmp_path):
    for tool in ("docker", "kind", "kubectl"):
        (tmp_path / tool).write_text(NOTE_TAKER)
        (tmp_path / tool).chmod(0o755)
    notes = tmp_path / "notes"
    notes.touch()
    env = control_plane.env | {"PATH": f"{tmp_path}:{control_plane.env['PATH']}", "NOTES": notes}

    def run(*arguments, failing=""):
        command = [ROOT / "deploy/kind/up", "--name", "test", *arguments]
        done = subprocess.run(
            command, env=env | {"FAILING": failing}, capture_output=True, text=True
        )
        done.calls = notes.read_text().splitlines()
        return done

    return run


def test_it_makes_one_cluster_and_installs_the_image_that_it_loads(
    up, control_plane, image_archive
):
    def container():
        stateful_set = Release(control_plane, "airlock").get("statefulsets/airlock", "apis/apps/v1")
        return stateful_set["spec"]["template"]["spec"]["containers"][0]

    done = up("--accel", "emulation", "--image", image_archive, "--", "--set", "settings.warm=1")
    assert done.returncode == 0, done.stderr
    assert f"kind load image-archive {image_archive} --name test" in done.calls
    assert done.calls[-1].startswith(f"{KUBECTL} exec airlock-0 -- airlock run -- ")
    assert container()["image"].startswith("docker.io/library/airlock:")
    assert {"--accel=tcg", "--warm=1"} <= set(container()["args"])

    done = up("--accel=kvm", f"--image={image_archive}", failing="kubectl * rollout *")
    assert "--accel=kvm" in container()["args"]
    assert sum(call.startswith("kind create") for call in done.calls) == 1
    assert done.returncode == 1
    assert done.calls[-1].startswith(f"{KUBECTL} logs airlock-0")


@pytest.mark.parametrize(
    ("arguments", "failing", "finding"),
    [
        (["--accel", "fast"], "", "--accel cannot be fast"),
        (["--image"], "", "--image needs a value"),
        (["--image", "absent.tar"], "", "there is no file absent.tar"),
        (["--accel", "emulation", "--image", __file__], "", "not an archive from scripts/image"),
        (["--accel", "emulation"], "docker info", "Kind needs a Docker engine"),
    ],
)
def test_it_makes_nothing_if_it_cannot_finish(up, arguments, failing, finding):
    done = up(*arguments, failing=failing)
    assert done.returncode != 0
    assert finding in done.stderr
    assert set(done.calls) <= {"docker info"}
