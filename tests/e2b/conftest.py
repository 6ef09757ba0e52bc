import uuid

import pytest
from e2b import Sandbox

from sdk import point_sdk_at


@pytest.fixture(scope="session", autouse=True)
def environment(server):
    """No test runs without it, since an SDK with no settings would call E2B's cloud."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        point_sdk_at(server, monkeypatch)
        yield


@pytest.fixture(scope="session")
def sandbox(environment):
    """Shared by all tests, so none may harm it."""
    return Sandbox.create("seed", timeout=3600)


@pytest.fixture
def folder(sandbox):
    path = f"/home/user/{uuid.uuid4().hex}"
    assert sandbox.files.make_dir(path)
    return path


@pytest.fixture
def create():
    """Creates sandboxes, and kills those that are left."""
    created = []

    def create_one(template="seed", **options):
        created.append(Sandbox.create(template, **options))
        return created[-1]

    yield create_one
    for sandbox in created:
        sandbox.kill()
