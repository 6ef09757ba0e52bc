"""The console's addresses, focus and layout. These tests need no VM."""

import re

import pytest
from playwright.sync_api import expect

from harness.api import ABSENT_TEMPLATE

pytestmark = pytest.mark.slow


def record(member, name, **metadata):
    sandbox = member.begin_create(template=ABSENT_TEMPLATE, name=name, metadata=metadata)
    sandbox.await_create()
    return sandbox


def test_a_members_link_to_a_moment_works_for_an_operator(tab, api, tenant, member):
    sandbox = record(member, "shared")
    tab.sign_in(member)
    tab.go(f"sandboxes/{sandbox.id}")
    tab.role("option").filter(has_text="Created").click()
    expect(tab.page).to_have_url(re.compile("link="))
    window = tab.new_window(api, tab.page.url)
    expect(window.role("region", "State at this moment")).to_contain_text("Creating")
    expect(window.page.locator("#tenant")).to_have_value(tenant)
    assert window.page.url == tab.page.url

    window.role("button", "Sign out").click()
    window.page.goto(tab.page.url)
    ticket = api.post("/admin/api/v1/tokens:link").expect(201)["ticket"]
    window.page.goto(f"{tab.origin}/console#ticket={ticket}")
    expect(window.role("region", "State at this moment")).to_contain_text("Creating")


def test_a_search_finds_labels_and_stays_in_the_address(tab, member):
    record(member, "live", env="prod")
    record(member, "other", env="test", team="prod")
    tab.sign_in(member)
    tab.role("searchbox").fill("env=prod")
    tab.page.get_by_label("State").select_option("failed")
    tab.page.get_by_label("Show deleted").check()
    for go_back in (tab.page.go_back, tab.page.locator("a.back").click):
        tab.role("link", "live").click()
        expect(tab.role("heading", "live")).to_be_visible()
        go_back()
        expect(tab.page.locator("tbody tr")).to_contain_text(["env=prod"])
        expect(tab.page.locator("tbody a")).to_have_text(["live"])
        expect(tab.page.get_by_label("State")).to_have_value("failed")
        expect(tab.page.get_by_label("Show deleted")).to_be_checked()


def test_the_focus_stays_near(tab, api, tenant, member):
    record(member, "row-below")
    record(member, "row-above")
    tab.sign_in(api)
    tenants = tab.page.locator("#tenant")
    tenants.focus()
    tenants.select_option(tenant)
    expect(tab.row("row-above")).to_be_visible()
    expect(tenants).to_be_focused()

    tab.role("button", "Actions for row-above").press("Enter")
    tab.role("menuitem", "Delete").press("Enter")
    tab.role("dialog").get_by_role("button", name="Delete").press("Enter")
    expect(tab.role("button", "Actions for row-below")).to_be_focused()


def test_narrow_windows_show_names_with_actions_and_whole_dates(tab, member):
    sandbox = record(member, "narrow")
    tab.sign_in(member)
    is_cut = """field => {
        const whole = field.cloneNode();
        whole.style.cssText = "position: absolute; width: max-content";
        field.after(whole);
        const needed = whole.offsetWidth;
        whole.remove();
        return field.offsetWidth < needed || field.getBoundingClientRect().right > innerWidth;
    }"""
    for width in (390, 1024):
        tab.page.set_viewport_size({"width": width, "height": 1400})
        tab.go("sandboxes")
        expect(tab.role("link", "narrow")).to_be_in_viewport(ratio=0.99)
        expect(tab.role("button", "Actions for narrow")).to_be_in_viewport(ratio=0.99)
        for route, label in (("audit", "Until"), (f"sandboxes/{sandbox.id}", "Go to a time")):
            tab.go(route)
            assert not tab.page.get_by_label(label).evaluate(is_cut), (width, label)
