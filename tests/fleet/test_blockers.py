"""Why an app has not synced. tests/journeys/test_blockers_with_argocd.py checks the rules against real Argo CD."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fleet.manifests import A, B, app, failures, fields_of, helm_source, serving_manifests
from tests.fleet.related_objects import CHANGED, ON, SOURCE, attempt, out_of_sync, rolling, settings, windowed
from tests.subscriptions.objects import project

EXTRA = [{"kind": "Service", "name": "old", "status": "OutOfSync", "requiresPruning": True}]
KEPT = [{"kind": "Service", "name": "kept", "status": "Synced"}]


def at_revision(revision, manifest):
    manifest["status"]["sync"]["revision"] = revision
    return manifest


CASES = [
    (out_of_sync("about-to-sync"), []),
    (out_of_sync("synced", None, sync="Synced", project="absent"), []),
    (out_of_sync("manual", None), ["AUTOMATION_OFF"]),
    (out_of_sync("disabled", {"automated": {"enabled": False}}), ["AUTOMATION_OFF"]),
    (out_of_sync("drifted", ON, attempt()), ["SELF_HEAL_OFF"]),
    (out_of_sync("healing", {"automated": {"selfHeal": True}}, attempt()), []),
    (out_of_sync("new-commit", ON, attempt("Failed", A)), []),
    (out_of_sync("new-source", ON, attempt("Failed", B, helm_source("old.yaml"))), []),
    (
        out_of_sync("other-paths", ON, attempt(revision=A), annotations={"manifest-generate-paths": "."}),
        ["SELF_HEAL_OFF"],
    ),
    (out_of_sync("failed", {"automated": {"selfHeal": True}}, attempt("Failed")), ["LAST_SYNC_FAILED"]),
    (out_of_sync("no-result", ON, {"phase": "Error"}), ["LAST_SYNC_FAILED"]),
    (out_of_sync("extra", resources=EXTRA + KEPT), ["PRUNE_OFF"]),
    (out_of_sync("extra-and-changed", resources=EXTRA + CHANGED), []),
    (out_of_sync("extra-and-tried", ON, attempt(), resources=EXTRA + KEPT), ["PRUNE_OFF", "SELF_HEAL_OFF"]),
    (out_of_sync("emptied", {"automated": {"prune": True}}, resources=EXTRA), ["PRUNE_OFF"]),
    (out_of_sync("may-empty", {"automated": {"prune": True, "allowEmpty": True}}, resources=EXTRA), []),
    (out_of_sync("running", ON, attempt("Running")), ["OPERATION_RUNNING"]),
    (out_of_sync("requested", ON, attempt("Failed")) | {"operation": {"sync": {}}}, ["OPERATION_RUNNING"]),
    (out_of_sync("retrying", ON, attempt("Running", retryCount=2)), ["RETRYING"]),
    (out_of_sync("unknown", sync="Unknown"), ["CANNOT_COMPARE"]),
    (app("new", source=SOURCE), ["CANNOT_COMPARE", "AUTOMATION_OFF"]),
    (out_of_sync("skipped", annotations={"skip-reconcile": "true"}), ["CANNOT_COMPARE"]),
    (out_of_sync("updating", None, owner="rolling"), []),
    (out_of_sync("queued", None, owner="rolling"), ["ROLLOUT_STEP"]),
    (out_of_sync("later", None, owner="rolling"), ["ROLLOUT_STEP"]),
    (out_of_sync("stray", None, owner="rolling"), ["ROLLOUT_STEP"]),
    (out_of_sync("next", None, owner="open"), []),
    (out_of_sync("rolled-out", None, attempt(), owner="open"), ["SELF_HEAL_OFF"]),
    (out_of_sync("rollout-failed", None, attempt("Failed"), owner="open"), ["LAST_SYNC_FAILED"]),
    (out_of_sync("failed-earlier", None, attempt("Failed", A), owner="open"), ["SELF_HEAL_OFF"]),
    (at_revision(A, out_of_sync("unnoticed", None, attempt(), owner="open")), ["ROLLOUT_STEP"]),
    (out_of_sync("behind-a-stray", None, owner="crowded"), ["ROLLOUT_STEP"]),
    (out_of_sync("feature-off", None, owner="idle"), ["AUTOMATION_OFF"]),
]
SETS = [
    rolling(
        "rolling",
        [{"maxUpdate": "50%"}, {}],
        ("updating", "1", "Pending"),
        ("queued", "1", "Waiting"),
        ("later", "2", "Waiting", "Application has pending changes"),
        ("stray", "-1", "Waiting"),
    ),
    rolling(
        "open",
        [{}],
        ("next", "1", "Waiting"),
        ("rollout-failed", "1", "Progressing"),
        *((name, "1", "Healthy") for name in ("rolled-out", "failed-earlier", "unnoticed")),
    ),
    rolling("crowded", [{"maxUpdate": 1}], ("behind-a-stray", "1", "Waiting"), ("unhealthy", "-1", "Progressing")),
    rolling("idle", [{}]),
]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    manifests = [project("default"), *SETS, *(manifest for manifest, _ in CASES)]
    with serving_manifests(tmp_path_factory.mktemp("blockers"), manifests) as client:
        yield client


@pytest.mark.parametrize(("name", "kinds"), [(manifest["metadata"]["name"], kinds) for manifest, kinds in CASES])
def test_the_kinds(client, name, kinds):
    found = fields_of(client, name, "blockers { kind until } cd { blockers { kind until } }")
    assert found["blockers"] == found["cd"]["blockers"] == [{"kind": kind, "until": None} for kind in kinds]


@pytest.mark.parametrize(
    ("version", "is_blocked"),
    [(None, True), ("v3.2.9", True), ("v3.3.0", False), ("3.3.12", False), ("v3.3.13", True), ("v3.4.1", False)],
)
def test_some_releases_ignore_the_paths_of_a_plain_directory(tmp_path, version, is_blocked):
    config = settings()
    config["metadata"]["labels"] = {"app.kubernetes.io/version": version} if version else {}
    apps = []
    for tool in ("Directory", "Helm"):
        apps.append(out_of_sync(tool.lower(), ON, attempt(revision=A), annotations={"manifest-generate-paths": "."}))
        apps[-1]["status"]["sourceType"] = tool
    with serving_manifests(tmp_path, [project("default"), config, *apps]) as client:
        found = [bool(fields_of(client, name, "blockers { kind }")["blockers"]) for name in ("directory", "helm")]
    assert found == [is_blocked, True]


def test_a_file_without_a_status_is_not_blamed_on_argo_cd_alone(client):
    assert "not a cluster's export" in fields_of(client, "new", "blockers { message }")["blockers"][0]["message"]


def test_the_place_in_a_rollout(client):
    places = [fields_of(client, name, "rollout { step status message }")["rollout"] for name in ("later", "stray")]
    assert places == [
        {"step": 2, "status": "Waiting", "message": "Application has pending changes"},
        {"step": None, "status": "Waiting", "message": None},
    ]
    assert fields_of(client, "manual", "rollout { step }") == fields_of(client, "feature-off", "rollout { step }")
    assert fields_of(client, "manual", "rollout { step }") == {"rollout": None}


def test_until_allows_for_overlaps_time_zones_and_global_projects(tmp_path):
    start = (datetime.now(UTC) - timedelta(hours=1)).replace(second=0, microsecond=0)

    def daily(kind, hours_later, duration, offset=timedelta(0), **more):
        clock = start + timedelta(hours=hours_later) + offset
        return {"kind": kind, "schedule": f"{clock.minute} {clock.hour} * * *", "duration": duration, **more}

    in_india = {"offset": timedelta(hours=5, minutes=30), "timeZone": "Asia/Kolkata"}
    manifests = [
        settings(globalProjects="- projectName: company\n  labelSelector: {matchLabels: {tier: prod}}\n"),
        windowed("company", daily("deny", 2, "3h", **in_india)),
        windowed("test", daily("deny", 0, "3h", manualSync=True)),
        windowed("prod", daily("deny", 0, "3h"), tier="prod"),
        windowed("office", daily("deny", 0, "3h"), daily("allow", 7, "1h"), tier="prod"),
        windowed("frozen", {"kind": "deny", "schedule": "0 * * * *", "duration": "2h"}),
        windowed("mistyped", {"kind": "allow", "schedule": "@daily", "duration": "1h"}),
    ]
    names = ("test", "prod", "office", "frozen", "mistyped")
    with serving_manifests(tmp_path, manifests + [out_of_sync(name, project=name) for name in names]) as client:
        found = {name: fields_of(client, name, "blockers { message until }")["blockers"][0] for name in names}
    hours = [
        until and (datetime.fromisoformat(until) - start) / timedelta(hours=1)
        for until in (blocker["until"] for blocker in found.values())
    ]
    assert hours == [3, 5, 7, None, None]
    assert found["test"]["message"].endswith("for 3h (UTC) is open. A manual sync is allowed.")
    assert found["prod"]["message"].endswith("Manual syncs are refused too.")
    assert "is invalid" in found["mistyped"]["message"]


@pytest.mark.parametrize(
    ("manifests", "code"),
    [
        ([out_of_sync("web")], "SOURCE_UNAVAILABLE"),
        ([out_of_sync("web", None, owner="absent"), project("default")], "SOURCE_UNAVAILABLE"),
        ([out_of_sync("web"), project("default"), settings(globalProjects="{")], "INVALID_SOURCE_DATA"),
    ],
)
def test_what_is_unknown_is_an_error_and_not_an_empty_list(tmp_path, manifests, code):
    with serving_manifests(tmp_path, manifests) as client:
        reply = client.reply('{ gitOpsApp(name: "web") { name blockers { kind } } }')
    assert reply["data"]["gitOpsApp"] == {"name": "web", "blockers": None}
    assert failures(reply) == {("gitOpsApp", "blockers"): code}
