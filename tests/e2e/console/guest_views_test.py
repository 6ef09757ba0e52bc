"""The console's views of a guest's commands and files."""

import re
import tarfile

import pytest
from playwright.sync_api import expect

from harness.files import Files
from harness.vms import kill_each

pytestmark = pytest.mark.slow


def test_pasted_lines_run_as_pasted_and_their_breaks_show(tab, member, guest):
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}/commands")
    tab.page.get_by_label("Run a shell command").focus()
    tab.page.keyboard.insert_text("echo one # harmless\necho two\ntouch 'line\nbreak'")
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator(".command .badge")).to_have_text("Exited 0")
    expect(tab.role("log")).to_have_text(re.compile(r"^one\ntwo\n$"))
    tab.role("link", "All commands").click()
    expect(tab.row("harmless↵echo two")).to_be_visible()
    tab.role("link", "Files").click()
    expect(tab.role("link", "line↵break")).to_be_visible()


def test_colour_codes_vanish_wherever_they_are_cut(tab, member, guest):
    script = r"echo a b c | grep --color=always b; printf 'x\033[3'; read _; printf '1my\r'; "
    command = guest.command(script + r"read _; printf '\nz\033['", stdin=True)
    command.input(0).expect(200)
    stream = command.attach().read_until_stdout(b"x\033[3")
    command.input(0, b"\n").expect(200)
    stream.read_until_stdout(b"y\r")
    command.input(1, b"\n").expect(200)
    stream.finish()
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}/commands?id={command.id}")
    expect(tab.role("log")).to_have_text(re.compile(r"^a b c\nxy\nz␛\[$"))


def test_four_windows_follow_a_command_and_can_kill_it(tab, member, guest):
    command = guest.command("echo waiting; read _; echo more; sleep 1000", stdin=True)
    command.input(0).expect(200)
    command.attach().read_until_stdout(b"waiting")
    url = f"{tab.origin}/console#/sandboxes/{guest.id}/commands?id={command.id}"
    windows = []
    for _ in range(4):
        windows.append(tab.new_window(member, url))
        expect(windows[-1].role("log")).to_have_text("waiting")
    command.input(0, b"\n").expect(200)
    expect(windows[-1].role("log")).to_have_text("waiting more")
    windows[0].role("button", "Kill").click()
    for window in windows:
        expect(window.page.locator(".command .badge")).to_have_text("Killed by signal 9")


def test_an_upload_asks_before_it_replaces_a_file_that_was_not_listed(tab, member, guest):
    files = Files(guest)
    folder = files.new_folder()
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}/files?path={folder}")
    expect(tab.page.get_by_text("This folder is empty")).to_be_visible()
    files.write(f"{folder}/early", b"").expect(200)
    tab.role("button", "Refresh").click()
    expect(tab.row("early")).to_be_visible()

    files.write(f"{folder}/late", b"theirs").expect(200)
    tab.page.locator("input[type=file]").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": b"mine"} for name in ("late", "new")]
    )
    expect(tab.role("dialog")).to_contain_text("already has late.")
    assert (files.content(f"{folder}/late"), files.content(f"{folder}/new")) == (b"theirs", b"mine")
    tab.submit_dialog("Replace")
    expect(tab.toast("Uploaded late")).to_be_visible()
    assert files.content(f"{folder}/late") == b"mine"


def test_a_link_to_a_folder_downloads_as_an_archive(tab, member, guest):
    guest.output_of("mkdir real; echo inside > real/file; ln -s real shortcut")
    tab.sign_in(member)
    tab.go(f"sandboxes/{guest.id}/files")
    with tarfile.open(tab.download(tab.role("button", "Download shortcut"))) as archive:
        contents = [archive.extractfile(each).read() for each in archive if each.isfile()]
    assert contents == [b"inside\n"]


def test_the_banner_and_the_moment_before_a_crash_name_all_that_ran(tab, server, member):
    sandbox = member.create()
    commands = [sandbox.command(f"sleep {1000 + number}", stdin=True) for number in range(12)]
    for command in commands:
        command.input(0).expect(200)
    kill_each(server.vm_pids(sandbox))
    sandbox.await_state("failed")
    tab.sign_in(member)
    tab.go(f"sandboxes/{sandbox.id}?show=lifecycle")
    tab.role("option").filter(has_text="Failed").click()
    tab.page.get_by_label("Kind of event").select_option("key")
    tab.role("listbox").press("ArrowUp")
    expect(tab.role("region", "State at this moment").locator(".badge")).to_have_text("Running")
    for name in ("Why it does not run", "State at this moment"):
        region = tab.role("region", name)
        region.get_by_text("and 2 more").click()
        expect(region.get_by_role("link", name="sleep")).to_have_count(12)
