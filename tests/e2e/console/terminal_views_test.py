"""The console's terminals, live and recorded."""

import re

import pytest
from playwright.sync_api import expect

from harness.guest import MIB
from harness.sockets import Session

pytestmark = pytest.mark.slow


def test_a_record_keeps_what_was_cleared(tab, member, guest):
    tab.sign_in(member)
    _, status = tab.open_terminal(guest)
    clear = r"printf '\033[H\033[2J\033[3J'"
    tab.page.keyboard.type(f"echo before$((6*7)); {clear}; echo after$((6*7)); exit 7\n")
    expect(status).to_have_text("Exited 7")
    tab.role("link", "Commands").click()
    tab.row("Exited 7").get_by_role("link").click()
    screen = tab.page.locator(".xterm-rows")
    expect(screen).to_contain_text("after42")
    tab.page.locator(".xterm-helper-textarea").press("Shift+PageUp")
    expect(screen).to_contain_text("before42")
    tab.page.get_by_label("Plain text").check()
    expect(tab.role("log")).to_contain_text(re.compile(r"\nbefore42\nafter42\n"))
    expect(tab.role("log")).not_to_contain_text("␛")


def test_a_record_is_drawn_at_the_sizes_that_it_had(tab, member, guest):
    script = r"read _; printf '\033[70Gfar\033[1Gnear\n'"
    size = {"cols": 20, "rows": 5}
    session = Session(guest, "terminal", command=["sh", "-c", script], size=size)
    terminal = session.attach()
    terminal.send("resize", cols=100, rows=10)
    terminal.type(b"\n")
    terminal.read_until_output(b"near")
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}/commands?id={session.id}")
    rows = tab.page.locator(".xterm-rows > div")
    expect(rows).to_have_count(10)
    expect(rows.nth(1)).to_have_text(re.compile(r"^near\s{65}far"))


def test_a_second_viewer_gets_the_recent_screen_and_gives_the_size_back(tab, member, guest):
    tab.sign_in(member)
    screen, status = tab.open_terminal(guest)
    tab.page.keyboard.type(f"size=$(stty size); head -c {3 * MIB} /dev/zero; echo end$((6*7))\n")
    expect(screen).to_contain_text("end42")

    window = tab.new_window(member, tab.page.url)
    window.page.set_viewport_size({"width": 900, "height": 700})
    expect(window.page.locator(".xterm-rows")).to_contain_text("end42")
    offset = int(re.findall(r"output_offset=(\d+)", " ".join(tab.urls))[-1])
    assert 2 * MIB < offset < 3 * MIB
    wait = 'until [ "$(stty size)" {} "$size" ]; do sleep 0.1; done; echo {}$?'.format
    window.page.keyboard.type(f"{wait('!=', 'small')}; {wait('=', 'same')}\n")
    expect(screen).to_contain_text("small0")
    window.page.close()
    expect(screen).to_contain_text("same0")

    guest.do("kill")
    tab.page.reload()
    guest.do("start")
    expect(status).to_have_text("Ended: the sandbox was stopped")
