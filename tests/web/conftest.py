import pytest
from playwright.sync_api import expect

from tests.lab.browser import chromium
from tests.lab.node import bundle_pages
from tests.web.board import PATIENCE_MS


@pytest.fixture(scope="module")
def browser():
    bundle_pages()
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as opened:
        yield opened
