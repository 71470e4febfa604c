import pytest

from tests.lab.browser import chromium
from tests.lab.node import bundle_pages


@pytest.fixture(scope="module")
def browser():
    bundle_pages()
    with chromium() as opened:
        yield opened
