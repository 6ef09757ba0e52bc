import os
import tempfile
from pathlib import Path

import pytest
from control_plane import ControlPlane, Release
from host import Host

from harness.cluster_site import Site
from harness.workspace import Workspace


@pytest.fixture(scope="session")
def site():
    """All that follows is in its network, which has no way out."""
    with Workspace() as workspace, Site(workspace) as site:
        yield site


@pytest.fixture(scope="session")
def control_plane(site):
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        yield plane


@pytest.fixture
def release(control_plane):
    return Release(control_plane).make_namespace()


@pytest.fixture(scope="session")
def image_archive():
    return os.environ["AIRLOCK_TEST_IMAGE"]


@pytest.fixture(scope="session")
def shared_host(site, image_archive):
    with tempfile.TemporaryDirectory() as folder:
        yield Host(site, Path(folder), image_archive)


@pytest.fixture
def host(shared_host):
    yield shared_host
    shared_host.remove_pods()
