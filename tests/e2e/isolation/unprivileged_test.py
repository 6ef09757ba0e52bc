"""Airlock needs no root."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.store_walk import Walk
from harness.workspace import BINARY

pytestmark = pytest.mark.slow


@pytest.fixture
def nobody(workspace):
    """A workspace that runs its own copy of Airlock and of the images, as `nobody`."""
    if os.geteuid() != 0:
        pytest.skip("all the tests are running without root already")
    account = pwd.getpwnam("nobody")
    images = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "airlock"
    cache = workspace.root / "cache"
    cache.mkdir()
    # Not hard links: changing their owner would change the originals'.
    subprocess.run(["cp", "-a", "--reflink=auto", "--sparse=always", images, cache], check=True)
    for program in (BINARY, BINARY.with_name("airlock-guest")):
        shutil.copy(program, workspace.root)
    owner = f"{account.pw_uid}:{account.pw_gid}"
    if subprocess.run(["chown", "-hR", owner, workspace.root], check=False).returncode != 0:
        pytest.skip("this root cannot give files to another user")

    workspace.binary = workspace.root / BINARY.name
    workspace.account = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    # Debian gives ordinary users no sbin folder on their path.
    path = "/usr/local/bin:/usr/bin:/bin"
    workspace.env |= {"HOME": str(workspace.root), "XDG_CACHE_HOME": str(cache), "PATH": path}
    return workspace


def test_every_command_works_without_root(nobody):
    assert nobody.run("doctor", "--accel", "tcg").returncode == 0
    done = nobody.run("run", "--", "sudo", "id", "-un")
    assert (done.returncode, done.stdout) == (0, b"root\n"), done.stderr

    server = nobody.serve()
    sandbox = server.api.create()
    assert sandbox.output_of("echo fine") == "fine"
    assert server.vm_folder(sandbox).owner() == "nobody"
    sandbox.delete()
    assert not server.vm_folder(sandbox).exists()


def test_the_store_works_without_root(nobody):
    walk = Walk(nobody.serve(), seed=1)
    for step in (walk.checkpoint_paused, walk.checkpoint, walk.fork, walk.suspend, walk.roll_back):
        walk.take(step)
    walk.finish()
