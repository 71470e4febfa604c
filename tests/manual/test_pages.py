"""Checks the pages under docs/: their links, their GraphQL, and the examples that open them."""

import json
import re

import graphql
import pytest

from gateway.graph.schema import schema
from tests.fleet.manifests import names
from tests.manual.pages import DOCS, queries_in
from tests.running import serving

PAGES = sorted(page.name for page in DOCS.glob("*.md"))


@pytest.fixture(scope="module")
def client():
    with serving(demo=True) as client:
        yield client


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)$", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "../README.md"])
def test_every_link_leads_to_a_file_and_a_heading(page):
    path = DOCS / page
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize(
    "page", ["querying.md", "values.md", "application-sets.md", "palette.md", "writes.md", "ledger.md"]
)
def test_every_example_is_valid(page):
    examples = queries_in(page)
    assert examples
    assert [error for text in examples for error in graphql.validate(schema._schema, graphql.parse(text))] == []


def test_the_example_of_values_names_the_file_that_set_the_tag(client):
    (app,) = client.data(queries_in("values.md")[0])["nodes"]
    assert (app["name"], app["helmValues"]["origin"]) == ("shop-checkout", "teams/shop/checkout.yaml")


def test_the_example_of_application_sets_gives_the_printed_answer(client):
    printed = re.search(r"```json\n(.*?)```", (DOCS / "application-sets.md").read_text(), re.DOTALL)[1]
    assert client.data(queries_in("application-sets.md")[0])["appSetValues"] == json.loads(printed)


def test_the_example_of_palette_finds_a_counterpart(client):
    assert client.data(queries_in("palette.md")[0])["palette"]["profile"] == {"name": "checkout", "version": "2.0.1"}


def test_the_first_example_of_querying_finds_the_degraded_app(client):
    assert names(client.data(queries_in("querying.md")[0])) == ["shop-checkout"]
