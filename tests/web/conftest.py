import pytest
from playwright.sync_api import expect

from tests.lab.browser import GraphiQL, chromium
from tests.lab.node import bundle_pages
from tests.running import serving
from tests.web.board import PATIENCE_MS


@pytest.fixture(scope="module")
def browser():
    bundle_pages()
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def demo():
    with serving(demo=True) as client:
        yield client


@pytest.fixture
def ide(browser, demo):
    with GraphiQL(browser, demo.url) as opened:
        yield opened
