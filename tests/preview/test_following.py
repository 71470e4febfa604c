"""What a preview follows: parent apps, ApplicationSets, and the limits on both."""

import asyncio

import pytest

from gateway.fleet.view import FleetView
from gateway.preview.walk import MAX_DEPTH, declared_by
from gateway.render.manifests.builds import Builder
from tests.lab import fleet as lab
from tests.preview.previewing import (
    EVERYTHING,
    FINALIZER,
    PRUNING,
    PULL,
    QUERY,
    REPO,
    application,
    application_set,
    by_name,
    compared,
    config_map,
    differences,
    folders,
    objects_of,
    owned,
    parent,
    preview,
    propose,
    written,
)

BY_FOLDER = application("{{ .path.basename }}", "{{ .path.path }}", syncPolicy=PRUNING)


def maps(*paths):
    return {f"{path}/map.json": config_map(path.rpartition("/")[2]) for path in paths}


def test_a_parent_adds_removes_and_edits_its_children(repository, fleet):
    children = [application(name, finalizers=[FINALIZER]) for name in ("kept", "moved", "old")]
    declared = {f"root/{each['metadata']['name']}.json": each for each in children}
    repository.commit("Start", written(declared | maps("kept", "moved", "old", "new")))
    new = application("new", syncPolicy=PRUNING)
    new["metadata"]["labels"] = {"env": "prod"}
    moved = application("moved", namespace="shop", finalizers=[FINALIZER])
    propose(repository, {"root/old.json": None, "root/new.json": new, "root/moved.json": moved})
    with fleet(parent("root"), *children) as stage:
        found = preview(stage.client, EVERYTHING)
    apps = by_name(found)
    assert list(differences(found).items()) == [
        ("old", "REMOVED"),
        ("moved", "MODIFIED"),
        ("new", "ADDED"),
        ("root", "MODIFIED"),
    ]
    assert found["complete"]
    assert [app["changes"]["reason"] for app in apps.values()] == [None] * 4
    assert [app["automated"] for app in apps.values()] == [True, False, True, True]
    assert objects_of(apps["old"]) == [("ConfigMap", "old", "REMOVED")]
    assert objects_of(apps["new"]) == [("ConfigMap", "new", "ADDED")]
    assert apps["new"]["changes"]["files"] == [{"path": "new/map.json", "difference": "ADDED"}]
    assert (apps["new"]["app"], apps["new"]["environment"], apps["old"]["app"]) == (None, "prod", {"name": "old"})
    assert apps["moved"]["spec"] == [{"path": "spec.destination.namespace", "before": "web", "after": "shop"}]
    moves = [(each["namespace"], each["difference"]) for each in apps["moved"]["changes"]["objects"]]
    assert moves == [("shop", "ADDED"), ("web", "KEPT")]  # It does not prune.


def test_a_set_follows_its_folders_and_its_own_manifest(repository, fleet):
    app_set = application_set("all", folders("apps/*"), BY_FOLDER)
    repository.commit("Start", written({"root/set.json": app_set} | maps("apps/a", "apps/b")))
    apps = [owned(application(name, f"apps/{name}", finalizers=[FINALIZER]), "all") for name in "ab"]
    with fleet(parent("root"), app_set, *apps) as stage:
        propose(repository, {"apps/a/map.json": None} | maps("apps/c"))
        assert differences(preview(stage.client)) == {"a": "REMOVED", "c": "ADDED"}

        patched = application_set("all", folders("apps/*"), BY_FOLDER, templatePatch="metadata: {labels: {team: x}}")
        propose(repository, {"root/set.json": patched})
        found = by_name(preview(stage.client, "name spec { path after }"))
        assert list(found) == ["a", "b", "root"]
        assert found["a"]["spec"] == [{"path": "metadata.labels.team", "after": "x"}]

        propose(repository, {"root/set.json": None, "root/map.json": config_map("root")})
        assert differences(preview(stage.client)) == {"a": "REMOVED", "b": "REMOVED", "root": "MODIFIED"}


