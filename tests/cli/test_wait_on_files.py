"""`wait` in states that real Argo CD holds only for a moment, so the tests write them to a file."""

import re

import pytest

from tests.cli.program import run, started
from tests.cli.servers import Scripted
from tests.compare.commit_cases import config_map
from tests.fleet.manifests import URL, A, app, helm_source, repository, serving_manifests, synced

pytestmark = pytest.mark.slow

SOURCE = helm_source()
RECONCILED = {"reconciledAt": "2026-01-01T00:00:00Z"}


def wait(client, *words):
    done = run("wait", *words, "--timeout=0", "--url", client.url)
    return done.returncode, done.stdout + done.stderr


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


def test_it_waits_for_several_apps_a_selector_or_what_a_commit_changes(tmp_path):
    repo = repository(tmp_path)
    before = repo.commit("Begin", {f"{name}/map.json": config_map(name, 1) for name in ("done", "late", "other")})
    repo.git("tag", "v1", before)
    commit = repo.commit("Release", {f"{name}/map.json": config_map(name, 2) for name in ("done", "late")})
    elsewhere = repo.commit("Add a note", {"README": "Text."})

    def reading(name, folder, team, *revisions, target="main", **options):
        source = {"repoURL": URL, "path": folder, "targetRevision": target}
        item = app(name, synced(source, *revisions, **options) | RECONCILED, source=source)
        item["metadata"]["labels"] = {"team": team}
        return item

    apps = [
        reading("done", "done", "a", commit, commit),
        reading("pinned", "late", "a", before, before, target="v1"),
        reading("promoted-later", "late", "d", before, before, target="v1"),
        reading("late", "late", "b", before, before),
        reading("other", "other", "c", before, before, sync="OutOfSync"),
    ]
    with serving_manifests(tmp_path, apps, repo) as client:
        assert wait(client, "done", "late")[0] == wait(client, "-l", "team in (a,b)")[0] == 0
        assert wait(client, "done", "other")[0] == wait(client, "-l", "team=c")[0] == 4
        assert wait(client, "-l", "team=z")[0] == wait(client, "absent", "--commit", commit)[0] == 5
        assert wait(client)[0] == wait(client, "done", "-l", "team=a")[0] == 2

        code, said = wait(client, "--commit", commit)
        assert (code, re.findall(r"(\w+) is not ready", said)) == (4, ["late"])
        code, said = wait(client, "--commit", commit, "-l", "team=a", "--repo", URL)
        assert (code, re.findall(r"(\w+) is Synced", said)) == (0, ["done"])
        assert wait(client, "--commit", elsewhere) == (
            0,
            f"{elsewhere[:7]} changes no app that follows it and that you may see\n",
        )
        code, said = wait(client, "--commit", commit, "-l", "team=d")
        assert (code, "would change promoted-later, but is on no revision" in said) == (0, True)
        code, said = wait(client, "--commit", "f" * 40)
        assert (code, "after 0s: the repository lacks fffffff" in said) == (4, True)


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
