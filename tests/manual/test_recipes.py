"""Runs the guides' queries on the demo, and a few more that ask the same kind of question."""

from datetime import UTC, datetime, timedelta

import pytest

from gateway.demo.history import REMOTE
from tests.fleet.manifests import A, B, app, names, serving_manifests
from tests.manual.pages import EXAMPLES, rows

pytestmark = pytest.mark.slow  # The demo's Kustomize app needs the lab's kustomize.

ROLLBACKS = """{
  gitOpsApp(name: "payments-api") {
    history { deployId deployedAt automated initiatedBy rollbackOf commit { message } }
  }
}"""
REALLY_DEPLOYED = """{
  gitOpsApp(name: "payments-payouts") {
    sync
    revision
    appliedRevision
    findings { kind message }
    operation { phase revision dryRun partial }
    pendingChanges { commits { sha message } values { path before after } }
  }
  shared: gitOpsApp(name: "edge-cache") {
    history { commit { sha message } changes { commits { sha message } } }
  }
}"""
IMAGE_VERSIONS = """{
  running: gitOpsApps(where: {image: "platform/ingress"}) {
    nodes { name images destination { name namespace } operation { dryRun resources { kind name images } } }
  }
  declared: gitOpsApps(where: {appSet: ["services"], value: {path: "image.tag", equals: "5.3.0"}}) {
    nodes { name images helmValues { origin(path: "image.tag") } }
  }
  since: gitOpsDeploys(where: {name: ["edge-cache"]}) {
    nodes { deployedAt changes { images { before after } commits { author message } } }
  }
}"""
PLANES = """{
  gitOpsPlanes { name installed stale lastContactAt }
  gitOpsCounts(by: PLANE) { value count }
  gitOpsApps(first: 10) {
    stale
    nodes { id plane name health }
    pageInfo { hasNextPage endCursor }
  }
}"""
PALETTE_DRIFT = """{
  gitOpsApps(where: {finding: [PALETTE_DRIFT]}) {
    nodes {
      name
      palette { id ready synced desired { tags } observed { tags } deployment { state } }
      findings { kind message }
    }
  }
  paletteApps(matched: false) { nodes { id } }
}"""


@pytest.fixture(scope="module")
def client(rendering_demo):
    return rendering_demo


@pytest.fixture
def answer(client):
    def run(query, minutes_ago=0, **variables):
        time = datetime.now(UTC) - timedelta(minutes=minutes_ago)
        reply = client.reply(query, time=time.isoformat(), **variables)
        assert "errors" not in reply
        roots = list(reply["data"].values())
        return roots if len(roots) > 1 else roots[0]

    return run


def test_unhealthy_with_counts(answer):
    apps, counts = answer(EXAMPLES["Unhealthy"])
    assert names(apps) == [
        *("shop-checkout", "dns-cache-prod-eu", "edge-proxy-prod-eu", "edge-proxy-prod-us", "logistics-warehouse"),
        *("payments-api", "payments-ledger", "payments-payouts"),
    ]
    assert rows(counts, "value", "count") == [("org-01", 3), ("platform", 3), ("org-00", 1), ("org-03", 1)]


def test_failed_last_sync(answer):
    (app,) = answer(EXAMPLES["FailedSyncs"])["nodes"]
    assert app["name"] == "payments-ledger"
    assert "ledger-migrate failed" in app["operation"]["message"]
    assert rows(app["operation"]["resources"], "name", "hookType", "failed") == [
        ("ledger", None, False),
        ("ledger", None, False),
        ("ledger-migrate", "PostSync", True),
    ]


def test_unhealthy_for_too_long(answer):
    assert list(map(names, answer(EXAMPLES["TooLong"], minutes_ago=15))) == [["shop-checkout"], ["edge-proxy-prod-eu"]]
    assert list(map(names, answer(EXAMPLES["TooLong"], minutes_ago=60))) == [[], []]
    assert "waiting for completion of hook" in answer(EXAMPLES["TooLong"])[1]["nodes"][0]["blockers"][0]["message"]
    assert names(answer(EXAMPLES["TooLong"])[0]) == ["search-indexer", "shop-checkout"]


