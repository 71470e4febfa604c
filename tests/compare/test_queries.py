"""`changes` and `pendingChanges`, asked of a running gateway."""

import asyncio
import json

import pytest

from gateway.compare import Comparison
from gateway.fleet.view import ObjectLocator
from gateway.graph.context import Context
from gateway.render.kustomize.program import Kustomize
from gateway.render.state import AppState
from tests.compare.building import EVERYTHING, OTHER_URL, URL, application, changes, deployed_at, pending, source
from tests.lab.git import Symlink
from tests.render.helm.building import chart
from tests.render.manifests.building import config_map, deployment, kustomization
from tests.sources.git.stores import processes

pytestmark = pytest.mark.slow

FILES = chart("web", "replicas: 1\n", at="chart/") | {
    "chart/templates/web.yaml": deployment(image="web:{{ .Values.tag | default 0 }}"),
    "chart/teams/shop.yaml": "tag: '1'\n",
    "chart/teams/bank.yaml": "tag: '1'\n",
    "base/kustomization.yaml": kustomization(resources=["web.yaml"]),
    "base/web.yaml": deployment(),
    "prod/kustomization.yaml": kustomization(resources=["../base"], namespace="shop"),
    "staging/kustomization.yaml": kustomization(resources=["../base"], namespace="shop-staging"),
    "plain/map.yaml": config_map("map", colour="red"),
}
HELM = source("chart", helm={"valueFiles": ["teams/shop.yaml"]})
UPGRADE = {"base/web.yaml": deployment(image="nginx:1.26")}
IMAGE_PATH = "spec.template.spec.containers[0].image"
HISTORY = "changed commits { message } removedCommits { message } files { path difference }"


@pytest.fixture
def first(repository):
    return repository.commit("Add", FILES)


def history_of(changed, commits=(), removed=(), files=()):
    return {"changed": changed, "commits": list(commits), "removedCommits": list(removed), "files": list(files)}


def test_a_deploy_lists_its_own_commits_and_not_the_head_of_the_branch(gateway, repository, first):
    repository.commit("Upgrade", UPGRADE)
    head = repository.commit("Another app's", {"staging/kustomization.yaml": kustomization(resources=["../base"])})
    with gateway(deployed_at(source("prod"), first, head)) as client:
        assert changes(client) == [
            history_of(True, ["Upgrade"], files=[("base/web.yaml", "MODIFIED")])
            | {
                "settings": [],
                "values": None,
                "images": [("nginx:1.25", "nginx:1.26")],
                "objects": [("Deployment", "web", "MODIFIED", [(IMAGE_PATH, "nginx:1.25", "nginx:1.26")])],
                "complete": True,
                "reason": None,
            }
        ]


def test_another_apps_values_in_a_shared_chart_change_nothing(gateway, repository, first):
    second = repository.commit("Bank", {"chart/teams/bank.yaml": "tag: '2'\n"})
    third = repository.commit("Shop", {"chart/teams/shop.yaml": "tag: '2'\n"})
    with gateway(deployed_at(HELM, first, second, third)) as client:
        unrelated, own = changes(client)
    lists = {"settings": [], "values": [], "images": [], "objects": []}
    assert unrelated == history_of(False) | lists | {"complete": True, "reason": None}
    assert (own["changed"], own["commits"], own["values"]) == (True, ["Shop"], [("tag", "1", "2")])
    assert own["objects"] == [("Deployment", "web", "MODIFIED", [(IMAGE_PATH, "web:1", "web:2")])]
    assert (len(own["images"]), own["complete"]) == (1, True)


def test_a_rollback_lists_what_it_took_out_and_a_revert_changes_nothing(gateway, repository, first):
    second = repository.commit("Upgrade", UPGRADE)
    third = repository.commit("Revert", {"base/web.yaml": deployment()})
    with gateway(deployed_at(source("prod"), second, first, third)) as client:
        assert changes(client, HISTORY) == [
            history_of(True, removed=["Upgrade"], files=[("base/web.yaml", "MODIFIED")]),
            history_of(False, ["Revert", "Upgrade"]),
        ]


