"""An app whose last deploy took out a commit and a setting, so that the walk finds something in every comparison."""

from tests.subscriptions.objects import app
from tests.visibility.teams import MINE


def rolled_back(commits):
    item = app(f"{MINE}-back", project=MINE, commit=commits[-1], helm={"valueFiles": [f"{MINE}.yaml"]})
    source = item["spec"]["source"]
    item["status"]["history"] = [
        {"id": 0, "revision": commits[-1], "source": source, "deployedAt": "2026-11-01T10:00:00Z"},
        {"id": 1, "revision": commits[0], "source": source | {"helm": {}}, "deployedAt": "2026-11-02T10:00:00Z"},
    ]
    return item
