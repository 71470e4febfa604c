"""GraphiQL's examples, as the page shows them."""

import re
from datetime import UTC, datetime, timedelta

from tests.lab.node import ROOT


def examples():
    since = f"{datetime.now(UTC) - timedelta(days=30):%Y-%m-%d}T00:00:00Z"
    paths = sorted((ROOT / "web/graphiql/examples").iterdir())
    return [path.read_text().replace("THIRTY_DAYS_AGO", since) for path in paths]


def without_times(text):
    """Return the text without its times, which differ if midnight passes during a test."""
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "", text)
