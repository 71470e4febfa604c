"""Headless Chromium, and GraphiQL as a user works it."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.lab.processes import wait_for

SETTING = "TEST_CHROMIUM"
_QUIET = ("--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync")
_PATIENCE_MS = 120_000


def _executable(playwright):
    if found := os.environ.get(SETTING) or shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    own = Path(playwright.chromium.executable_path)
    if not own.exists():
        subprocess.run([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"], check=False)
    if not own.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"no browser: Playwright could not download one. Put chromium on PATH, or set {SETTING} to its path")
    return own


@contextmanager
def chromium():
    """While it is open, this thread has a running event loop: keep it no longer than one module."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_executable(playwright), args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


class GraphiQL:
    """`urls` has every address that the page or its workers asked for, and `faults` every error on its console.

    `url` is a gateway's address, or a link to its GraphiQL.
    `beside` is another GraphiQL, with which this one shares the browser's storage. `options` go to a new context.
    """

    def __init__(self, browser, url, beside=None, **options):
        self.urls, self.faults = [], []
        options = {"viewport": {"width": 1400, "height": 900}} | options
        self.context = beside.context if beside else browser.new_context(**options)
        self.context.set_default_timeout(_PATIENCE_MS)
        self.context.on("request", lambda request: self.urls.append(request.url))
        self.page = self.context.new_page()
        self.page.on("websocket", lambda socket: self.urls.append(socket.url))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        self.page.goto(url if urlsplit(url).path else f"{url}/graphql")
        self._wait_for_editor()

    def _wait_for_editor(self):
        self.page.locator(".graphiql-query-editor .view-line").first.wait_for()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()

    def reload(self):
        self.page.reload()
        self._wait_for_editor()

    def _editor(self, name, call, argument=None):
        # The editors draw only the lines in view, so their text is not in the page.
        model = "__MONACO.editor.getModels().find((model) => model.uri.path.includes(name))"
        return self.page.evaluate(f"([name, argument]) => {model}.{call}(argument ?? undefined)", [name, argument])

    def write(self, text, editor="operation"):
        self._editor(editor, "setValue", text)

    def query(self):
        return self._editor("operation", "getValue")

    def text(self, editor):
        return self._editor(editor, "getValue")

    def open_panel(self, title):
        self.page.locator(".graphiql-activity-rail").get_by_label(title).click()
        return self.page.locator(".graphiql-side-panel")

    def tabs(self):
        return self.page.locator(".graphiql-tab-button").all_inner_texts()

    def open_tab(self, title):
        self.page.locator(".graphiql-tab-button").get_by_text(title, exact=True).click()

    def wait_for_tab(self, title):
        """GraphiQL renames and saves the open tab a moment after the last keystroke."""
        expect(self.page.locator(".graphiql-tab-active")).to_contain_text(title, timeout=_PATIENCE_MS)

    def close_tab(self, title):
        tab = self.page.locator(".graphiql-tab", has=self.page.get_by_text(title, exact=True))
        tab.get_by_label("Close Tab").dispatch_event("click")  # it shows on hover, and tabs slide from under the mouse
        tab.wait_for(state="detached")

    def ask(self, query, containing):
        self.write(query)
        self.run()
        return self.reply(containing)

    def run(self):
        self.page.locator(".graphiql-query-editor .monaco-editor").click()
        self.page.keyboard.press("ControlOrMeta+Enter")

    def reply(self, containing=""):
        """What the response pane shows, once it has that text."""

        def shown():
            text = self._editor("response", "getValue")
            return containing in text and text

        return json.loads(wait_for(f"a reply with {containing!r}", shown))

    def addresses_outside(self, base):
        """Those that are not under `base`, by HTTP or by WebSocket."""
        fetched = (url for url in self.urls if urlsplit(url).scheme not in ("data", "blob"))
        return [url for url in fetched if not url.partition("://")[2].startswith(f"{base.partition('://')[2]}/")]
