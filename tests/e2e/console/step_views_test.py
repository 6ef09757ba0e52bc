"""Steps on the console's timeline."""

import re

import pytest
from playwright.sync_api import expect

from harness.api import Sandbox
from harness.files import Files
from harness.tenants import api_for

pytestmark = pytest.mark.slow

MARKUP = "<b>bold"


@pytest.fixture(scope="module")
def stepped(member):
    """Step 1 follows a command, and 2 a write. Step 3 has been deleted, and 4 is the current."""
    sandbox = member.create(name="stepped", steps=True)
    sandbox.run(f"echo '{MARKUP}' > file; exit 3")
    Files(sandbox).write(f"/tmp/{MARKUP}", b"").expect(200)
    sandbox.output_of("echo second > file")
    sandbox.output_of("echo third | tee file")
    assert sandbox.current_step() == 4
    member.request("DELETE", f"{sandbox.path}/steps/3").expect(200)
    return sandbox


def choose_step(tab, number):
    tab.role("listbox").get_by_text(f"Step {number}", exact=True).click()
    panel = tab.role("region", "Step")
    expect(panel.get_by_role("heading", level=2)).to_have_text(f"Step {number}")
    return panel


def test_the_create_form_turns_steps_on(tab, member):
    tab.sign_in(member)
    tab.role("button", "New sandbox").click()
    tab.page.get_by_label("Take steps").select_option("on")
    tab.submit_dialog("Create")
    expect(choose_step(tab, 0)).to_contain_text("The sandbox's start")


def test_an_auditor_sees_what_ended_a_step_and_its_network_requests(tab, server, tenant, stepped):
    """A guest here has no network to use, so a look-up is put into the history on its way."""

    def add_look_up(route):
        page = route.fetch().json()
        started = next(each for each in page["data"] if each["type"] == "session.started")
        attempt = {"name": "denied.example", "address": "", "port": 0, "allowed": False, "count": 1}
        started["type"] = "sandbox.network_observed"
        started["data"] = {"attempts": [attempt], "other_allowed": 0, "other_denied": 0}
        route.fulfill(json=page)

    tab.page.route(re.compile(r"/history\?limit"), add_look_up)
    tab.sign_in(api_for(server, tenant, "auditor"))
    tab.go(f"sandboxes/{stepped.id}?show=steps")
    with tab.page.expect_response(re.compile("/steps/1$")):
        panel = choose_step(tab, 1)
    expect(panel).to_contain_text(f"echo '{MARKUP}' > file; exit 3Exited 3")
    expect(panel).to_contain_text(re.compile(r"B own, .*B shared.*Denied: denied\.example"))
    expect(panel.get_by_role("listitem")).to_contain_text(["made /home/user/file"])
    expect(panel.locator("button, summary")).to_have_count(0)
    expect(choose_step(tab, 2)).to_contain_text(re.compile(f"/tmp/{MARKUP}.*NetworkNone"))
    expect(tab.page.locator("main b")).to_have_count(0)


def test_a_step_shows_its_programs_and_its_diff(tab, member, stepped):
    tab.sign_in(member)
    tab.go(f"sandboxes/{stepped.id}?show=steps")
    panel = choose_step(tab, 4)
    shell, child = (panel.locator(f"li[aria-level='{level}']") for level in (1, 2))
    expect(shell).to_contain_text("user · exit 0")
    expect(child).to_contain_text(re.compile("^tee file.*changed /home/user/file$"))
    panel.get_by_text("Diff from step 2").click()
    expect(panel.locator(".hunks :is(.bad, .good)")).to_have_text([f"-{MARKUP}", "+third"])
    expect(tab.page.locator("main b")).to_have_count(0)


def test_a_kept_step_can_be_pinned_forked_and_rewound_to(tab, member, stepped):
    tab.sign_in(member)
    tab.go(f"sandboxes/{stepped.id}?show=steps")
    panel = choose_step(tab, 3)
    expect(panel).to_contain_text("No longer kept")
    expect(panel.get_by_role("button")).to_have_count(0)

    choose_step(tab, 1)
    for verb, opposite in (("Pin", "Unpin"), ("Unpin", "Pin")):
        tab.role("button", verb).click()
        expect(tab.role("button", opposite)).to_be_focused()
        assert stepped.steps()[1]["pinned"] == (verb == "Pin")

    tab.role("button", "Fork from here").click()
    tab.submit_dialog("Fork from here")
    expect(tab.toast("1 of 1 copy started")).to_be_visible()
    (copy,) = (each for each in member.list("/v1/sandboxes") if each["parent_id"] == stepped.id)
    assert Sandbox(member, {"sandbox_id": copy["id"]}).output_of("cat file") == MARKUP

    tab.role("button", "Rewind").click()
    tab.submit_dialog("Rewind")
    expect(tab.toast("Rewound stepped")).to_be_visible()
    assert stepped.output_of("cat file") == MARKUP
    tab.page.get_by_label("Kind of event").select_option("lifecycle")
    tab.role("searchbox").fill("to step 1")
    expect(tab.role("listbox").get_by_role("option")).to_contain_text(["Rolled back"])
