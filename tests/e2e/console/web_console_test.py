"""A tour of the web console's pages, in Chromium."""

import json
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from harness.api import ABSENT_TEMPLATE, Sandbox, unique
from harness.tenants import api_for, set_limits
from harness.vms import kill_each

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b>bold"


@pytest.fixture(scope="module")
def guest(member):
    return member.create(name=f"{MARKUP}\u202e\x1b", metadata={MARKUP: MARKUP})


@pytest.fixture(scope="module")
def casualty(server, member):
    """A sandbox whose VM died under a command."""
    sandbox = member.create(name="casualty")
    sandbox.run("echo last words; exit 3")
    sandbox.do("pause")
    sandbox.do("resume")
    sandbox.command("sleep 1000", stdin=True).input(0).expect(200)
    kill_each(server.vm_pids(sandbox))
    sandbox.await_state("failed")
    return sandbox


def test_its_files_need_no_token_and_come_with_a_strict_policy(api):
    anonymous = {"Authorization": None}
    assert api.get("/", headers=anonymous).headers["Location"] == "/console"
    page = api.get("/console", headers=anonymous)
    assert page.headers.get_content_type() == "text/html"
    policy = page.headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "trusted-types 'none'"} <= set(policy)
    for absent in ("/console/absent.js", "/console/../assets.cpp", "/console/third_party/"):
        assert api.get(absent, headers=anonymous).status == 404


def test_signing_in_by_link_and_by_keyboard(tab, server, member, workspace):
    link = workspace.run("console", "--data-dir", server.data_dir).stdout.decode().strip()
    tab.page.goto(link)
    expect(tab.role("region", "Host memory")).to_be_visible()
    assert tab.page.url == f"{tab.origin}/console"
    assert tab.page.evaluate("localStorage.length") == 0
    tab.page.reload()
    tab.role("button", "Sign out").press("Enter")
    assert tab.page.evaluate("sessionStorage.length") == 0

    tab.page.keyboard.type("wrong\n")
    expect(tab.role("alert")).to_contain_text("refused the token")
    tab.page.keyboard.type(f"{member.token}\n")
    expect(tab.role("region", "Memory")).to_be_visible()
    expect(tab.role("region", "Host memory")).to_have_count(0)
    expect(tab.page.get_by_label("Tenant")).to_have_count(0)


def test_create_pause_fork_and_delete(tab, member):
    tab.sign_in(member)
    tab.role("button", "New sandbox").press("Enter")
    tab.page.keyboard.type("ancestor\n")
    state = tab.page.locator(".title .badge")
    expect(state).to_have_text("Running")
    parent = Sandbox(member, {"sandbox_id": re.search("sbx_[^/]+", tab.page.url)[0]})
    tab.role("button", "Pause").click()
    expect(state).to_have_text("Paused")
    assert parent.state == "paused"

    tab.role("button", "Fork").click()
    tab.page.keyboard.press("Enter")
    expect(tab.role("option").filter(has_text="Made 1 fork")).to_be_visible()
    (child,) = [each for each in member.list("/v1/sandboxes") if each["parent_id"] == parent.id]
    tab.role("navigation", "Sandbox").get_by_text("Forks").click()
    expect(tab.page.locator("[data-depth='0']")).to_contain_text(parent.id)
    expect(tab.page.locator("[data-depth='1']")).to_contain_text(child["id"])

    tab.go("sandboxes")
    tab.role("button", "Actions for ancestor").press("Enter")
    for key in ("ArrowUp", "Enter"):
        tab.page.keyboard.press(key)
    tab.role("dialog").get_by_role("button", name="Delete").press("Enter")
    expect(tab.row("ancestor")).to_have_count(0)
    tab.page.get_by_label("Show deleted").check()
    expect(tab.row("ancestor")).to_contain_text("Deleted")