@pytest.mark.parametrize(
    ("generator", "template", "words"),
    [
        ({"pullRequest": {"github": {"owner": "a", "repo": "b"}}}, BY_FOLDER, "pullRequest"),
        (folders("apps/*"), application("{{ .path.basename }}", "{{ fail 1 2 }}"), "none of the set's apps"),
    ],
)
def test_a_set_that_cannot_be_run_costs_only_its_own_apps(repository, fleet, generator, template, words):
    repository.commit("Start", written(maps("root", "web", "apps/a")))
    propose(
        repository, {"root/set.json": application_set("all", generator, template), "web/map.json": config_map("web", 2)}
    )
    with fleet(parent("root"), application("web")) as stage:
        found = preview(stage.client)
    assert (list(by_name(found)), found["complete"]) == (["root", "web"], False)
    assert words in found["reason"]


def test_a_child_whose_files_and_spec_both_change_is_followed_under_its_new_spec(repository, fleet):
    files = {"root/middle.json": parent("middle", "one"), "two/b.json": application("b", "web")}
    repository.commit("Start", written(files | maps("one", "web")))
    propose(repository, {"root/middle.json": parent("middle", "two"), "one/a.json": application("a", "web")})
    with fleet(parent("root"), parent("middle", "one")) as stage:
        assert differences(preview(stage.client)) == {"b": "ADDED", "middle": "MODIFIED", "root": "MODIFIED"}


def test_an_app_that_moves_to_another_parent_does_not_change(repository, fleet):
    repository.commit("Start", written({"one/web.json": application("web")} | maps("one", "two", "web")))
    propose(repository, {"one/web.json": None, "two/web.json": application("web")})
    with fleet(parent("one"), parent("two"), application("web")) as stage:
        assert list(by_name(preview(stage.client))) == ["one", "two"]


@pytest.mark.parametrize(("finalizers", "removed"), [([FINALIZER], ["leaf", "middle"]), ([], ["middle"])])
def test_children_go_with_their_parent_only_if_it_has_the_finalizer(repository, fleet, finalizers, removed):
    middle = parent("middle", finalizers=finalizers)
    repository.commit(
        "Start", written({"root/middle.json": middle, "middle/leaf.json": application("leaf")} | maps("root", "leaf"))
    )
    propose(repository, {"root/middle.json": None})
    with fleet(parent("root"), middle, application("leaf")) as stage:
        assert differences(preview(stage.client)) == dict.fromkeys(removed, "REMOVED") | {"root": "MODIFIED"}


def test_an_app_may_declare_itself_but_a_cycle_is_refused(repository, fleet):
    repository.commit("Start", written({"root/root.json": parent("root")}))
    with fleet(parent("root")) as stage:
        propose(repository, {"root/root.json": parent("root", revisionHistoryLimit=3)})
        found = preview(stage.client, "name spec { path }")
        assert (found["apps"]["nodes"], found["complete"]) == (
            [{"name": "root", "spec": [{"path": "spec.revisionHistoryLimit"}]}],
            True,
        )

        propose(repository, {"root/a.json": parent("a"), "a/b.json": parent("b"), "b/a.json": parent("a", "b")})
        found = preview(stage.client)
        assert (list(by_name(found)), found["complete"]) == (["a", "b", "root"], False)
        assert "Application argocd/a declares Application argocd/b declares Application argocd/a" in found["reason"]


def test_limits_on_depth_and_apps(repository, fleet, monkeypatch):
    def chain(depth):
        return {f"level-{n}/next.json": parent(f"level-{n + 1}") for n in range(depth)} | maps(f"level-{depth}")

    repository.commit("Start", written(maps("level-0")))
    with fleet(parent("level-0")) as stage:
        propose(repository, chain(MAX_DEPTH))
        assert preview(stage.client)["apps"]["totalCount"] == MAX_DEPTH + 1
        propose(repository, chain(MAX_DEPTH + 1))
        code, message = stage.client.error(QUERY % "name", repo=REPO, revision=PULL)
        assert (code, f"more than {MAX_DEPTH} levels" in message) == ("LIMIT_EXCEEDED", True)
        monkeypatch.setattr("gateway.preview.walk.MAX_APPS", 3)
        code, message = stage.client.error(QUERY % "name", repo=REPO, revision=PULL)
        assert (code, "apps would change" in message) == ("LIMIT_EXCEEDED", True)


