"""Headless Chromium on a server's web console."""

import contextlib
import copy
import os
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from harness.waiting import DEADLINE_SECONDS

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def open_browser():
    program = os.environ.get("AIRLOCK_TEST_CHROMIUM") or shutil.which("chromium")
    assert program, "chromium is missing: run scripts/test"
    expect.set_options(timeout=DEADLINE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


class Tab:
    """A fresh profile, which notes all that the console must never do."""

    def __init__(self, browser, api):
        self.origin = api.settings["SPACE_API_URL"]
        self.context = browser.new_context(viewport={"width": 1360, "height": 850})
        self.context.set_default_timeout(DEADLINE_SECONDS * 1000)
        self.urls = []
        self.faults = []
        self.context.on("request", lambda request: self.urls.append(request.url))
        self.page = self._new_page()

    def _new_page(self):
        page = self.context.new_page()
        page.on("websocket", lambda socket: self.urls.append("http" + socket.url[2:]))
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._note_error)
        return page

    def new_window(self, api, url):
        """Another window of this profile, which opens `url` and is then asked for a token."""
        window = copy.copy(self)
        window.page = self._new_page()
        window.page.goto(url)
        window.enter_token(api)
        return window

    def enter_token(self, api):
        self.page.get_by_label("API token").fill(api.token)
        self.page.keyboard.press("Enter")

    def _note_error(self, message):
        # The console handles the API's refusals. What a policy refuses is a fault.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def sign_in(self, api):
        ticket = api.post("/admin/api/v1/tokens:link").expect(201)["ticket"]
        self.page.goto(f"{self.origin}/console#ticket={ticket}")
        expect(self.role("heading", "Sandboxes").first).to_be_visible()

    def go(self, route):
        self.page.goto(f"{self.origin}/console#/{route}")

    def role(self, role, name=None):
        return self.page.get_by_role(role, name=name, exact=True)

    def row(self, text):
        return self.page.locator("tbody tr").filter(has_text=text)

    def toast(self, text):
        return self.page.locator(".toast").filter(has_text=text)

    def submit_dialog(self, verb):
        self.role("dialog").get_by_role("button", name=verb, exact=True).click()

    def open_terminal(self, sandbox):
        """Returns its screen and its status."""
        self.go(f"sandboxes/{sandbox.id}/terminal")
        self.role("button", "Open a terminal").click()
        status = self.page.locator(".terminal-card .badge")
        expect(status).to_have_text("Connected")
        return self.page.locator(".xterm-rows"), status

    def download(self, button):
        with self.page.expect_download() as started:
            button.click()
        return Path(started.value.path())

    def close(self):
        cookies = self.context.cookies()
        self.context.close()
        assert cookies == []
        assert self.faults == []
        assert [url for url in self.urls if not url.startswith(f"{self.origin}/")] == []
        assert [url for url in self.urls if "alk_" in url or "dpt_" in url] == []
