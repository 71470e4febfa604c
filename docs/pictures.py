"""Takes the README's pictures from a running demo, and writes them to docs/images/. `make pictures` runs it."""

from pathlib import Path

from playwright.sync_api import Browser

from tests.lab.browser import GraphiQL, chromium
from tests.lab.node import bundle_graphiql
from tests.running import serving

IMAGES = Path(__file__).with_name("images")


def graphiql(browser: Browser, url: str, path: Path) -> None:
    """GraphiQL, with the Incident example and its reply."""
    with GraphiQL(browser, url, viewport={"width": 1280, "height": 880}, color_scheme="dark") as ide:
        ide.open_tab("Incident")
        ide.run()
        ide.reply("shop-checkout")
        ide.page.locator(".graphiql-query-editor .view-line span span:nth-child(3)").first.wait_for()  # coloured
        ide.page.locator(".graphiql-top-bar-divider").click()  # takes the cursor out of the editor
        ide.page.screenshot(path=path, animations="disabled")


PICTURES = {"graphiql.png": graphiql}


def main() -> None:
    bundle_graphiql()
    with serving(demo=True) as demo, chromium() as browser:
        for name, take in PICTURES.items():
            take(browser, demo.url, IMAGES / name)
            print(IMAGES / name)


if __name__ == "__main__":
    main()
