"""The one-query join, against real Argo CD."""

import pytest

from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.lab.releases import argocd_is_before
from tests.queries import MAIN_QUERY
from tests.running import serving

# Before 3.4, Argo CD does not count an absent object whose kind has no health check, such as a ConfigMap.
NEVER_SYNCED_HEALTH = "Healthy" if argocd_is_before("3.4") else "Missing"


@pytest.fixture(scope="module")
def gateway(live_fleet):
    with serving(kubeconfig=live_fleet.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as client:
        yield client


def expected(fleet, app):
    release, deployed = len(fleet.commits) - 1, fleet.commits if app.automated else []
    recorded = fleet.argocd.application(app.application)["status"]
    times = [entry["deployedAt"] for entry in recorded.get("history", ())]
    history = [{"deployId": n, "revision": commit, "deployedAt": times[n]} for n, commit in enumerate(deployed)]
    palette = {"name": app.name, "ready": None, "profile": {"name": "web", "version": "1.0.0"}}
    return {
        "name": app.application,
        "sync": "Synced" if app.automated else "OutOfSync",
        "health": "Healthy" if app.automated else NEVER_SYNCED_HEALTH,
        "revision": fleet.commits[-1],
        "appliedRevision": deployed[-1] if deployed else None,
        "history": history[::-1],
        "cd": {
            "namespace": app.org,
            "path": app.values_file,
            "phase": "Succeeded" if app.automated else None,
            "message": None,
        },
        "appSetValues": {"values": f"v1.{release}.{app.number % 7}"},
        "declaration": {"path": f"charts/app/{app.values_file}", "automated": app.automated},
        "palette": palette if app.number % 3 == 0 else None,
    }


def answers(gateway):
    projects = ("org-00", "org-01", "org-02")
    return [node for org in projects for node in gateway.data(MAIN_QUERY.replace("org-00", org))["nodes"]]


def all_expected(fleet):
    return [expected(fleet, app) for app in sorted(fleet.apps, key=lambda app: app.application)]


def test_it_is_right_for_all_six_apps_including_the_one_that_never_synced(gateway, live_fleet):
    assert [app.automated for app in live_fleet.apps].count(False) == 1
    assert answers(gateway) == all_expected(live_fleet)


def test_a_healthy_fleet_has_no_false_alarms(gateway):
    query = '{ gitOpsApps(where: {appSet: ["fleet"]}) { nodes { name findings { kind } } } }'
    found = {node["name"]: node["findings"] for node in gateway.data(query)["nodes"] if node["findings"]}
    assert found == {"org-01-svc-00004": [{"kind": "OUT_OF_SYNC"}]}


def test_a_new_commit_shows_without_a_restart(gateway, live_fleet):
    before = answers(gateway)
    commit = live_fleet.release()
    wanted = all_expected(live_fleet)
    wait_for("the new deploy", lambda: answers(gateway) == wanted, 20)  # sooner than the next poll of git
    assert before != wanted

    query = """{ gitOpsApp(name: "org-00-svc-00000") {
        history { commit { sha message } valueChanges { path before after } } } }"""
    newest, release = gateway.data(query)["history"][0], len(live_fleet.commits) - 1
    assert newest["commit"] == {"sha": commit, "message": f"Release {release}"}
    assert newest["valueChanges"] == [
        {"path": "env[0].value", "before": str(release - 1), "after": str(release)},
        {"path": "image.tag", "before": f"v1.{release - 1}.0", "after": f"v1.{release}.0"},
    ]
