"""The ledger's scopes and groups go by the service and the environment that an app had at the time."""

import json

import pytest

from gateway.ledger.observations import observe
from gateway.ledger.records import to_seconds
from tests.fleet.manifests import URL, names
from tests.fleet.naming_cases import CASES, CLUSTERS, KARGO, cluster, lose_secrets, named
from tests.visibility.past import staged_with_past

AT = """query($time: DateTime!, $where: GitOpsScope) { gitOpsAppsAt(time: $time, where: $where) { nodes { name } } }"""
METRICS = """query($by: GitOpsGrouping, $where: GitOpsScope) {
  gitOpsDeliveryMetrics(since: "2026-11-01T00:00:00Z", by: $by, where: $where) { rows { group deploys } } }"""
DEPLOYS = "query($where: GitOpsAppFilter) { gitOpsDeploys(where: $where) { totalCount } }"


def day(number, hour=0):
    return f"2026-11-{number:02}T{hour:02}:00:00Z"


def deployed(name, days, labels=None, annotations=None, to="other"):
    """An app that was given a new chart version on each of these days."""
    sources = {n: {"repoURL": URL, "chart": "web", "targetRevision": f"1.0.{n}"} for n in days}
    item = named(name, labels, annotations, source=sources[days[-1]], destination={"name": to})
    item["metadata"] |= {"uid": f"{name}-uid", "creationTimestamp": day(1)}
    history = [
        {"id": id, "revision": f"1.0.{n}", "source": sources[n], "deployedAt": day(n, 12)} for id, n in enumerate(days)
    ]
    return item | {"status": {"history": history}}


@pytest.fixture
def stage(tmp_path):
    """`web` moves from staging to prod on the 4th, and `gone` is deleted on the 5th."""
    first = deployed("web", [2], {"service": "shop", "env": "staging"})
    moved = deployed("web", [2], {"service": "shop"}, to="eu")
    today = deployed("web", [2, 5, 6], {"service": "shop"}, to="eu")
    gone = deployed("gone", [2], annotations={"codefresh.io/product": "shop", KARGO: "shop:uat,bank:uat"})
    bare = deployed("bare", [2])
    past = [
        observe(json.dumps(item).encode(), "files", to_seconds(day(number)), deleted=(item, number) == (gone, 5))
        for item, number in ((first, 3), (gone, 3), (bare, 3), (moved, 4), (gone, 5))
    ]
    secret = cluster("eu", "https://eu.example.test", {"environment": "prod"})
    with staged_with_past(tmp_path, [secret, today, bare], past) as stage:
        yield stage


def groups(report):
    return {row["group"]: row["deploys"] for row in report["rows"]}


def test_scopes(stage):
    def apps(number, **where):
        return names(stage.client.data(AT, time=day(number, 6), where=where))

    assert (apps(3, service=["shop"]), apps(7, service=["shop", "bare"])) == (["gone", "web"], ["bare", "web"])
    assert (apps(3, environment=["staging"]), apps(7, environment=["staging"])) == (["web"], [])
    assert (apps(3, environment=["prod", "uat"]), apps(7, environment=["prod", "uat"])) == (["gone"], ["web"])
    assert apps(3, service=[]) == apps(3, service=["bare"], environment=["staging"]) == []


def test_groups(stage):
    client = stage.client
    assert groups(client.data(METRICS, by="SERVICE")) == {"shop": 4, "bare": 1}
    assert groups(client.data(METRICS, by="ENVIRONMENT")) == {"staging": 1, "prod": 2, "uat": 1, None: 1}
    assert groups(client.data(METRICS, by="SERVICE", where={"environment": ["prod"]})) == {"shop": 2}


def test_deploys_are_those_of_the_apps_that_match_today(stage):
    wheres = ({"environment": ["prod"]}, {"environment": ["staging"]}, {"service": ["bare"]})
    assert [stage.client.data(DEPLOYS, where=where)["totalCount"] for where in wheres] == [3, 0, 1]


def test_with_unreadable_secrets_the_stored_cluster_counts_and_the_rest_is_an_error(stage):
    client = stage.client
    client.data(METRICS)  # The ledger is written now, with the Secret.
    lose_secrets(stage)
    assert groups(client.data(METRICS, by="ENVIRONMENT", where={"name": ["web"]})) == {"staging": 1, "prod": 2}
    for variables in ({"by": "ENVIRONMENT"}, {"where": {"environment": ["prod"]}}):
        code, message = client.error(METRICS, **variables)
        assert code == "SOURCE_UNAVAILABLE" and "secrets is forbidden" in message


def test_the_ledger_names_each_app_as_the_fleet_does(tmp_path):
    history = deployed("any", [2])["status"]
    apps = [item | {"status": history} for item, _, _ in CASES]
    with staged_with_past(tmp_path, [*CLUSTERS, *apps], []) as stage:
        for item, service, environment in CASES:
            where = {"name": [item["metadata"]["name"]]}
            found = [groups(stage.client.data(METRICS, by=by, where=where)) for by in ("SERVICE", "ENVIRONMENT")]
            assert found == [{service: 1}, {environment: 1}], where
