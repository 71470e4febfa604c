"""What `sync` and `rollback` say before they write, and the searches of `apps`."""

import pytest

from tests.fleet.manifests import URL, app, fields_of, repository, serving_manifests, synced
from tests.fleet.related_objects import TRACKING_ID, annotated, listing_apps
from tests.render.manifests.building import config_map
from tests.running import run_command

SOURCE = {"repoURL": URL, "path": "app", "targetRevision": "main"}
AUTOMATED = {"automated": {"prune": True}}


def deployed(name, *commits, **spec):
    """An app with a deploy on every third day, so that none counts as undone."""
    status = synced(SOURCE, commits[-1], *commits) | {"summary": {"images": [f"shop/web:1.{len(commits)}.0"]}}
    for entry in status["history"]:
        entry["deployedAt"] = f"2026-01-{3 * entry['id'] + 1:02}T00:00:00Z"
    return app(name, status, source=SOURCE, **spec)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    git = repository(folder)
    one = git.commit("Release 1", {"app/a.yaml": config_map("a", v="1"), "app/b.yaml": config_map("b")})
    two = git.commit("Release 2", {"app/a.yaml": config_map("a", v="2")})
    other = git.commit("Edit another app", {"other/a.yaml": config_map("a")})
    git.commit("Drop b", {"app/b.yaml": None})
    child = deployed("child", one, two, syncPolicy=AUTOMATED)
    apps = [
        deployed("manual", one, two, other),
        deployed("first", one),
        annotated(child, {TRACKING_ID: "root:argoproj.io/Application:argocd/child"}),
        listing_apps("root", "child"),
    ]
    with serving_manifests(folder, apps, git) as client:
        client.release = two
        yield client


def ends(client, code, *words):
    result = run_command(*words, "--url", client.url)
    assert result.exit_code == code, result.output
    return result.output


def test_the_last_good_deploy_differs_from_what_runs(client):
    assert fields_of(client, "manual", "lastGoodDeploy { deployId }") == {"lastGoodDeploy": {"deployId": 0}}
    assert fields_of(client, "first", "lastGoodDeploy { deployId } allowedActions") == {
        "lastGoodDeploy": None,
        "allowedActions": [],
    }
    said = ends(client, 0, "rollback", "manual", "--dry-run")
    assert "back to #0" in said and "data.v: 2 → 1" in said and "would be refused: writes are off" in said
    assert "writes are off" in ends(client, 1, "rollback", "manual")


def test_automation_gets_the_commit_to_revert(client):
    said = ends(client, 1, "rollback", "child")
    assert f"`git revert {client.release[:12]}`" in said and "the parent app root may switch it on again" in said


@pytest.mark.parametrize("name", ["manual", "child"])
def test_a_sync_deletes_only_with_prune_whatever_auto_sync_does(client, name):
    assert "ConfigMap/b stays in the cluster" in ends(client, 0, "sync", name, "--dry-run")
    said = ends(client, 0, "sync", name, "--dry-run", "--prune")
    assert "ConfigMap/b removed" in said and "stays" not in said


def test_bad_input(client):
    assert "Did you mean manual?" in ends(client, 5, "sync", "manuel")
    assert "revision: expected one line" in ends(client, 1, "sync", "manual", "--revision=-x")
    said = ends(client, 0, "sync", "manual", "--revision", "absent", "--dry-run")
    assert "What would change is not known" in said and "'absent' was not found" in said
    for words in (["rollback", "manual", "x"], ["apps", "--image", "web:1"], ["apps", "--chart", "web@"]):
        ends(client, 2, *words)


def test_apps_searches_and_names_those_in_doubt(client):
    result = run_command("apps", "--image", "shop/web@<1.3", "--url", client.url)
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["NAME", "child", "first"]
    assert result.exit_code == 1 and "in doubt, so they may match too: files/argocd/root" in result.stderr
    found = run_command("apps", "--demo", "--chart", "message-queue@<3.6").stdout
    assert len(found.splitlines()) == 2