def test_the_degraded_resource(answer):
    app = answer(EXAMPLES["FailingPods"])
    deployment, pod, _ = resources = app["live"]["resources"]
    assert rows(resources, "kind", "health") == [
        ("Deployment", "Degraded"),
        ("Pod", "Degraded"),
        ("ReplicaSet", "Progressing"),
    ]
    assert "progress deadline" in deployment["message"]
    assert pod["message"].startswith("OOMKilled")
    assert rows(pod["events"], "type", "reason") == [("Warning", "BackOff"), ("Normal", "Started")]


def test_recent_changes(answer):
    changes = {
        deploy["app"]["name"]: deploy["changes"]
        for deploy in answer(EXAMPLES["RecentChanges"], minutes_ago=60)["nodes"]
    }
    assert [(name, each["changed"], rows(each["commits"], "author")) for name, each in changes.items()] == [
        ("shop-storefront-dev", True, [("Shop Team <shop-team@example.test>",)] * 2),
        ("search-indexer", True, [("Search Team <search-team@example.test>",)]),
        ("shop-checkout-staging", True, [("Shop Team <shop-team@example.test>",)] * 2),
        ("shop-checkout-dev", True, [("Shop Team <shop-team@example.test>",)] * 2),
        ("maintenance-page", False, []),
        ("shop-checkout", True, [("Shop Team <shop-team@example.test>",)]),
        (
            "edge-cache",
            True,
            [("Edge Team <edge-team@example.test>",), ("Platform Team <platform-team@example.test>",)],
        ),
        ("payments-api", True, []),
    ]
    assert rows(changes["payments-api"]["removedCommits"], "message") == [("Release payments/api 5.3.0",)]
    assert rows(changes["shop-checkout"]["values"], "path", "before", "after") == [
        ("image.tag", "2.3.1", "2.4.0"),
        ("replicas", 2, 4),
        ("resources.limits.memory", "512Mi", "256Mi"),
    ]


def test_a_rollback(answer):
    latest = rows(answer(ROLLBACKS)["history"], "deployId", "automated", "initiatedBy", "rollbackOf")[:2]
    assert latest == [(3, False, "on-call", 1), (2, True, None, None)]


def test_failures_and_old_deploys(answer):
    failures, deploys = answer(EXAMPLES["FailedAttempts"])
    assert ["webhook timed out" in event["operation"]["message"] for event in failures["nodes"]] == [True, True]
    assert deploys["coverage"]["complete"]
    first, *later = reversed(deploys["nodes"])
    assert len(later) > 20
    assert [deploy["deployId"] for deploy in (first, *later)] == list(range(len(later) + 1))
    assert all(rows(deploy["changes"]["values"], "path") == [("image.tag",)] for deploy in later)
    assert {"GOOD", "DEGRADED"} <= {deploy["outcome"] for deploy in later}


def test_the_deployed_commit(answer):
    app, shared = answer(REALLY_DEPLOYED)
    assert app["revision"] != app["appliedRevision"]
    assert rows(app["pendingChanges"]["values"], "path", "before", "after") == [("image.tag", "2.0.3", "2.1.0")]
    latest = shared["history"][0]
    assert latest["commit"]["message"] == "Update the on-call rota"
    assert latest["changes"]["commits"][0]["message"] == "Release the edge cache 7.6.1"


def test_images(answer):
    running, declared, since = answer(IMAGE_VERSIONS)
    image = "registry.example.test/platform/edge-cache"
    assert since["nodes"][0]["changes"]["images"] == [{"before": f"{image}:7.5.0", "after": f"{image}:7.6.1"}]
    assert [app["destination"]["name"] for app in running["nodes"]] == ["prod-eu", "prod-us"]
    assert rows(declared["nodes"], "images", "helmValues") == [
        (["registry.example.test/payments/api:5.2.0"], {"origin": "teams/payments/api.yaml"})
    ]


def test_auto_sync_off(answer):
    forgotten = {
        app["name"]: ("AUTOMATION_MISMATCH",) in rows(app["findings"], "kind")
        for app in answer(EXAMPLES["AutoSyncOff"])["nodes"]
    }
    assert forgotten == {
        "edge-proxy-prod-eu": False,
        "edge-proxy-prod-us": False,
        "payments-api": True,
        "payments-payouts": False,
    }


