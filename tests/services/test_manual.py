"""Runs the examples in docs/services.md on the demo."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.fleet.manifests import names
from tests.running import serving
from tests.test_recipes import DOCS, queries_in, rows

SERVICE, COUNTS, METRICS, COMPARISON, BACKSTAGE = queries_in("services.md")


@pytest.fixture(scope="module")
def demo():
    with serving(demo=True) as client:
        yield client


def test_the_queries(demo):
    assert rows(demo.data(SERVICE)["environments"], "name") == [("dev",), ("staging",), ("prod",)]
    counts = demo.reply(COUNTS)["data"]
    assert rows(counts["unwell"], "value", "count") == [("shop-checkout", 1)]
    assert rows(counts["environments"], "value") == [("prod",), ("dev",), ("staging",), (None,)]
    assert ("shop", 6) in rows(counts["teams"], "value", "count")
    changes = demo.data(COMPARISON)
    assert rows(changes["commits"], "message") == [("Release shop/storefront 3.10.0",)]
    assert (changes["removedCommits"], changes["complete"]) == ([], True)


def test_delivery_by_environment(demo):
    report = demo.data(METRICS, since=(datetime.now(UTC) - timedelta(hours=1)).isoformat())
    assert rows(report["rows"], "group", "deploys") == [("dev", 1), ("prod", 1), ("staging", 1)]


def test_each_backstage_annotation_leads_to_apps(demo):
    filters = re.findall(r"^\| `.*` \| `(\{.*\})` \|$", (DOCS / "services.md").read_text(), re.MULTILINE)
    before_prod = ["shop-checkout-dev", "shop-checkout-staging"]
    assert [names(demo.data(BACKSTAGE, where=json.loads(where))) for where in filters] == [
        ["shop-checkout", *before_prod],
        ["shop-checkout"],
        before_prod,
    ]
