import contextlib

import pytest

from harness.files import Files
from harness.settings import scaled
from harness.vms import FaultyQemu
from harness.workspace import BINARY, Workspace

open_workspaces = []


@contextlib.contextmanager
def open_workspace():
    if not BINARY.exists():
        pytest.exit(f"{BINARY} is missing: run scripts/test", returncode=1)
    with Workspace() as workspace:
        open_workspaces.append(workspace)
        try:
            yield workspace
        finally:
            open_workspaces.remove(workspace)


def pytest_collection_modifyitems(config, items):
    if config.getoption("timeout") is not None:
        return
    for item in items:
        own = item.get_closest_marker("timeout")
        seconds = own.args[0] if own else float(config.getini("timeout"))
        item.add_marker(pytest.mark.timeout(scaled(seconds)), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for workspace in open_workspaces:
            report.sections.extend(workspace.log_tails())
    return report


@pytest.fixture
def workspace():
    """For a test that runs the binary itself, or needs a server of its own."""
    with open_workspace() as workspace:
        yield workspace


@pytest.fixture(scope="module")
def module_workspace():
    with open_workspace() as workspace:
        yield workspace


@pytest.fixture
def qemu(workspace):
    return FaultyQemu(workspace.root / "bin")


@pytest.fixture(scope="session")
def server():
    """Shared by all tests, so none may stop it."""
    with open_workspace() as workspace:
        yield workspace.serve()


@pytest.fixture(scope="session")
def api(server):
    return server.api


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