def test_the_timeline_tells_why_a_sandbox_died_and_what_it_was(tab, member, casualty):
    tab.sign_in(member)
    tab.go(f"sandboxes/{casualty.id}")
    verdict = tab.role("region", "Why it does not run")
    expect(verdict).to_contain_text(re.compile("Failed at .*vmm_exited.*Running then:sleep 1000"))
    casualty.delete()
    expect(verdict).to_contain_text(re.compile("Failed at .*Deleted at .*Asked for by"))

    then = tab.role("region", "State at this moment").locator(".badge")
    expect(then).to_have_text("Deleted")
    tab.role("slider").press("Home")
    expect(then).to_have_text("Creating")
    tab.role("option").filter(has_text="Pause requested").click()
    tab.role("listbox").press("ArrowDown")
    expect(then).to_have_text("Paused")
    paused = next(
        event["link"]
        for event in member.list(f"{casualty.path}/history")
        if event["data"].get("state") == "paused"
    )
    expect(tab.page).to_have_url(re.compile(rf"&link={paused}$"))
    tab.page.reload()
    expect(then).to_have_text("Paused")
    tab.page.get_by_label("Go to a time").fill("2999-01-01T00:00")
    expect(then).to_have_text("Deleted")

    tab.role("option").filter(has_text="Exited 3").click()
    tab.role("link", "Output").click()
    expect(tab.role("log")).to_have_text("last words")


def test_what_users_and_guests_write_stays_text(tab, member, guest):
    tab.sign_in(member)
    tab.row(guest.id).get_by_role("link").click()
    expect(tab.page.locator("h1")).to_have_text(f"{MARKUP}\\u202e␛")
    expect(tab.role("region", "State at this moment")).to_contain_text(f"{MARKUP}={MARKUP}")
    tab.role("link", "Commands").click()
    script = rf"printf '{MARKUP}\033[2J' | tee '{MARKUP}'; echo oops >&2"
    tab.page.get_by_label("Run a shell command").fill(script)
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator(".stdout")).to_have_text(f"{MARKUP}␛[2J")
    expect(tab.page.locator(".stderr")).to_have_text("oops")
    expect(tab.page.locator(".command")).to_contain_text(f"{script}Exited 0")
    tab.role("link", "Files").click()
    tab.role("link", MARKUP).click()
    expect(tab.role("region", "Content")).to_have_text(f"{MARKUP}␛[2J")
    expect(tab.page.locator("main img, main b")).to_have_count(0)
    assert not any(url.endswith("/x") for url in tab.urls)


def test_long_output_shows_its_end(tab, member, guest):
    command = guest.command("head -c 1000000 /dev/zero | tr '\\0' '\\n'; echo end")
    command.attach().finish()
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}/commands?id={command.id}")
    expect(tab.role("log")).to_have_text("end")
    expect(tab.page.get_by_text("This is the last 256 KiB")).to_be_visible()
    assert len(tab.role("log").text_content()) == 256 * 1024


def test_a_terminal_survives_a_reload_and_is_recorded(tab, member, guest):
    tab.sign_in(member)
    screen, status = tab.open_terminal(guest)
    tab.page.keyboard.type("n=$((6*7)); echo é$n\n")
    expect(screen).to_contain_text("é42")
    tab.page.reload()
    expect(screen).to_contain_text("é42")
    tab.page.keyboard.press("Control+m")
    expect(tab.role("button", "End session")).to_be_focused()
    tab.page.keyboard.press("Tab")
    tab.page.keyboard.type("exit $n\n")
    expect(status).to_have_text("Exited 42")

    tab.role("link", "Commands").click()
    tab.row("Exited 42").get_by_role("link").click()
    expect(screen).to_contain_text("é42")


def test_a_terminal_loses_no_key_to_a_snapshot_or_a_pause(tab, member, guest):
    tab.sign_in(member)
    screen, status = tab.open_terminal(guest)
    tab.page.keyboard.type("echo $((1")
    checkpoint = guest.begin("checkpoint")
    tab.page.keyboard.type("23456", delay=50)
    assert guest.api.await_operation(checkpoint)["state"] == "succeeded"
    guest.do("pause")
    tab.page.keyboard.type("78+1")
    expect(status).to_contain_text("Keys are kept")
    guest.do("resume")
    tab.page.keyboard.type("))\n")
    expect(screen).to_contain_text("12345679")
    tab.page.keyboard.type("exit\n")
    expect(status).to_have_text("Exited 0")


def test_files_go_up_and_down_unchanged(tab, member, guest):
    guest.output_of(r"mkdir up; ln -s up link; printf odd > up/$(printf 'caf\351')")
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}/files")
    tab.role("link", "link").click()
    assert tab.download(tab.row("caf").get_by_role("button")).read_bytes() == b"odd"

    name, content = "a+b %20&é.bin", bytes(range(256)) * 100
    picker = tab.page.locator("input[type=file]")
    picker.set_input_files({"name": name, "mimeType": "text/html", "buffer": b"old"})
    expect(tab.row(name)).to_contain_text("3 B")
    picker.set_input_files({"name": name, "mimeType": "text/html", "buffer": content})
    tab.role("button", "Replace").click()
    expect(tab.row(name)).to_contain_text("25 KiB")
    tab.role("link", name).click()
    expect(tab.page.get_by_text("This file is not text")).to_be_visible()
    assert tab.download(tab.role("button", f"Download {name}")).read_bytes() == content


