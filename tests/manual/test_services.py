"""Asks the demo about services and searches it, and runs the manual's example for Backstage."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from gateway.demo.history import REMOTE
from tests.fleet.manifests import app, names, serving_manifests
from tests.lab import tools
from tests.manual.pages import DOCS, EXAMPLES, blocks_in, rows
from tests.running import serving

SERVICE = """{
  gitOpsService(name: "shop-checkout") {
    environments { name versions health apps { name health images } }
  }
}"""
COMPARISON = """{
  gitOpsCompare(from: "GitOpsApp:demo/argocd/shop-storefront", to: "GitOpsApp:demo/argocd/shop-storefront-dev") {
    commits { message }
    removedCommits { message }
    values { path before after }
    images { before after }
    complete
    reason
  }
}"""
CONTAINS = """query ($commit: String!) {
  gitOpsService(name: "shop-storefront") {
    environments { name apps { name contains(commit: $commit) } }
  }
}"""
COUNTS = """{
  unwell: gitOpsCounts(by: SERVICE, where: {environment: ["prod"], health: ["Degraded"]}) { value count }
  environments: gitOpsCounts(by: ENVIRONMENT) { value count }
  teams: gitOpsLabelCounts(label: "team") { value count }
}"""
METRICS = """query ($since: DateTime!) {
  gitOpsDeliveryMetrics(since: $since, where: {service: ["shop-checkout"]}, by: ENVIRONMENT) {
    coverage { complete }
    rows { group deploys }
  }
}"""
SEARCHES = [
    """{
  gitOpsApps(where: {usesImage: {name: "shop/checkout", version: "<2.4.1"}}) {
    nodes { name environment images }
  }
}""",
    """{
  gitOpsApps(where: {usesChart: {name: "message-queue", version: "<3.6"}}) {
    nodes { name sync charts { name version dependency } }
  }
}""",
    """{
  gitOpsApps(where: {reads: {
    repoUrl: "git@git.example.test:platform/deploy.git"
    paths: ["apps/edge-cache/base", "teams/payments/api.yaml"]
  }}) { nodes { name environment } }
}""",
    """{
  gitOpsApps(where: {
    deployedValue: {path: "image.tag", equals: "2.0.3"}
    not: {value: {path: "image.tag", equals: "2.0.3"}}
  }) { nodes { name sync helmValues { values(path: "image.tag") } } }
}""",
    "{ gitOpsApps(where: {sourceType: [KUSTOMIZE, DIRECTORY]}) { nodes { name sources { type path } } } }",
]


@pytest.fixture(scope="module")
def demo():
    with serving(demo=True) as client:
        yield client


def test_the_queries(rendering_demo):
    demo = rendering_demo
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


def test_a_commit_that_only_dev_has(demo):
    (commit,) = demo.data(COMPARISON.replace("commits { message }", "commits { sha }"))["commits"]
    environments = demo.data(CONTAINS, commit=commit["sha"])["environments"]
    assert [each["apps"][0]["contains"] for each in environments] == [True, False, False]


@pytest.mark.slow
def test_the_backstage_function_leads_from_each_annotation_to_apps(tmp_path):
    page = (DOCS / "guides/front-end.md").read_text()
    documented = [{key: value} for key, value in re.findall(r"^\| `(\S+/\S+): (\S+)` \|", page, re.MULTILINE)]
    elsewhere = {"argocd/app-name": "shop-checkout", "argocd/app-namespace": "other"}
    entities = [{"metadata": {"annotations": each}} for each in (*documented, elsewhere)] + [{"metadata": {}}]
    script = tmp_path / "backstage.mjs"
    (function,) = (block for block in blocks_in("guides/front-end.md", "js") if "filterFor" in block)
    script.write_text(f"{function}console.log(JSON.stringify({json.dumps(entities)}.map(filterFor)));")
    *filters, unannotated = json.loads(subprocess.check_output(["node", script], env=tools.environment()))

    renamed = {"app.kubernetes.io/name": "cart", "backstage.io/kubernetes-id": "shop-checkout"}
    apps = [app("renamed", labels=renamed), app("selected", labels={"service": "shop-checkout"}), app("shop-checkout")]
    with serving_manifests(tmp_path, [*apps, app("unrelated")]) as client:
        found = [names(client.data(EXAMPLES["Backstage"], where=where)) for where in filters]
    assert found == [["shop-checkout"], ["selected"], ["renamed", "selected", "shop-checkout"], []]
    assert unannotated is None


def test_the_searches(demo):
    replies = list(map(demo.reply, SEARCHES))
    assert [names(reply["data"]["gitOpsApps"]) for reply in replies] == [
        ["shop-checkout"],
        ["message-queue"],
        ["edge-cache", "payments-api"],
        ["payments-payouts"],
        ["edge-cache", "maintenance-page", "platform-root"],
    ]
    (shown,) = blocks_in("guides/security-search.md", "json")
    assert replies[0]["errors"] == [json.loads(shown)]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"service": ["ingress"]}, ["ingress-prod-eu", "ingress-prod-us"]),
        ({"environment": ["staging"]}, ["shop-checkout-staging", "shop-storefront-staging"]),
        ({"annotation": {"key": "argocd.argoproj.io/tracking-id"}, "sync": ["Synced"]}, ["certificates"]),
        ({"sourceType": ["KUSTOMIZE"]}, ["edge-cache"]),
        ({"usesImage": {"name": "storefront", "version": ">=3.10"}}, ["shop-storefront-dev"]),
        ({"usesChart": {"name": "message-queue"}}, ["message-queue"]),
        ({"reads": {"repoUrl": REMOTE, "paths": ["teams/payments/api.yaml"]}}, ["payments-api"]),
        ({"deployedValue": {"path": "image.tag", "equals": "2.0.3"}}, ["payments-payouts"]),
    ],
)
def test_each_filter_selects_the_same_apps_wherever_it_is_used(demo, where, expected):
    query = """query($where: GitOpsAppFilter) {
      gitOpsApps(where: $where) { nodes { name service } }
      gitOpsServices(where: $where) { nodes { name } }
      gitOpsCounts(by: PLANE, where: $where) { count }
      gitOpsLabelCounts(label: "absent", where: $where) { count }
      gitOpsDeploys(where: $where) { nodes { app { name } } } }"""
    reply = demo.reply(query, where=where)
    apps, services, counts, label_counts, deploys = reply["data"].values()
    assert names(apps) == expected
    assert names(services) == sorted({each["service"] for each in apps["nodes"]})
    assert counts == label_counts == [{"count": len(expected)}]
    assert {each["app"]["name"] for each in deploys["nodes"]} == set(expected)

    changes = """subscription($where: GitOpsAppFilter) {
      gitOpsAppChanged(where: $where, initial: true) { type app { name } } }"""
    with demo.subscribe(changes, where=where) as stream:
        added = [stream.event()["app"]["name"] for _ in expected]
        end = stream.message()["payload"]
    assert (sorted(added), end["data"]["gitOpsAppChanged"]["type"]) == (expected, "SNAPSHOT_END")
    assert ("errors" in end) == ("errors" in reply)  # Both say so if an app is in doubt.
