"""The board as a user works it."""

import re
from contextlib import contextmanager
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.sync_api import expect

from tests.lab.node import ROOT, packages

PATIENCE_MS = 90_000
DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 800}


class Board:
    """`urls` has every address that the page asked for, and `faults` every error on its console."""

    def __init__(self, context, url):
        self.url, self.urls, self.faults = url, [], []
        self.page = context.new_page()
        self.main = self.page.get_by_role("main")
        self.dialog = self.page.get_by_role("dialog")
        self.page.on("request", lambda request: self.urls.append(request.url))
        self.page.on("websocket", lambda socket: self.urls.append(socket.url))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))

    def open(self, screen="", **view):
        self.page.goto(f"{self.url}/board/{screen}?{urlencode(view, doseq=True)}".removesuffix("?"))

    def has_view(self, view):
        """Waits until the address holds just this view. A dialog, for one, is gone before its `close` event comes."""
        wanted = {name: [value] for name, value in view.items()}
        self.page.wait_for_url(lambda url: parse_qs(urlsplit(url).query) == wanted, wait_until="commit")

    def press(self, name):
        self.page.get_by_role("button", name=name).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def search(self, text, label="Search"):
        self.page.get_by_role("searchbox", name=label).fill(text)
        self.page.keyboard.press("Enter")

    def shows(self, *texts):
        for text in texts:
            expect(self.main).to_contain_text(text)

    def lists(self, *names):
        """Waits until the table has just these rows."""
        expect(self.page.get_by_role("rowheader")).to_have_text(list(names))

    def row(self, name):
        return self.page.get_by_role("row").filter(has=self.page.get_by_role("rowheader", name=name, exact=True))

    def entry(self, text):
        return self.page.locator(".entry").filter(has_text=text).first

    def wait_until_read(self):
        expect(self.page.get_by_role("heading", level=1)).to_be_attached()
        expect(self.main).not_to_contain_text(re.compile("Reading [^…]*…"))

    def serious_violations(self):
        """What axe-core finds. The page's policy does not apply to a script that the test evaluates."""
        self.page.evaluate((packages(ROOT / "tests/node") / "axe-core/axe.min.js").read_text() + ";null")
        found = self.page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
        serious = (each for each in found if each["impact"] in ("serious", "critical"))
        return {each["id"]: [node["html"] for node in each["nodes"][:3]] for each in serious}


@contextmanager
def open_board(browser, url, **options):
    """Fails if the page has thrown, has broken its content security policy, or has asked for anything outside `url`."""
    with browser.new_context(**{"viewport": DESKTOP} | options) as context:
        context.set_default_timeout(PATIENCE_MS)
        board = Board(context, url)
        yield board
        own = url.partition("://")[2] + "/"
        assert [each for each in board.urls if not each.partition("://")[2].startswith(own)] == []
        assert [fault for fault in board.faults if not re.match("Failed to load|WebSocket", fault)] == []