def test_an_auditor_gets_proof_and_no_controls(tab, server, tenant, guest, workspace):
    tab.sign_in(api_for(server, tenant, "auditor"))
    expect(tab.row(guest.id)).to_be_visible()
    expect(tab.page.locator("main button:visible")).to_have_count(0)
    tab.go("templates")
    expect(tab.row("seed:latest")).to_be_visible()
    expect(tab.page.locator("main button:visible")).to_have_count(0)
    tab.go(f"sandboxes/{guest.id}")
    tabs = tab.role("navigation", "Sandbox").get_by_role("link")
    expect(tabs).to_have_text(["Timeline", "Commands", "Forks"])
    expect(tab.page.locator(".heading button")).to_have_text(["Export audit"])

    tab.role("button", "Export audit").click()
    exports = [tab.download(tab.role("button", "Download"))]
    tab.go("audit")
    exports.append(tab.download(tab.role("button", "Download")))
    key = tab.download(tab.role("button", "Save the public key"))
    for export in exports:
        assert guest.id in export.read_text()
        assert workspace.run("audit", "verify", export, "--key", key).returncode == 0


def test_an_operator_chooses_a_tenant_and_is_told_of_refusals(tab, server, api):
    tenant = f"full-{unique()[:8]}"
    stillborn = api_for(server, tenant).begin_create(template=ABSENT_TEMPLATE)
    stillborn.await_create()
    set_limits(server, tenant, sandboxes=1)
    tab.sign_in(api)
    tab.go(f"sandboxes/{stillborn.id}")
    expect(tab.role("alert")).to_contain_text("could not be loaded")
    tab.page.locator("#tenant").select_option(tenant)
    expect(tab.page.locator(".title .badge")).to_have_text("Failed")
    tab.go("sandboxes")
    expect(tab.row(stillborn.id)).to_contain_text("Failed")
    expect(tab.role("region", "Sandboxes")).to_contain_text("1 of 1")
    expect(tab.page.locator("#tenant")).to_contain_text("default")
    tab.role("button", "New sandbox").click()
    tab.page.keyboard.press("Enter")
    expect(tab.role("dialog").get_by_role("alert")).to_contain_text("sandboxes is 1,")
    stillborn.delete()


def test_thousands_of_sandboxes_and_events_draw_few_rows(tab, member, guest):
    """The lists are real answers, multiplied on their way to the browser."""

    def multiply(path, make):
        def answer(route):
            if route.request.headers["accept"] == "text/event-stream":
                return route.abort()
            start = int(re.search(r"cursor=(\d+)|$", route.request.url)[1] or 0)
            items = [make(number) for number in range(start, start + 1000)]
            page = {"data": items, "next_cursor": str(start + 1000) if start < 4000 else None}
            return route.fulfill(body=json.dumps(page))

        tab.page.route(lambda url: urlsplit(url).path == path, answer)

    sandbox, created = guest.read(), member.list(f"{guest.path}/history")
    event = next(each for each in created if each["type"] == "sandbox.state_reached")
    multiply("/v1/sandboxes", lambda n: sandbox | {"id": f"sbx_{n}", "name": f"agent-{n}"})
    multiply(f"{guest.path}/history", lambda n: event | {"link": n + 1})

    tab.sign_in(member)
    tab.role("button", "Next").click()
    expect(tab.page.locator(".pager")).to_contain_text("51\u2013100 of 5,000")
    tab.page.keyboard.type("/agent-4321")
    expect(tab.page.locator("tbody a")).to_have_text(["agent-4321"])

    tab.go(f"sandboxes/{guest.id}")
    selected = tab.role("listbox").locator("[aria-selected=true]")
    expect(selected).to_have_attribute("aria-posinset", "5000")
    expect(selected).to_be_in_viewport()
    assert tab.role("listbox").get_by_role("option").count() < 50
    tab.role("listbox").press("Home")
    expect(selected).to_have_attribute("aria-posinset", "1")
    expect(tab.role("alert")).to_contain_text("cannot be reached")
