"""Takes the README's pictures from a running demo, and writes them to docs/images/. `make pictures` runs it."""

import io
import re
from pathlib import Path

from playwright.sync_api import Browser, expect
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from tests.cli.program import run, run_on_terminal
from tests.lab.browser import GraphiQL, chromium
from tests.lab.node import bundle_pages
from tests.running import serving
from tests.web.board import PATIENCE_MS, open_board

IMAGES = Path(__file__).with_name("images")
_COLUMNS = 136
_ERASE_LINE = "\r\x1b[K"  # ends the progress line of a slow answer
_THEME = TerminalTheme(
    background=(13, 17, 23),
    foreground=(230, 237, 243),
    normal=[
        (72, 79, 88),
        (255, 123, 114),
        (63, 185, 80),
        (210, 153, 34),
        (88, 166, 255),
        (188, 140, 255),
        (57, 197, 207),
        (177, 186, 196),
    ],
)
_PAGE = """<pre style="display: inline-block; margin: 0; padding: 16px 20px; color: {foreground};
background: {background}; font: 15px/1.3 'DejaVu Sans Mono', Menlo, monospace">{code}</pre>"""


def fleet(browser: Browser, url: str, path: Path) -> None:
    with open_board(browser, url, viewport={"width": 1400, "height": 620}) as board:
        board.open()
        board.shows("shop-checkout", "Any project")
        board.page.get_by_text("Connected").wait_for()
        board.page.screenshot(path=path)


def app(browser: Browser, url: str, path: Path) -> None:
    """The Degraded app, with the diff of its last deploy."""
    with open_board(browser, url, viewport={"width": 1400, "height": 860}, color_scheme="dark") as board:
        board.open("app", id="GitOpsApp:demo/argocd/shop-checkout")
        board.entry("Deploy #1").get_by_role("button", name="Diff").click()
        board.wait_until_read()
        board.page.screenshot(path=path)


def graphiql(browser: Browser, url: str, path: Path) -> None:
    """GraphiQL, with the Incident example and its reply."""
    with GraphiQL(browser, url, viewport={"width": 1280, "height": 880}, color_scheme="dark") as ide:
        ide.open_tab("Incident")
        ide.run()
        ide.reply("shop-checkout")
        ide.page.locator(".graphiql-query-editor .view-line span span:nth-child(3)").first.wait_for()  # coloured
        ide.page.locator(".graphiql-top-bar-divider").click()  # takes the cursor out of the editor
        ide.page.screenshot(path=path, animations="disabled")


def terminal(browser: Browser, url: str, path: Path) -> None:
    """What the installed program writes to a terminal about the Degraded app, and about its fix."""
    staged = run("changes", "shop-checkout-staging", "--limit=1", GATEWAY_URL=url).stdout
    fix = re.findall(r"commit +(\w+)", staged)[0]
    screen = Console(file=io.StringIO(), record=True, width=_COLUMNS)
    for command in "show shop-checkout", f"services shop-checkout --commit {fix}":
        written = run_on_terminal(*command.split(), GATEWAY_URL=url).rpartition(_ERASE_LINE)[2]
        screen.print(Text.assemble(("$ ", "blue"), (f"gitops-gateway {command}", "bold")))
        screen.print(Text.from_ansi(written))
    with browser.new_page() as page:
        page.set_content(screen.export_html(theme=_THEME, code_format=_PAGE, inline_styles=True))
        page.locator("pre").screenshot(path=path)


PICTURES = {"board.png": fleet, "board-app.png": app, "graphiql.png": graphiql, "terminal.png": terminal}


def main() -> None:
    bundle_pages()
    expect.set_options(timeout=PATIENCE_MS)
    with serving(demo=True) as demo, chromium() as browser:
        for name, take in PICTURES.items():
            take(browser, demo.url, IMAGES / name)
            print(IMAGES / name)


if __name__ == "__main__":
    main()