def test_a_rollout(answer):
    apps = answer(EXAMPLES["Rollout"])["rest"]["nodes"]
    assert [(app["rollout"], rows(app["blockers"], "kind")) for app in apps] == [
        ({"step": 1, "status": "Progressing"}, [("OPERATION_RUNNING",)]),
        ({"step": 2, "status": "Waiting"}, [("ROLLOUT_STEP",)]),
    ]
    found = answer(EXAMPLES["Rollout"], set="services")
    assert (found["all"]["totalCount"], found["done"]["totalCount"], len(found["rest"]["nodes"])) == (17, 10, 7)
    assert found["missingApps"] == ["accounts-consent"]


def test_generator_values(answer):
    values = {"addOn": "ingress", "cluster": "prod-us", "region": "us-east"}
    assert answer(EXAMPLES["GeneratorValues"])["appSetValues"] == {
        "generator": "matrix",
        "values": values,
        "complete": True,
        "reason": None,
    }


def test_a_resources_owner(answer):
    owner, deployers = answer(EXAMPLES["Owner"])
    assert names(owner) == ["payments-ledger"]
    assert rows(deployers, "value", "count") == [("platform", 5), ("org-02", 2), ("org-03", 2), ("org-04", 1)]


def test_planes(answer):
    planes, counts, apps = answer(PLANES)
    assert rows(planes, "name", "installed", "stale") == [("demo", True, False)]
    assert rows(counts, "value", "count") == [("demo", 38)]
    assert (len(apps["nodes"]), apps["pageInfo"]["hasNextPage"]) == (10, True)


def test_palette_drift(answer):
    drifting, unmatched = answer(PALETTE_DRIFT)
    login, checkout = (app["palette"] for app in drifting["nodes"])
    assert login["desired"] != login["observed"]
    assert (checkout["id"], checkout["ready"]) == ("PaletteApp:demo/shop/checkout", False)
    assert unmatched["nodes"] == [{"id": "PaletteApp:demo/search/relevance-sandbox"}]


def test_versions_by_environment(answer):
    versions = {
        service["name"]: [
            (each["name"], [image.rpartition(":")[2] for app in each["apps"] for image in app["images"]])
            for each in service["environments"]
        ]
        for service in answer(EXAMPLES["Versions"])["nodes"]
    }
    assert versions["shop-checkout"] == [("dev", ["2.4.1"]), ("staging", ["2.4.1"]), ("prod", ["2.4.0"])]
    assert versions["shop-storefront"] == [("dev", ["3.10.0"]), ("staging", ["3.9.0"]), ("prod", ["3.9.0"])]
    assert versions["ingress"] == [("prod", ["1.11.3", "1.11.3"])]
    assert versions["platform-root"] == [(None, [])]


def test_in_staging_and_not_in_prod(answer):
    changes = answer(EXAMPLES["Promotion"])
    assert rows(changes["commits"], "message") == [("Give checkout its memory back",)]
    assert rows(changes["values"], "path", "before", "after") == [
        ("image.tag", "2.4.0", "2.4.1"),
        ("resources.limits.memory", "256Mi", "512Mi"),
    ]
    image = "registry.example.test/shop/checkout"
    assert changes["images"] == [{"before": f"{image}:2.4.0", "after": f"{image}:2.4.1"}]
    assert (changes["complete"], changes["reason"]) == (True, None)


def test_a_commit_on_its_way_to_prod(answer):
    (fix,) = answer(EXAMPLES["Promotion"])["commits"]
    environments = answer(EXAMPLES["Reached"], commit=fix["sha"][:8])["environments"]
    assert [(each["name"], *rows(each["apps"], "health", "contains")) for each in environments] == [
        ("dev", ("Healthy", True)),
        ("staging", ("Healthy", True)),
        ("prod", ("Degraded", False)),
    ]


def in_doubt(reply):
    return {id.rpartition("/")[2] for error in reply["errors"] for id in error["extensions"]["appsInDoubt"]}


