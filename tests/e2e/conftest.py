import pytest

from harness.files import Files
from harness.vms import FaultyQemu


@pytest.fixture
def qemu(workspace):
    return FaultyQemu(workspace.root / "bin")


@pytest.fixture(scope="session")
def sandbox(api):
    """Shared by all tests, so none may harm it."""
    return api.create()


@pytest.fixture
def files(sandbox):
    return Files(sandbox)


@pytest.fixture
def top(files):
    return files.new_folder()


@pytest.fixture
def new_sandbox(api):
    """Creates sandboxes on the shared server, and deletes those left, with their forks."""
    created = []

    def create(**fields):
        created.append(api.create(**fields))
        return created[-1]

    yield create
    while created:
        sandbox = created.pop()
        created += sandbox.children
        if api.get(sandbox.path).status != 404:
            sandbox.delete()