def test_one_state_can_be_walked_alone(repository, fleet):
    files = {"root/set.json": application_set("all", folders("apps/*"), BY_FOLDER), "root/web.json": application("web")}
    repository.commit("Start", written(files | maps("web", "apps/a")))
    with fleet(parent("root")) as stage:
        view = FleetView(stage.fleet)
        walking = declared_by(stage.client.gateway.services.open_proposal_joins(view), view.apps().items)
        walked = asyncio.run_coroutine_threadsafe(walking, stage.client.loop).result(60)
    owners = {change.key.name: change.owner and change.owner.key.name for change in walked.changes}
    assert (owners, walked.reasons) == ({"root": None, "all": "root", "web": "root", "a": "all"}, [])


def test_only_the_page_is_rendered_and_only_once(repository, fleet, monkeypatch):
    names = [f"app-{number}" for number in range(6)]
    start = repository.commit("Start", written(maps(*names)))
    propose(repository, {f"{name}/map.json": config_map(name, 2) for name in names[1:]})
    rendered, render = [], Builder._render_in_thread

    def counting(self, build, contents):
        rendered.append(build.app[1])
        return render(self, build, contents)

    monkeypatch.setattr(Builder, "_render_in_thread", counting)
    fields = "name risks { kind } changes { objects { name } }"
    with fleet(*(compared(application(name), start) for name in names)) as stage:
        first = preview(stage.client, fields, first=2)["apps"]
        assert (first["totalCount"], sorted(rendered)) == (5, ["app-1", "app-1", "app-2", "app-2"])
        rest = preview(stage.client, fields, after=first["pageInfo"]["endCursor"])
        assert list(by_name(rest)) == names[3:]
        repository.commit("Meanwhile", {"README": "more"})
        preview(stage.client, fields)
        assert len(rendered) == 10


def test_a_chart_may_begin_to_declare_apps_and_a_new_helm_app_lists_its_values(repository, fleet, renderers):
    child = written({"": application("{{ . }}", "charts/app")})[""]
    files = {
        "root/Chart.yaml": "apiVersion: v2\nname: root\nversion: 1.0.0\n",
        "root/templates/apps.yaml": f"{{{{ range .Values.apps }}}}\n---\n{child}\n{{{{ end }}}}\n",
    }
    repository.commit("Start", files | lab.CHART)
    propose(repository, {"root/values.yaml": "apps: [shop]\n"})
    with fleet(parent("root")) as stage:
        shop = by_name(preview(stage.client, EVERYTHING))["shop"]
    assert (shop["difference"], shop["changes"]["reason"], shop["risks"]) == ("ADDED", None, [])
    assert {"path": "replicas", "before": None, "after": 1} in shop["changes"]["values"]


def test_a_sets_policy_and_ignored_differences_hold(repository, fleet):
    def app_set(template=BY_FOLDER, **spec):
        return application_set("all", folders("apps/*"), template, **spec)

    ignoring = {"ignoreApplicationDifferences": [{"jsonPointers": ["/spec/syncPolicy"]}]}
    repository.commit("Start", written({"root/set.json": app_set(**ignoring)} | maps("apps/a", "apps/b")))
    paused, automated = application("a", "apps/a"), application("b", "apps/b", syncPolicy=PRUNING)
    with fleet(parent("root"), app_set(**ignoring), owned(paused, "all"), owned(automated, "all")) as stage:
        edited = BY_FOLDER | {"spec": BY_FOLDER["spec"] | {"revisionHistoryLimit": 3, "syncPolicy": {"automated": {}}}}
        propose(repository, {"root/set.json": app_set(edited, **ignoring)})
        found = by_name(preview(stage.client, "name automated spec { path }"))
        assert [found[name]["spec"] for name in "ab"] == [[{"path": "spec.revisionHistoryLimit"}]] * 2
        assert [found[name]["automated"] for name in "ab"] == [False, True]

        only_creating = app_set(edited, syncPolicy={"applicationsSync": "create-only"})
        propose(repository, {"root/set.json": only_creating, "apps/a/map.json": None} | maps("apps/c"))
        found = by_name(preview(stage.client, "name difference risks { kind }"))
    assert {name: node["difference"] for name, node in found.items()} == {
        "a": "MODIFIED",
        "c": "ADDED",
        "root": "MODIFIED",
    }
    assert found["a"]["risks"] == [{"kind": "DOES_NOT_RENDER"}]