def test_a_merged_commit_links_to_the_pull_request_of_its_merge(gateway, repository, first):
    repository.git("branch", "feature", first)
    own = repository.commit("Upgrade", UPGRADE, branch="feature")
    author = ("-c", "user.name=Lab", "-c", "user.email=lab@example.test")
    message = "Merge pull request #7 from org/feature"
    merge = repository.git(*author, "commit-tree", f"{own}^{{tree}}", "-p", first, "-p", own, "-m", message)
    repository.git("update-ref", "refs/heads/main", merge)
    site = "https://github.example.test/org/cfg"
    with gateway(deployed_at(source("prod"), first, merge)) as client:
        (found,) = changes(client, "commits { message url pullRequestUrl }")
        deploys = client.data('{ gitOpsApp(name: "shop") { history { commit { url pullRequestUrl } } } }')["history"]
    assert found["commits"] == [("Upgrade", f"{site}/commit/{own}", f"{site}/pull/7")]
    assert deploys[0]["commit"] == {"url": f"{site}/commit/{merge}", "pullRequestUrl": f"{site}/pull/7"}


def test_an_edit_that_was_made_in_a_merge_is_not_shown_as_nobodys(gateway, repository, first):
    repository.git("branch", "feature", first)
    side = repository.commit("Unrelated", {"README.md": "Hello"}, branch="feature")
    edited = repository.commit("Upgrade", UPGRADE)
    author = ("-c", "user.name=Lab", "-c", "user.email=lab@example.test")
    merge = repository.git(*author, "commit-tree", f"{edited}^{{tree}}", "-p", first, "-p", side, "-m", "Merge")
    repository.git("update-ref", "refs/heads/main", merge)
    later = repository.commit("Move", {"prod/kustomization.yaml": kustomization(resources=["../base"])})
    apps = deployed_at(source("prod"), first, merge), deployed_at(source("prod"), first, later, name="later")
    with gateway(*apps) as client:
        (alone,), (among_others,) = (changes(client, name=name) for name in ("shop", "later"))
    reason = f"base/web.yaml in {URL} was edited in a merge commit, and merges are not listed"
    assert (alone["changed"], alone["commits"], alone["reason"]) == (True, None, reason)
    assert (among_others["commits"], among_others["reason"]) == (["Move"], reason)


def test_a_rename_and_a_newly_read_file_are_inputs_that_differ(gateway, repository, first):
    repository.commit("Prepare", {"base/map.yaml": config_map("map")})
    before = repository.commit("Unrelated", {"README.md": "Hello"})
    renamed = {"base/web.yaml": None, "base/site.yaml": deployment()}
    after = repository.commit(
        "Use", renamed | {"base/kustomization.yaml": kustomization(resources=["site.yaml", "map.yaml"])}
    )
    with gateway(deployed_at(source("prod"), before, after)) as client:
        (found,) = changes(client)
    assert found["files"] == [
        ("base/kustomization.yaml", "MODIFIED"),
        ("base/map.yaml", "ADDED"),
        ("base/site.yaml", "ADDED"),
        ("base/web.yaml", "REMOVED"),
    ]
    assert (found["commits"], found["objects"]) == (["Use"], [("ConfigMap", "map", "ADDED", [])])


def test_a_symlink_that_points_elsewhere_is_a_change(gateway, repository, first):
    before = repository.commit("Link", {"current": Symlink("prod")})
    after = repository.commit("Point at staging", {"current": Symlink("staging")})
    with gateway(deployed_at(source("current"), before, after)) as client:
        (found,) = changes(client, HISTORY)
    assert (found["changed"], found["commits"]) == (True, ["Point at staging"])
    assert ("current", "MODIFIED") in found["files"]


