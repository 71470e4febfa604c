"""`wait` in states that real Argo CD holds only for a moment, so the tests write them to a file."""

import pytest

from tests.cli.program import run, started
from tests.cli.servers import Scripted
from tests.fleet.manifests import CHART, A, app, helm_source, repository, serving_manifests, synced
from tests.fleet.related_objects import TRACKING_ID, annotated

pytestmark = pytest.mark.slow

SOURCE = helm_source()
RECONCILED = {"reconciledAt": "2026-01-01T00:00:00Z"}


def wait(client, name, *flags):
    done = run("wait", name, "--timeout=0", "--url", client.url, *flags)
    return done.returncode, done.stdout + done.stderr


def family(name, own_revision, parents_source, compared, deployed, child_sync="Synced"):
    """An app and its parent, which was compared at one revision and last deployed at another."""
    child = app(name, synced(SOURCE, own_revision, own_revision) | RECONCILED, source=SOURCE)
    listed = {"group": "argoproj.io", "kind": "Application", "namespace": "argocd", "name": name, "status": child_sync}
    status = synced(parents_source, compared, deployed) | RECONCILED | {"resources": [listed]}
    return [
        annotated(child, {TRACKING_ID: f"{name}-parent:argoproj.io/Application:argocd/{name}"}),
        app(f"{name}-parent", status, source=parents_source),
    ]


def test_a_status_from_before_an_edit_of_the_sources_does_not_count(tmp_path):
    status = synced(SOURCE, A, A) | RECONCILED
    specs = {
        "same": SOURCE,
        "spelt-out": SOURCE | {"helm": {"valueFiles": [], "skipCrds": False}},
        "retargeted": SOURCE | {"targetRevision": "v2"},
        "overridden": helm_source("prod.yaml"),
    }
    recorded = {"helm": {"parameters": [{"name": "a", "value": "1"}]}}
    written = {"helm": {"parameters": [{"name": "a", "value": "1", "forceString": False}]}}
    apps = [app(name, status, source=source) for name, source in specs.items()]
    apps.append(app("shortened", synced(SOURCE | recorded, A, A) | RECONCILED, source=SOURCE | written))
    apps.append(app("extended", status, sources=[SOURCE, SOURCE | {"path": "more"}]))
    apps.append(app("new", source=SOURCE))
    with serving_manifests(tmp_path, apps) as client:
        nodes = client.data("{ gitOpsApps { nodes { name sourcesCompared } } }")["nodes"]
        assert {node["name"] for node in nodes if node["sourcesCompared"]} == {"same", "spelt-out", "shortened"}
        assert wait(client, "shortened")[0] == 0
        code, said = wait(client, "retargeted")
    assert code == 4
    assert "since its sources were edited" in said


def test_in_a_monorepo_the_parent_must_have_passed_on_the_commit(tmp_path):
    repo = repository(tmp_path)
    before = repo.commit("Begin", CHART)
    repo.git("branch", "other", before)
    commit = repo.commit("Edit the app's Application", {"apps/web.yaml": "edited"})
    unreadable = helm_source(url="https://git.example/private.git")
    apps = [
        *family("behind", commit, SOURCE, before, before),
        *family("unapplied", commit, SOURCE, commit, before, "OutOfSync"),
        *family("untouched", commit, SOURCE, commit, before),
        *family("drifted-since", commit, SOURCE, commit, commit, "OutOfSync"),
        *family("other-branch", commit, helm_source(target="other"), before, before),
        *family("unreadable", commit, unreadable, A, A),
        *family("not-promoted", before, SOURCE, commit, commit),
    ]
    expected = {
        "behind": (4, "compared its parent behind-parent"),
        "unapplied": (4, "has not applied its Application yet"),
        "untouched": (0, "which includes"),
        "drifted-since": (0, "which includes"),
        "other-branch": (0, "which includes"),
        "unreadable": (0, "Warning: whether its parent has the commit was not known"),
        "not-promoted": (4, "Argo CD compared it at"),
    }
    with serving_manifests(tmp_path, apps, repo) as client:
        for name, (expected_code, text) in expected.items():
            code, said = wait(client, name, "--commit", commit)
            assert code == expected_code, said
            assert text in said


def test_a_result_just_after_a_sync_settles_past_the_deadline(tmp_path):
    state = {"phase": "Succeeded", "operation": {"sync": {}}, "finishedAt": RECONCILED["reconciledAt"]}
    status = synced(SOURCE, A, A) | RECONCILED | {"operationState": state}
    with serving_manifests(tmp_path, [app("web", status, source=SOURCE)]) as client:
        code, said = wait(client, "web")
    assert code == 0
    assert "checking that this lasts" in said


def test_a_first_answer_that_comes_too_late_is_a_timeout():
    with Scripted(200, seconds=60) as server, started("wait", "web", "--timeout=0", "--url", server.url) as waiting:
        waiting.ends(4, "did not answer in time")
