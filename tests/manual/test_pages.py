"""Checks the pages under docs/: their links, their GraphQL, and the examples that open them."""

import importlib.util
import json
import re

import graphql
import pytest

from gateway.graph.schema import schema
from tests.fleet.manifests import names
from tests.manual.pages import DOCS, EXAMPLES, PAGES, blocks_in
from tests.running import serving

ROOT = DOCS.parent
MARKDOWN = [*PAGES, *sorted(ROOT.glob("*.md")), ROOT / "web/README.md"]


@pytest.fixture(scope="module")
def client():
    with serving(demo=True) as client:
        yield client


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)$", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", MARKDOWN, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors(target), name


def test_the_index_lists_every_page():
    listed = {DOCS / name for name in re.findall(r"\]\(([^)#]*)", prose(DOCS / "README.md"))}
    assert set(PAGES) - listed == {DOCS / "README.md"}


def test_every_page_that_the_source_names_exists():
    patterns = ("gateway/**/*.py", "bench/**/*.py", "deploy/*", "deploy/chart/**/*", "web/*/src/**/*")
    sources = [path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file()]
    named = {name for path in sources for name in re.findall(rb"\bdocs/([\w/-]+\.md)", path.read_bytes())}
    assert b"ledger.md" in named
    assert [name for name in named if not (DOCS / name.decode()).exists()] == []


def test_every_package_that_the_manual_names_exists():
    named = {name for page in PAGES for name in re.findall(r"`(gateway(?:\.[a-z_]+)+)`", prose(page))}
    assert "gateway.compare" in named
    assert [name for name in named if not importlib.util.find_spec(name)] == []


def test_every_operation_has_a_name_of_its_own():
    blocks = [block for page in PAGES if page.name != "developing.md" for block in blocks_in(page, "graphql")]
    assert [block for block in blocks if not block.startswith("type ")] == list(EXAMPLES.values())


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_is_valid(name):
    assert graphql.validate(schema._schema, graphql.parse(EXAMPLES[name])) == []


def test_every_query_is_run_by_a_test():
    run = {name for path in ROOT.glob("tests/**/*.py") for name in re.findall(r'EXAMPLES\["(\w+)"', path.read_text())}
    assert {name for name, text in EXAMPLES.items() if text.startswith("query")} == run


def test_the_example_of_values_names_the_file_that_set_the_tag(client):
    (app,) = client.data(EXAMPLES["ValueOrigin"])["nodes"]
    assert (app["name"], app["helmValues"]["origin"]) == ("shop-checkout", "teams/shop/checkout.yaml")


def test_the_example_of_application_sets_gives_the_printed_answer(client):
    (printed,) = blocks_in("application-sets.md", "json")
    assert client.data(EXAMPLES["GeneratorValues"])["appSetValues"] == json.loads(printed)


def test_the_example_of_palette_finds_a_counterpart(client):
    assert client.data(EXAMPLES["Counterpart"])["palette"]["profile"] == {"name": "checkout", "version": "2.0.1"}


def test_the_first_example_finds_the_degraded_app(client):
    assert names(client.data(EXAMPLES["Degraded"])) == ["shop-checkout"]