def test_old_images_and_charts(client):
    reply = client.reply(EXAMPLES["OldVersions"])
    assert rows(reply["data"]["image"]["nodes"], "name", "environment") == [("shop-checkout", "prod")]
    assert rows(reply["data"]["chart"]["nodes"], "name", "charts") == [
        ("message-queue", [{"name": "message-queue", "version": "3.5.1", "dependency": False}])
    ]
    assert in_doubt(reply) == {"status-page"}


def test_what_a_change_would_touch(answer):
    assert names(answer(EXAMPLES["Readers"])) == ["edge-cache", "ingress-prod-eu", "ingress-prod-us"]


def test_a_value_that_is_still_deployed(answer):
    deployed, in_git = answer(EXAMPLES["DeployedValue"])
    (app,) = deployed["nodes"]
    assert (app["name"], app["sync"], names(in_git)) == ("payments-payouts", "OutOfSync", [])
    assert rows(app["pendingChanges"]["values"], "before", "after") == [("2.0.3", "2.1.0")]


def test_the_first_recipe_counts_broken_apps_that_read_healthy(tmp_path):
    well = {"health": {"status": "Healthy"}, "sync": {"status": "Synced"}, "history": [{"id": 0, "revision": A}]}
    error = {"sync": {"status": "Unknown"}, "conditions": [{"type": "ComparisonError", "message": "no such folder"}]}
    applied = {"revision": B, "resources": [{"kind": "Service", "name": "web", "status": "Synced"}]}
    deleting, just_deleted = app("deleting", well), app("just-deleted", well)
    deleting["metadata"]["deletionTimestamp"] = (datetime.now(UTC) - timedelta(minutes=6)).isoformat()
    just_deleted["metadata"]["deletionTimestamp"] = (datetime.now(UTC) - timedelta(minutes=3)).isoformat()
    apps = [
        app("well", well),
        app("cannot-render", well | error),
        app("partly-applied", well | {"operationState": {"phase": "Failed", "syncResult": applied}}),
        deleting,
        just_deleted,
    ]
    with serving_manifests(tmp_path, apps) as client:
        listed, counts = client.reply(EXAMPLES["Unhealthy"])["data"].values()
    assert rows(listed["nodes"], "name", "message") == [
        ("cannot-render", "no such folder"),
        ("deleting", None),
        ("partly-applied", None),
    ]
    assert rows(counts, "value", "count") == [("default", 3)]


def test_the_manuals_examples_find_apps(client):
    filtering, paging = EXAMPLES["Filter"], EXAMPLES["Paging"]
    assert names(client.data(filtering)) == ["payments-api", "shop-checkout"]
    first = client.data(paging)
    second = client.data(paging, after=first["pageInfo"]["endCursor"])
    assert (names(first)[0], names(second)[-1]) == ("shop-storefront-dev", "status-page")
    assert len({*names(first), *names(second)}) == first["totalCount"]


def test_the_timeline_of_an_incident(answer):
    now = datetime.now(UTC)
    events, apps = answer(EXAMPLES["Timeline"], since=(now - timedelta(hours=4)).isoformat(), until=now.isoformat())
    assert {("DEPLOYED",), ("SYNC_FAILED",)} <= set(rows(events["nodes"], "kind"))
    assert "payments-api" in names(apps)
    story = [event for event in reversed(events["nodes"]) if event["subject"]["name"] == "payments-api"]
    assert [(event["kind"], event["subject"]["health"]) for event in story] == [
        ("DEPLOYED", "Healthy"),
        ("HEALTH_CHANGED", "Degraded"),
        ("SPEC_CHANGED", "Degraded"),
        ("DEPLOYED", "Degraded"),
        ("SYNC_STATUS_CHANGED", "Degraded"),
        ("HEALTH_CHANGED", "Healthy"),
    ]
    assert ("spec.syncPolicy.automated.selfHeal", None) in rows(story[2]["changes"], "path", "after")


def test_the_preview_of_the_demos_proposal(answer):
    preview = answer(EXAMPLES["Preview"], repo=REMOTE, revision="proposal")
    assert sorted(rows(preview["apps"]["nodes"], "name", "difference")) == [
        ("maintenance-page", "MODIFIED"),
        ("search-suggest", "REMOVED"),
        ("shop-reviews", "ADDED"),
    ]