def test_a_source_that_moves_to_another_path(gateway, first):
    with gateway(application("shop", [(source("plain"), first)], [(HELM, first)])) as client:
        (found,) = changes(client)
    assert found["settings"] == [
        ("sources[0].helm.valueFiles[0]", None, "teams/shop.yaml"),
        ("sources[0].path", "plain", "chart"),
    ]
    assert {("plain/map.yaml", "REMOVED"), ("chart/teams/shop.yaml", "ADDED")} <= set(found["files"])
    assert ("chart/teams/bank.yaml", "ADDED") not in found["files"]
    assert (found["changed"], found["commits"], found["values"]) == (True, [], None)
    assert found["objects"] == [("ConfigMap", "map", "REMOVED", []), ("Deployment", "web", "ADDED", [])]
    assert "Helm renders only the later state" in found["reason"]


def test_a_source_that_moves_to_another_repository(gateway, other_repository, first):
    moved = other_repository.commit("Move", {"plain/map.yaml": config_map("map", colour="blue")})
    app = application("shop", [(source("plain"), first)], [(source("plain", OTHER_URL), moved)])
    with gateway(app) as client:
        (found,) = changes(client, f"{EVERYTHING} files {{ repoUrl }}")
    assert found["files"] == [("plain/map.yaml", "REMOVED", URL), ("plain/map.yaml", "ADDED", OTHER_URL)]
    assert found["objects"] == [("ConfigMap", "map", "MODIFIED", [("data.colour", "red", "blue")])]
    assert (found["changed"], found["commits"], found["complete"]) == (True, None, False)
    assert f"no commits of {OTHER_URL}" in found["reason"]


def test_a_pinned_chart_and_its_values_in_one_repository_each_have_their_own_commits(gateway, repository, first):
    repository.commit("Chart, not yet released", {"chart/values.yaml": "replicas: 9\n"})
    head = repository.commit("Values", {"chart/teams/shop.yaml": "tag: '2'\n"})
    pinned = source("chart", targetRevision="v1", helm={"valueFiles": ["$values/chart/teams/shop.yaml"]})
    values = source(None, ref="values")
    app = application("shop", [(pinned, first), (values, first)], [(values, head), (pinned, first)])
    with gateway(app) as client:
        (found,) = changes(client)
    assert (found["commits"], found["files"]) == (["Values"], [("chart/teams/shop.yaml", "MODIFIED")])
    assert found["values"] == [("tag", "1", "2")]


def test_several_sources_in_several_repositories(gateway, repository, other_repository, first):
    other_first = other_repository.commit("Add", chart("db", "size: 1\n", at="db/"))
    other_second = other_repository.commit("Grow", {"db/values.yaml": "size: 2\n"})
    second = repository.commit("Shop", {"chart/teams/shop.yaml": "tag: '2'\n"})
    db = source("db", OTHER_URL)
    with gateway(
        application("shop", [(HELM, first), (db, other_first)], [(HELM, second), (db, other_second)])
    ) as client:
        (found,) = changes(client)
    assert sorted(found["commits"]) == ["Grow", "Shop"]
    assert found["values"] == [("sources[0].tag", "1", "2"), ("sources[1].size", 1, 2)]


def test_a_remote_base_that_is_pinned_anew_brings_its_commits(gateway, repository, other_repository):
    old = other_repository.commit("Add", FILES)
    new = other_repository.commit("Upgrade", UPGRADE)
    before, after = (
        repository.commit("Pin", {"app/kustomization.yaml": kustomization(resources=[f"{OTHER_URL}//base?ref={pin}"])})
        for pin in (old, new)
    )
    with gateway(deployed_at(source("app"), before, after)) as client:
        (found,) = changes(client)
    assert (sorted(found["commits"]), found["complete"]) == (["Pin", "Upgrade"], True)


def test_after_a_force_push_what_is_lost_is_unknown_and_not_empty(gateway, git_daemon, tmp_path):
    served = git_daemon.repository("changes-force-push")
    first = served.commit("Add", FILES)
    rewritten = served.commit("Start again", FILES | UPGRADE, branch="orphan")
    app = deployed_at(source("prod", served.url), "a" * 40, first, rewritten)
    with gateway(app, git_allow=[git_daemon.ALLOW], git_cache_dir=tmp_path / "cache") as client:
        gone, unrelated = changes(client)
    assert [name for name, value in gone.items() if value is not None] == ["settings", "complete", "reason"]
    assert (gone["complete"], "aaaaaaa" in gone["reason"]) == (False, True)
    assert (unrelated["changed"], unrelated["commits"], unrelated["files"]) == (
        True,
        None,
        [("base/web.yaml", "MODIFIED")],
    )
    assert "no common ancestor" in unrelated["reason"]


