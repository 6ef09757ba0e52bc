"""Whatever is done to a guest in whatever order, each restore equals a full copy of its moment.

AIRLOCK_TEST_SEED sets the first seed, AIRLOCK_TEST_SEEDS how many are run, and AIRLOCK_TEST_STEPS
the length of each walk. Where in an operation a kill lands still varies from run to run.
"""

import os

import pytest

from harness.host_disk import HostDisk
from harness.pages import PAGE
from harness.store_walk import Walk

pytestmark = pytest.mark.slow

FIRST_SEED = int(os.environ.get("AIRLOCK_TEST_SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("AIRLOCK_TEST_SEEDS", "1")))
STEPS = int(os.environ.get("AIRLOCK_TEST_STEPS", "15"))


@pytest.mark.lab
@pytest.mark.timeout(120 + 20 * STEPS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_walk_with_kills(workspace, seed):
    walk = Walk(workspace.serve(), seed, kill_share=0.3)
    walk.run(STEPS)
    walk.finish()


@pytest.mark.parametrize("filesystem", ["xfs", "btrfs"])
def test_each_step_on_a_filesystem_with_reflinks(workspace, filesystem):
    disk = HostDisk(workspace, filesystem, 4096)
    walk = Walk(disk.serve(), FIRST_SEED, reach=disk.reach)
    for step in (walk.checkpoint_running, walk.suspend, walk.roll_back, walk.fork):
        walk.take(step)
    walk.finish()


@pytest.mark.lab
def test_a_guest_above_4_gib(workspace):
    server = workspace.serve(overcommit=100)
    walk = Walk(server, FIRST_SEED, resources={"memory_mib": 5120})
    for step in (walk.checkpoint_paused, walk.roll_back, walk.fork):
        walk.take(step)
    (copy,) = walk.copies.values()
    assert max(copy.memory) * PAGE > 2**32
    walk.finish()
