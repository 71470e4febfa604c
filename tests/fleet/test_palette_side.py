"""Palette's filters, its profiles' status, and what the terminal says of it."""

import json

import pytest

from tests.fleet.manifests import (
    CHART,
    app,
    conditions,
    fields_of,
    helm_source,
    matching,
    names,
    palette,
    repository,
    serving_manifests,
    synced,
)
from tests.lab.palette_api import PaletteServer
from tests.running import run_command, serving

pytestmark = pytest.mark.slow

REFUSAL = {"type": "Synced", "status": "False", "reason": "ReconcileError", "message": "pack api has no version 9"}
FAILURE = {
    "type": "Error",
    "status": "True",
    "reason": "PullFailed",
    "message": "no such image",
    "lastTransitionTime": "2026-01-01T00:00:00.000Z",
}
PALETTE_APPS = "query($where: PaletteAppFilter) { paletteApps(where: $where) { nodes { name } } }"


def counterpart(name, profile="good", namespace="web", **states):
    status = {"conditions": conditions(**{"Ready": "True", "Synced": "True"} | states), "atProvider": {"id": name}}
    return palette(name, namespace, status=status, forProvider={"applicationProfileUidRef": {"name": profile}})


def fleet(commit):
    for name in ("fine", "down", "refused", "failing", "alone"):
        status = synced(helm_source(), commit, commit) | {"reconciledAt": "2026-01-01T00:00:00Z"}
        yield app(name, status, source=helm_source(), destination={"namespace": "web"})
    yield from (counterpart("fine"), counterpart("down", Ready="False"), counterpart("refused", "next"))
    yield from (counterpart("failing"), counterpart("orphan", namespace="lab", Ready="Unknown"))
    yield palette("good", kind="Profile", forProvider={"version": "1.0.0"}, status={"atProvider": {"version": "1.0.0"}})
    status = {"atProvider": {"version": "1.0.0"}, "conditions": [*conditions(Ready="True"), REFUSAL]}
    yield palette("next", kind="Profile", forProvider={"version": "1.1.0"}, status=status)
    yield palette("unsure", "pair", forProvider={"applicationProfileUidSelector": {"matchLabels": {}}})
    yield from (palette(name, "pair", kind="Profile") for name in ("one", "two"))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("palette")
    repo = repository(folder)
    commit = repo.commit("Begin", CHART)
    with PaletteServer() as server:
        for name in ("fine", "down", "refused", "orphan"):
            server.add(name, project="Shop")
        tier = {"tiers": {"api": FAILURE}, "tier_fields": {"type": "container", "version": "2.0.0"}}
        server.add("failing", profile_uid="old", lifecycle="Paused", **tier)
        server.add_profile({"old": "1.0.0", "new": "1.2.0"})
        settings = {"palette_url": server.url, "palette_key": server.api_key, "palette_cache_seconds": 3600}
        with serving_manifests(folder, fleet(commit), repo, **settings) as client:
            yield client


def command(client, *words):
    result = run_command(*words, "--url", client.url)
    return result.exit_code, " ".join(result.output.split())


def test_a_profile_that_palette_refused_is_drift_and_another_project_is_not(client):
    profile = fields_of(client, "refused", "palette { profile { version observedVersion ready synced } }")
    assert profile["palette"]["profile"] == {
        "version": "1.1.0",
        "observedVersion": "1.0.0",
        "ready": True,
        "synced": False,
    }
    assert matching(client, {"finding": ["PALETTE_DRIFT"]}) == ["down", "refused"]
    said = command(client, "show", "refused")[1]
    assert "declares the version 1.1.0 but Palette reports 1.0.0, and is not synced (pack api has no version 9)" in said


def test_a_deployment_has_its_versions_and_its_tiers_details(client):
    selection = "profileVersion latestProfileVersion paused tiers { type version reason changedAt }"
    assert fields_of(client, "failing", f"palette {{ deployment {{ {selection} }} }}")["palette"]["deployment"] == {
        "profileVersion": "1.0.0",
        "latestProfileVersion": "1.2.0",
        "paused": True,
        "tiers": [
            {"type": "container", "version": "2.0.0", "reason": "PullFailed", "changedAt": "2026-01-01T00:00:00Z"}
        ],
    }