def test_a_hydrated_app_lists_the_dry_commits_and_direct_edits(gateway, repository, first):
    def hydrate(dry, image):
        record = json.dumps({"drySha": dry, "repoURL": URL})
        files = {"hydrator.metadata": record, "out/manifest.yaml": deployment(image=image)}
        return repository.commit("Hydrate", files, branch="env")

    before = hydrate(first, "nginx:1.25")
    dry = repository.commit("Upgrade", UPGRADE)
    hydrated = hydrate(dry, "nginx:1.26")
    edited = repository.commit("Edit by hand", {"out/manifest.yaml": deployment(image="nginx:1.27")}, branch="env")
    app = deployed_at(source("out", targetRevision="env"), before, hydrated, edited)
    del app["spec"]["sources"]
    app["spec"]["sourceHydrator"] = {"drySource": source("prod"), "syncSource": {"targetBranch": "env", "path": "out"}}
    with gateway(app) as client:
        upgrade, edit = changes(client)
    assert (upgrade["commits"], upgrade["images"]) == (["Upgrade"], [("nginx:1.25", "nginx:1.26")])
    assert (edit["commits"], edit["complete"]) == (["Edit by hand"], True)


def test_a_plugin_is_never_said_to_be_unchanged(gateway, repository, first):
    second = repository.commit("Elsewhere", UPGRADE)
    third = repository.commit("Here", {"plain/map.yaml": config_map("map")})
    with gateway(deployed_at(source("plain", plugin={"name": "mine"}), first, second, third)) as client:
        elsewhere, here = changes(client)
    assert (elsewhere["changed"], elsewhere["commits"], elsewhere["files"]) == (None, None, None)
    assert (here["changed"], here["commits"], here["complete"]) == (True, ["Here"], False)
    assert "a plugin renders" in here["reason"]


@pytest.mark.parametrize(
    ("label", "changed"),
    [("fixed", False), ("$ARGOCD_APP_REVISION_SHORT", True), ("$ARGOCD_APP_SOURCE_TARGET_REVISION", True)],
)
def test_a_new_revision_is_a_change_only_if_it_is_rendered(gateway, repository, first, label, changed):
    second = repository.commit("Unrelated", {"README.md": "Hello"})
    old, new = (source("prod", targetRevision=tag, kustomize={"commonLabels": {"at": label}}) for tag in ("v1", "v2"))
    with gateway(application("shop", [(old, first)], [(new, second)])) as client:
        (found,) = changes(client)
    assert (found["changed"], bool(found["objects"])) == (changed, changed)
    assert found["settings"] == [("sources[0].targetRevision", "v1", "v2")]


def test_a_chart_version_decides_without_the_chart(gateway):
    packaged = {"repoURL": "https://charts.example.test", "chart": "web", "targetRevision": "1.*"}
    with gateway(deployed_at(packaged, "1.2.0", "1.2.0", "1.3.0", "1.3", "1.3")) as client:
        same, bumped, _, floating = changes(client, "changed settings { path before after } commits { sha }")
    assert same == {"changed": False, "settings": [], "commits": []}
    assert bumped == {"changed": True, "settings": [("sources[0].revision", "1.2.0", "1.3.0")], "commits": []}
    assert floating["changed"] is None


