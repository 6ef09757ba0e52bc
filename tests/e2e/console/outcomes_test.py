"""The console tells what has really happened, also when answers are lost."""

import re
import signal

import pytest
from playwright.sync_api import expect

from harness.api import ABSENT_TEMPLATE, Sandbox
from harness.browser import Tab
from harness.tenants import set_limits

pytestmark = pytest.mark.slow

OPERATIONS = re.compile("/v1/operations/")


def lose_next_answer(tab, path):
    def lose(route):
        route.fetch()
        route.abort()

    tab.page.route(f"{tab.origin}{path}", lose, times=1)


def test_a_fork_at_the_memory_quota_says_that_no_copy_started(tab, server, tenant, member, guest):
    set_limits(server, tenant, memory_mib=guest.read()["machine"]["memory_mib"])
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}")
    tab.role("button", "Fork").click()
    tab.page.get_by_label("Copies").fill("2")
    lose_next_answer(tab, f"{guest.path}:fork")
    tab.submit_dialog("Fork")
    expect(tab.role("dialog")).to_contain_text("unknown whether this took effect")
    tab.submit_dialog("Fork")
    expect(tab.page.locator(".toast.bad")).to_contain_text(
        re.compile("0 of 2 copies started.*MiB of memory")
    )
    expect(tab.role("option").filter(has_text="0 of 2 forks started")).to_have_count(1)
    set_limits(server, tenant, memory_mib=None)
    copies = [each for each in member.list("/v1/sandboxes") if each["parent_id"] == guest.id]
    assert len(copies) == 2

    tab.go(f"sandboxes/{copies[0]['id']}")
    expect(tab.role("link", "guest")).to_be_visible()
    expect(tab.role("option").filter(has_text="from guest")).to_be_visible()
    tab.go("forks")
    expect(tab.row("Fork of guest")).to_have_count(2)


def test_the_create_form_keeps_its_key_and_uses_its_own_words(tab, member):
    tab.sign_in(member)
    tab.role("button", "New sandbox").click()
    templates = tab.role("dialog").locator("select[name=template]")
    expect(templates).to_contain_text("base:latest")
    expect(templates).to_have_value("seed:latest")
    complaint = tab.role("dialog").get_by_role("alert")
    tab.page.get_by_label("Name", exact=True).fill("once")
    tab.page.get_by_label("Memory (MiB)").fill("99999999")
    tab.submit_dialog("Create")
    expect(complaint).to_contain_text("Memory (MiB) must be from")

    tab.page.get_by_label("Memory (MiB)").fill("")
    lose_next_answer(tab, "/v1/sandboxes")
    tab.submit_dialog("Create")
    expect(complaint).to_contain_text("unknown whether this took effect")
    tab.page.get_by_label("Name", exact=True).fill("twice")
    tab.submit_dialog("Create")
    expect(complaint).to_contain_text("The first try did arrive")
    tab.page.get_by_label("Name", exact=True).fill("once")
    tab.submit_dialog("Create")
    expect(tab.role("heading", "once")).to_be_visible()
    (made,) = (each for each in member.list("/v1/sandboxes") if each["name"] in ("once", "twice"))
    Sandbox(member, {"sandbox_id": made["id"]}).delete()


def begin_delete_with_no_polls(tab, member, name):
    """Returns once the console has lost a poll of the operation."""
    member.begin_create(template=ABSENT_TEMPLATE, name=name).await_create()
    tab.page.route(OPERATIONS, lambda route: route.abort())
    tab.role("button", f"Actions for {name}").click()
    expect(tab.role("menuitem")).to_have_text(["Delete"])
    tab.role("menuitem").click()
    with tab.page.expect_event("requestfailed", lambda request: OPERATIONS.search(request.url)):
        tab.submit_dialog("Delete")


def test_an_outcome_outlasts_lost_polls_and_a_change_of_tenant(tab, api, tenant, member):
    tab.sign_in(api)
    tab.page.locator("#tenant").select_option(tenant)
    begin_delete_with_no_polls(tab, member, "doomed")
    tab.page.locator("#tenant").select_option("default")
    tab.page.unroute(OPERATIONS)
    expect(tab.page.locator(".toast")).to_have_text(["Deleted doomed"])


def test_signing_out_leaves_nothing(tab, api, member, guest):
    tab.sign_in(member)
    begin_delete_with_no_polls(tab, member, "private")
    tab.role("searchbox").fill("guest")
    tab.role("button", "Actions for guest").click()
    # A click would close the menu by itself, which a token's expiry does not.
    tab.role("button", "Sign out").dispatch_event("click")
    expect(tab.page.get_by_text("its outcome is unknown")).to_be_visible()
    expect(tab.page.locator(".toast, .menu")).to_have_count(0)
    assert tab.page.url == f"{tab.origin}/console"
    tab.page.unroute(OPERATIONS)
    tab.enter_token(api)
    expect(tab.role("region", "Host memory")).to_be_visible()
    expect(tab.page.locator("body")).not_to_contain_text("private")


def test_a_server_that_hangs_makes_the_page_stale(browser, workspace):
    server = workspace.serve()
    tab = Tab(browser, server.api)
    tab.sign_in(server.api)
    notice = tab.page.get_by_text("This page may be out of date")
    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(notice).to_be_visible()
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(notice).to_have_count(0)
    tab.close()
