"""These tests need a pytest run of their own, since it stays inside their network namespace."""

import pytest

from harness.cluster import Cluster
from harness.cluster_site import Site


@pytest.fixture(scope="session")
def site(session_workspace):
    with Site(session_workspace) as site:
        yield site


@pytest.fixture(scope="session")
def shared_cluster(site, session_workspace):
    # Tests say what is uploaded before a loss, however slow the host is.
    return Cluster(site, session_workspace, upload_interval=0)


@pytest.fixture
def cluster(shared_cluster):
    """Shared by all tests, and healed after each."""
    yield shared_cluster
    shared_cluster.heal()


@pytest.fixture
def new_cluster(site, workspace):
    return lambda size=3, **flags: Cluster(site, workspace, size, **flags)
