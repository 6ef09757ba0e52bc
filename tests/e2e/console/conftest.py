import pytest

from harness.api import Sandbox, unique
from harness.browser import Tab, open_browser
from harness.tenants import api_for


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def tab(browser, api):
    """Each test that takes it also checks what `Tab.close` does."""
    tab = Tab(browser, api)
    yield tab
    tab.close()


@pytest.fixture(scope="module")
def tenant():
    return f"console-{unique()[:8]}"


@pytest.fixture(scope="module")
def member(server, tenant):
    member = api_for(server, tenant)
    yield member
    for sandbox_id in member.sandbox_ids():
        Sandbox(member, {"sandbox_id": sandbox_id}).delete()


@pytest.fixture(scope="module")
def guest(member):
    return member.create(name="guest")