@pytest.mark.parametrize(
    ("where", "items", "apps"),
    [
        ({"ready": False}, ["down"], ["down"]),
        ({"ready": True, "search": "F"}, ["failing", "fine", "refused"], ["failing", "fine", "refused"]),
        ({"synced": False}, [], []),
        ({"namespace": ["lab"]}, ["orphan"], []),
        ({"namespace": ["web"], "profile": ["next"]}, ["refused"], ["refused"]),
        ({"profile": []}, [], []),
    ],
)
def test_one_filter_selects_palette_apps_and_their_apps(client, where, items, apps):
    assert names(client.data(PALETTE_APPS, where=where)) == items
    assert matching(client, {"palette": where}) == apps


def test_counts_and_negation_take_the_filter_and_an_unresolved_profile_is_in_doubt(client):
    assert matching(client, {"not": {"palette": {}}}) == ["alone"]
    assert client.data("{ gitOpsCounts(by: SYNC, where: {palette: {ready: true}}) { count } }") == [{"count": 3}]
    reply = client.reply(PALETTE_APPS, where={"profile": ["next"]})
    assert names(reply["data"]["paletteApps"]) == ["refused"]
    assert "1 of the Palette Applications could not be judged" in reply["errors"][0]["message"]


def test_the_command_lists_them(client):
    code, said = command(client, "palette", "--matched")
    assert code == 0
    assert "web down no yes good 1.0.0 Deployed down" in said
    assert "web refused yes yes next 1.0.0 (wants 1.1.0) Deployed refused" in said
    assert "pair unsure <unknown> <unknown> <unknown> <unknown>" in command(client, "palette", "unsure")[1]
    assert names(json.loads(command(client, "palette", "--not-ready", "-o", "json")[1])["data"]["paletteApps"]) == [
        "down"
    ]


def test_show_gives_the_failing_tier_and_takes_a_palette_apps_name(client):
    said = command(client, "show", "failing")[1]
    assert "Tier api: not ready for" in said
    assert "PullFailed: no such image" in said
    assert "Deployed: version 1.0.0, and Palette has 1.2.0" in said
    code, said = command(client, "show", "lab/orphan")
    assert (code, "Name: lab/orphan" in said, "Argo CD app: <none>" in said) == (0, True, True)
    assert command(client, "show", "web/orphan")[0] == command(client, "show", "orph")[0] == 5


@pytest.mark.parametrize(
    ("name", "code", "reason", "is_warned_of"),
    [
        ("fine", 0, "Synced and Healthy", False),
        ("alone", 0, "Warning: alone: it has no Palette counterpart", False),
        ("down", 4, "its Palette counterpart down is not ready", True),
        ("refused", 4, "pack api has no version 9", True),
        ("failing", 4, "has the tier api, which is not ready (no such image)", False),
    ],
)
def test_wait_waits_for_the_counterpart_only_when_asked(client, name, code, reason, is_warned_of):
    found, said = command(client, "wait", name, "--palette", "--timeout=0")
    assert (found, reason in said) == (code, True), said
    found, said = command(client, "wait", name, "--timeout=0")
    assert (found, "Warning" in said) == (0, is_warned_of), said


def test_the_demos_incident_shows_on_both_sides():
    events = """{ gitOpsEvents(where: {name: ["shop-checkout"]}, first: 3) {
      nodes { kind subject { health paletteReady } changes { path before after } } } }"""
    with serving(demo=True) as client:
        found = client.data(events)["nodes"]
        assert client.data("{ gitOpsEvents(kind: [PALETTE_CHANGED]) { totalCount } }") == {"totalCount": 1}
    assert [(event["kind"], *event["subject"].values()) for event in found[:2]] == [
        ("PALETTE_CHANGED", "Degraded", False),
        ("HEALTH_CHANGED", "Degraded", True),
    ]
    assert found[0]["changes"] == [{"path": "palette.ready", "before": True, "after": False}]
