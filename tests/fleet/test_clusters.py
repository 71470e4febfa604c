"""An app is found on its cluster, whether its destination gives the name or the server."""

import pytest

from tests.fleet.manifests import A, app
from tests.fleet.naming_cases import cluster, lose_secrets
from tests.search.searching import Found, search
from tests.subscriptions.stage import brief, staged, subscription

EU, US, LOCAL = "https://eu.example.test", "https://us.example.test", "https://kubernetes.default.svc"
DEPLOYED = {"history": [{"id": 0, "revision": A, "deployedAt": "2026-01-01T00:00:00Z"}]}
APPS = [
    app("eu-name", DEPLOYED, destination={"name": "eu"}),
    app("eu-server", DEPLOYED, destination={"server": EU}),
    app("us-server", DEPLOYED, destination={"server": US}),
    app("local-name", DEPLOYED, destination={"name": "in-cluster"}),
    app("local-server", DEPLOYED, destination={"server": LOCAL}),
]
COUNTS = "{ gitOpsCounts(by: CLUSTER) { value count } }"
SIZES = {"eu": 2, "in-cluster": 2, US: 1}


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path, [cluster("eu", f"{EU}/"), *APPS]) as stage:
        yield stage


def test_lists_and_the_ledger_take_either_spelling(stage):
    past = """query($where: GitOpsScope) {
        gitOpsEvents(where: $where, kind: [DEPLOYED]) { nodes { subject { name } } } }"""
    for spellings, place in ((("eu", EU, f"{EU}/"), "eu"), (("in-cluster", LOCAL), "local")):
        for spelling in spellings:
            where, expected = {"cluster": [spelling]}, {f"{place}-name", f"{place}-server"}
            assert search(stage.client, where) == Found(expected)
            assert {node["subject"]["name"] for node in stage.client.data(past, where=where)["nodes"]} == expected


def test_counts_and_metrics_list_a_cluster_once(stage):
    assert {each["value"]: each["count"] for each in stage.client.data(COUNTS)} == SIZES
    metrics = '{ gitOpsDeliveryMetrics(since: "2025-12-01T00:00:00Z", by: CLUSTER) { rows { group } } }'
    assert sorted(row["group"] for row in stage.client.data(metrics)["rows"]) == sorted(SIZES)


def test_a_subscription_follows_the_cluster_secret(stage):
    with stage.client.subscribe(subscription(), where={"cluster": ["us"]}) as events:
        assert events.snapshot() == []
        stage.put(cluster("us", US))
        assert brief(events.event()) == "ADDED us-server"


def test_without_secrets_the_other_spelling_is_in_doubt(tmp_path):
    with staged(tmp_path, APPS) as stage:
        lose_secrets(stage)
        client = stage.client
        assert search(client, {"cluster": ["eu"]}) == Found({"eu-name"}, {"eu-server", "us-server", "local-server"})
        assert search(client, {"cluster": [EU]}) == Found({"eu-server"}, {"eu-name"})
        assert search(client, {"cluster": ["in-cluster"]}) == Found({"local-name", "local-server"})
        assert "both by name and by server" in client.error(COUNTS)[1]
