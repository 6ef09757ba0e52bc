import contextlib

import pytest

from harness.sanitizers import SanitizerReports
from harness.settings import scaled
from harness.workspace import BINARY, Workspace

open_workspaces = []
SANITIZER_REPORTS = pytest.StashKey[SanitizerReports]()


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


def pytest_configure(config):
    reports = config.stash[SANITIZER_REPORTS] = SanitizerReports()
    config.add_cleanup(reports.close)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    result = yield
    if text := item.config.stash[SANITIZER_REPORTS].take():
        pytest.fail(f"a sanitizer has reported:\n{text}", pytrace=False)
    return result


def pytest_collection_modifyitems(config, items):
    # Slow files first, so that no worker is left alone with one at the end.
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)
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


@pytest.fixture(scope="session")
def session_workspace():
    with open_workspace() as workspace:
        yield workspace


@pytest.fixture(scope="session")
def server():
    """Shared by all tests, so none may stop it."""
    with open_workspace() as workspace:
        yield workspace.serve()


@pytest.fixture(scope="session")
def api(server):
    return server.api