def test_changed_secrets_are_listed_and_masked(gateway, repository, first):
    def helm(word):
        settings = {"parameters": [{"name": "db.password", "value": word}], "values": f"apiToken: {word}\n"}
        return source("chart", helm=settings | {"valuesObject": {"clientSecret": word}})

    def secret(word):
        return {"plain/s.yaml": f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData: {{a: {word}}}\n"}

    states = [
        [(helm(word), first), (source("plain"), repository.commit("Set", secret(word)))]
        for word in ("swordfish", "marlinspike")
    ]
    with gateway(application("shop", *states)) as client:
        (found,) = changes(client)
    assert len(found["settings"]) == 3
    assert ("db.password", "***", "***") in found["values"]
    assert found["objects"] == [("Secret", "s", "MODIFIED", [("stringData.a", "***", "***")])]
    assert "swordfish" not in str(found)
    assert "marlinspike" not in str(found)


def test_a_broken_kustomization_costs_only_its_objects_and_still_shows_who_broke_it(gateway, repository, first):
    broken = repository.commit("Break", {"prod/kustomization.yaml": kustomization(resources=["gone.yaml"])})
    with gateway(deployed_at(source("prod"), first, broken)) as client:
        reply = client.reply(
            "{ gitOpsDeploys(first: 1) { nodes { changes { commits { message } objects { name } } } } }"
        )
    assert reply["data"]["gitOpsDeploys"]["nodes"] == [
        {"changes": {"commits": [{"message": "Break"}], "objects": None}}
    ]
    (error,) = reply["errors"]
    assert (error["path"][-1], "gone.yaml" in error["message"]) == ("objects", True)


def test_a_repository_that_may_not_be_read_is_an_error_for_that_app_alone(gateway, repository, first):
    second = repository.commit("Upgrade", UPGRADE)
    closed = deployed_at(source("prod", "https://git.example.test/closed"), first, second, name="closed")
    with gateway(closed, deployed_at(source("prod"), first, second)) as client:
        reply = client.reply("{ gitOpsDeploys(first: 2) { nodes { changes { changed complete } } } }")
    found = [node["changes"] for node in reply["data"]["gitOpsDeploys"]["nodes"]]
    assert sorted(found, key=str) == [{"changed": None, "complete": False}, {"changed": True, "complete": True}]
    assert [error["extensions"]["code"] for error in reply["errors"]] == ["FORBIDDEN"]


def test_without_kustomize_only_objects_and_images_are_unknown(gateway, repository, first, monkeypatch):
    monkeypatch.setattr(Kustomize, "find", lambda: None)
    with gateway(deployed_at(source("prod"), first, repository.commit("Upgrade", UPGRADE))) as client:
        (found,) = changes(client)
    assert (found["commits"], found["objects"], found["images"], found["complete"]) == (["Upgrade"], None, None, False)


def test_first_limits_the_commits(gateway, repository, first):
    *_, head = (repository.commit(f"Edit {n}", {"plain/map.yaml": config_map("map", n=str(n))}) for n in range(3))
    with gateway(deployed_at(source("plain"), first, head)) as client:
        assert changes(client, "commits(first: 2) { message }") == [{"commits": ["Edit 2", "Edit 1"]}]
        code, _ = client.error("{ gitOpsDeploys { nodes { changes { commits(first: -1) { sha } } } } }")
    assert code == "BAD_USER_INPUT"


def test_pending_changes_run_from_the_last_deploy_to_todays_spec(gateway, repository, first):
    head = repository.commit("Upgrade", UPGRADE)
    prod = source("prod")
    apps = (
        deployed_at(prod, first, compared=[(prod, head)], spec=[prod | {"kustomize": {"namePrefix": "a-"}}]),
        deployed_at(prod, head, name="current"),
        deployed_at(prod, head, name="retargeted", spec=[prod | {"targetRevision": "next"}]),
        application("new", compared=[(prod, head)]),
    )
    apps[0]["status"]["sync"]["status"] = "OutOfSync"
    with gateway(*apps) as client:
        found, current, retargeted, new = (pending(client, name=app["metadata"]["name"]) for app in apps)
    assert (found["commits"], found["settings"]) == (["Upgrade"], [("sources[0].kustomize.namePrefix", None, "a-")])
    assert [change[1:3] for change in found["objects"]] == [("a-web", "ADDED"), ("web", "KEPT")]
    assert (current["changed"], current["complete"]) == (False, True)
    assert (retargeted["changed"], retargeted["commits"], retargeted["files"]) == (None, None, None)
    assert "has not resolved its revision" in retargeted["reason"]
    assert "only the" not in retargeted["reason"]
    assert new is None


@pytest.mark.parametrize("reported", ["main", ""])
def test_pending_changes_reach_the_head_when_argo_cd_failed_to_render_it(gateway, repository, first, reported):
    repository.commit("Break", {"base/kustomization.yaml": kustomization(resources=["typo.yaml"])})
    repository.commit("Release", {"chart/teams/shop.yaml": "tag: '2'\n"})
    apps = [
        deployed_at(own, first, name=name, compared=[(own, reported)])
        for name, own in (("shop", source("prod")), ("helm", HELM))
    ]
    for app in apps:
        app["status"]["sync"]["status"] = "Unknown"
    with gateway(*apps) as client:
        broken = pending(client, "changed commits { message } reason")
        helm = pending(client, "commits { message } values { path after }", "helm")
    assert (broken["changed"], broken["commits"]) == (True, ["Break"])
    assert "there is no file base/typo.yaml" in broken["reason"]
    assert helm == {"commits": ["Release"], "values": [("tag", "2")]}


def compare_apps(client, part, earlier, later, earlier_images=None):
    """Compare the last deploys of two apps outside any field, and return one part of the comparison."""

    async def compare():
        context = Context(client.gateway.services, None)
        old, new = (context.view.app(ObjectLocator(name)) for name in (earlier, later))
        states = AppState.deployed(old, old.deploys[0]), AppState.deployed(new, new.deploys[0])
        return await getattr(context.comparer, part)(Comparison(*states, recorded_images=(earlier_images, None)))

    return asyncio.run_coroutine_threadsafe(compare(), client.loop).result(60)


def test_the_objects_of_two_apps_pair_up_apart_from_their_own_namespaces(gateway, repository, first):
    head = repository.commit("Upgrade", UPGRADE)
    staging = deployed_at(source("staging"), head, name="staging", namespace="shop-staging")
    with gateway(deployed_at(source("prod"), first), staging) as client:
        objects, commits = (compare_apps(client, part, "shop", "staging").value for part in ("objects", "commits"))
    assert [(each.namespace, [field.path for field in each.fields]) for each in objects] == [
        ("shop-staging", [IMAGE_PATH])
    ]
    assert [commit.message for commit in commits] == ["Upgrade"]


@pytest.mark.parametrize(
    ("request_fields", "known"),
    [({}, True), ({"dryRun": True}, False), ({"syncOptions": ["ApplyOutOfSyncOnly=true"]}, False)],
)
def test_a_plugin_apps_images_are_those_that_argo_cd_applied(gateway, first, request_fields, known):
    plugin = source("chart", plugin={"name": "mine"})
    staging = deployed_at(plugin, first, name="staging")
    applied = {"kind": "Deployment", "name": "web", "images": ["web:2"]}
    pruned = {"kind": "Deployment", "name": "old", "status": "Pruned", "images": ["old:1"]}
    result = {"revisions": [first], "sources": [plugin], "resources": [applied, pruned]}
    operation = {"phase": "Succeeded", "operation": {"sync": request_fields}, "syncResult": result}
    staging["status"]["operationState"] = operation
    with gateway(deployed_at(plugin, first), staging) as client:
        images = compare_apps(client, "images", "shop", "staging", earlier_images=("web:1",)).value
    assert (images and [(each.before, each.after) for each in images]) == ([("web:1", "web:2")] if known else None)


def test_the_number_of_git_processes_does_not_grow_with_the_deploys(gateway, repository, first):
    heads = [repository.commit("Release", {"chart/teams/shop.yaml": f"tag: '{tag}'\n"}) for tag in range(2, 22)]
    counts = []
    for revisions in (heads[:1], heads):
        with gateway(deployed_at(HELM, first, *revisions)) as client:
            before = processes()
            deploys = client.data(f"{{ gitOpsDeploys {{ nodes {{ changes {{ {HISTORY} }} }} }} }}")["nodes"]
            counts.append(processes() - before)
        assert [len(deploy["changes"]["commits"]) for deploy in deploys[:-1]] == [1] * len(revisions)
    assert counts[0] == counts[1] > 0
