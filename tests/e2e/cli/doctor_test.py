"""`airlock doctor --self-test`, and what doctor says of reflinks."""

import re
import shutil
import subprocess

import pytest

from harness.vms import processes_in

STEPS = ["template", "create", "checkpoint", "fork", "suspend", "wake", "rollback"]


def require_nothing_left(workspace):
    assert list(workspace.root.rglob("*")) == [workspace.temp]
    assert not processes_in(workspace.root)


@pytest.mark.lab
@pytest.mark.timeout(300)
def test_each_step_is_timed_and_nothing_is_left(workspace):
    doctor = workspace.spawn("doctor", "--self-test", "--data-dir", "absent/data")
    printed, complaints = doctor.communicate()
    assert doctor.returncode == 0, (printed, complaints)
    assert re.findall(r"^ok +Self-test +(\w+) +\d+ ms", printed.decode(), re.MULTILINE) == STEPS
    require_nothing_left(workspace)


def test_a_step_that_fails_is_named_and_nothing_is_left(workspace):
    doctor = workspace.spawn("doctor", "--self-test")
    while not re.search(rb"Self-test +checkpoint", line := doctor.stdout.readline()):
        assert line, doctor.stderr.read()
    (snapshot,) = workspace.temp.glob("*/snapshots/*")
    (snapshot / "image.json").unlink()
    printed, _ = doctor.communicate()
    assert doctor.returncode == 1
    assert re.search(rb"^PROBLEM +Self-test +rollback failed: \w", printed, re.MULTILINE), printed
    require_nothing_left(workspace)


def reflinks_on(workspace, mount):
    """What doctor says of a data directory on the filesystem that `mount` puts at `disk`."""
    script = f'mkdir disk && {mount} disk || exit 77; "$0" doctor --data-dir disk/data; ls -A disk'
    done = workspace.run("-m", "sh", "-c", script, workspace.binary, program="unshare")
    if not done.stdout:
        pytest.skip(f"cannot mount a filesystem: {done.stderr.decode()}")
    lines = done.stdout.decode().splitlines()
    assert "Reflinks" in lines[-1], "the probe has left a file"
    return lines[-1]


def test_doctor_says_what_reflinks_would_gain(workspace):
    finding = reflinks_on(workspace, "mount -t tmpfs tmpfs")
    assert finding.startswith("warning")
    assert "XFS or Btrfs" in finding


@pytest.mark.skipif(not shutil.which("mkfs.xfs"), reason="mkfs.xfs is missing")
@pytest.mark.parametrize(("reflink", "verdict"), [(1, "ok"), (0, "warning")])
def test_reflinks_are_tried_and_not_guessed(workspace, reflink, verdict):
    image = workspace.root / "xfs"
    options = ["-q", "-m", f"reflink={reflink}", "-d", f"file,name={image},size=300m"]
    subprocess.run(["mkfs.xfs", *options], check=True)
    assert reflinks_on(workspace, "mount -o loop xfs").startswith(verdict)
