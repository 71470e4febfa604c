"""Apps that a merge bears on, although it edits neither their declaration nor an input of an app in the fleet."""

import pytest

from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import Repository
from tests.preview.previewing import (
    REPO,
    application,
    application_set,
    by_name,
    compared,
    config_map,
    folders,
    objects_of,
    owned,
    parent,
    preview,
    propose,
    written,
)
from tests.subscriptions.stage import staged

OTHER = "https://git.example.test/other.git"
OBJECTS = "name app { name } automated risks { kind } changes { reason objects { kind name difference } }"


def maps(*paths, value=1):
    return {f"{path}/map.json": config_map(path.rpartition("/")[2], value) for path in paths}


def test_an_app_with_the_base_as_a_remote_base_is_listed_without_a_verdict(repository, tmp_path, renderers):
    repository.commit("Start", written(maps("base", "web")))
    repository.git("tag", "v1.0.0", "main")
    repository.git("branch", "prod", "main")
    propose(repository, maps("base", value=2))
    refs = {"main": "?ref=main", "default": "", "tag": "?ref=v1.0.0", "prod": "?ref=prod"}
    other = Repository(tmp_path / "other.git", OTHER)
    overlays = {f"{name}/kustomization.yaml": {"resources": [f"{REPO}//base{ref}"]} for name, ref in refs.items()}
    start = other.commit("Start", written(overlays))
    apps = [application("web"), *(compared(application(name, repo=OTHER), start) for name in refs)]
    with staged(tmp_path, apps, git_mirror=[f"{REPO}={repository.folder}", f"{OTHER}={other.folder}"]) as stage:
        found = by_name(preview(stage.client, OBJECTS))
    assert {name: node["risks"] for name, node in found.items()} == {"default": None, "main": None}
    assert "is not read" in found["main"]["changes"]["reason"]


@pytest.mark.parametrize(("tool", "complete"), [("kustomize", False), ("helm", True)])
def test_a_kustomize_app_that_cannot_be_read_may_have_a_remote_base(repository, fleet, tool, complete):
    repository.commit("Start", written(maps("web")))
    propose(repository, maps("web", value=2))
    elsewhere = compared(application("elsewhere", repo=OTHER, source={tool: {"version": "v3"}}), "1" * 40)
    with fleet(application("web"), elsewhere) as stage:
        found = preview(stage.client)
    assert (list(by_name(found)), found["complete"]) == (["web"], complete)
    assert complete or "argocd/elsewhere may have the repository as a remote base" in found["reason"]


@pytest.mark.parametrize("has_status", [True, False])
def test_apps_that_are_declared_and_not_yet_created_are_listed_if_their_files_change(repository, fleet, has_status):
    app_set = application_set("all", folders("apps/*"), application("{{ .path.basename }}", "{{ .path.path }}"))
    declared = {"root/web.json": application("web"), "root/api.json": application("api"), "root/set.json": app_set}
    start = repository.commit("Start", written(declared | maps("web", "api", "apps/a", "apps/b")))
    propose(repository, maps("web", "apps/a", "apps/c", value=2))
    root = parent("root", syncPolicy={})
    if has_status:
        root = compared(root, start)
        web = {"group": "argoproj.io", "kind": "Application", "namespace": "argocd", "name": "web"}
        root["status"]["resources"] = [web | {"status": "OutOfSync"}]
    with fleet(root) as stage:
        found = preview(stage.client, OBJECTS)
    assert {name: (objects_of(node), node["app"], node["automated"]) for name, node in by_name(found).items()} == {
        "a": ([("ConfigMap", "a", "MODIFIED")], None, False),
        "c": ([("ConfigMap", "c", "ADDED")], None, False),
        "web": ([("ConfigMap", "web", "MODIFIED")], None, False),
    }
    assert found["complete"]


def test_a_sets_app_that_is_not_yet_created_is_listed_if_its_files_change(repository, fleet):
    repository.commit("Start", written(maps("a", "b", "c")))
    propose(repository, maps("a", "b", value=2))
    rows = {"list": {"elements": [{"name": name} for name in "abc"]}}
    with fleet(application_set("all", rows, application("{{ .name }}")), owned(application("a"), "all")) as stage:
        found = by_name(preview(stage.client, OBJECTS))
    assert {name: node["app"] for name, node in found.items()} == {"a": {"name": "a"}, "b": None}


def test_a_narrowed_project_lists_the_apps_that_it_would_refuse_and_a_removed_one_is_named(repository, fleet):
    def project(*namespaces):
        places = [{"server": IN_CLUSTER, "namespace": name} for name in namespaces]
        return resource(ARGO, "AppProject", "team", "argocd") | {"spec": {"sourceRepos": ["*"], "destinations": places}}

    names = ("web", "shop", "refused-today")
    repository.commit("Start", written({"root/project.json": project("web", "shop")} | maps("root", *names)))
    apps = [application(name, namespace=name, project="team") for name in names]
    with fleet(parent("root"), project("web", "shop"), *apps) as stage:
        propose(repository, {"root/project.json": project("web")})
        found = by_name(preview(stage.client, "name risks { kind }"))
        assert {name: node["risks"] for name, node in found.items()} == {
            "root": [],
            "shop": [{"kind": "NOT_PERMITTED"}],
        }
        propose(repository, {"root/project.json": None})
        assert "AppProject team is removed" in preview(stage.client)["reason"]


def test_a_name_that_a_set_would_generate_twice_or_take_from_another_set_is_a_risk(repository, fleet):
    repository.commit("Start", written(maps("apps/a/web", "tools/a/logs")))
    template = application("{{ .path.basename }}", "{{ .path.path }}")
    sets = [application_set(name, folders(f"{name}/*/*"), template) for name in ("apps", "tools")]
    apps = [owned(application("web", "apps/a/web"), "apps"), owned(application("logs", "tools/a/logs"), "tools")]

    def risks(files):
        propose(repository, files)
        found = by_name(preview(stage.client, "name risks { message }"))
        return {name: [risk["message"].partition(": ")[2] for risk in node["risks"]] for name, node in found.items()}

    with fleet(*sets, *apps) as stage:
        assert risks(maps("apps/b/web")) == {"web": ["2 rows render this name"]}
        assert risks(maps("apps/a/logs")) == {"logs": ["an Application of this name belongs to another ApplicationSet"]}
        assert risks(maps("apps/a/logs") | {"tools/a/logs/map.json": None}) == {"logs": []}


@pytest.mark.parametrize("broken", ["rows/web.yaml", "rows/new.yaml"])
def test_a_file_that_breaks_a_set_is_a_risk(repository, fleet, broken):
    repository.commit("Start", written(maps("apps/web")) | {"rows/web.yaml": "name: web\n"})
    rows = {"git": {"repoURL": repository.url, "revision": "main", "files": [{"path": "rows/*.yaml"}]}}
    app_set = application_set("apps", rows, application("{{ .name }}", "apps/{{ .name }}"))
    with fleet(app_set, owned(application("web", "apps/web"), "apps")) as stage:
        propose(repository, {broken: "name: [\n"})
        found = preview(stage.client, "name risks { kind }")
    assert (found["complete"], by_name(found)["web"]["risks"]) == (False, [{"kind": "DOES_NOT_RENDER"}])
