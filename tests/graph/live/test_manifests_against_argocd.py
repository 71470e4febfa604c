"""`manifests` and `changes` of apps that only Argo CD can render, on real Argo CD with a real plugin."""

import json
from types import SimpleNamespace

import httpx
import pytest
import yaml

from tests.lab import fleet
from tests.lab.argocd import APPLICATIONS, SETTINGS
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.render.manifests.building import config_map, deployment, kustomization
from tests.running import serving
from tests.subscriptions.objects import send

OWN = "plugged"  # the project, the destination namespace, and the prefix of the apps' names
SCRIPT = 'for file in *.in; do sed "s/GREETING/$ARGOCD_ENV_GREETING/" "$file" || exit; echo ---; done'
PLUGIN = {"name": "greeter", "env": [{"name": "GREETING", "value": "hello"}]}
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: %s}\n"
MANIFESTS = "manifests { renderedBy complete reason images objects }"
CHANGES = "changes { objects { kind name difference fields { path before after } } images { before after } reason }"


def release(number):
    return {
        "web/a.in": deployment(image=f"nginx:1.{number}"),
        "web/b.in": config_map("words", greeting="GREETING"),
        "secret/a.in": SECRET % f"hunter{number}-in-git",
        "plain/a.yaml": config_map("plain", release=str(number)),
    }


def application(name, sources, commits):
    """Return an app that was deployed at each commit. Its status is written here, so that no sync is needed."""

    def at(commit):
        if len(sources) == 1 and name != "listed":
            return {"source": sources[0]}, {"revision": commit}
        # The last source stays at the first commit, so that each position has a revision of its own.
        revisions = [commit, *[commits[0]] * (len(sources) - 1)]
        return {"sources": sources}, {"revisions": revisions}

    destination = {"destination": {"server": fleet.IN_CLUSTER, "namespace": OWN}}
    spec, revision = at(commits[-1])
    history = [
        {"id": number, "deployedAt": f"2026-11-0{number + 1}T10:00:00Z"} | spec | at(commit)[1]
        for number, commit in enumerate(commits)
    ]
    status = {"sync": {"status": "Synced", "comparedTo": spec | destination} | revision, "history": history}
    idle = {"argocd.argoproj.io/skip-reconcile": "true"}
    item = fleet.resource(fleet.ARGO, "Application", f"{OWN}-{name}", "argocd", annotations=idle)
    return item | {"spec": {"project": OWN} | spec | destination, "status": status}


@pytest.fixture(scope="module")
def lab(argocd, git_daemon, tmp_path_factory):
    repository, shared = git_daemon.repository("plugged"), git_daemon.repository("plugged-base")
    shared.commit("Base", {"base/kustomization.yaml": kustomization(resources=["a.yaml"]), "base/a.yaml": deployment()})
    overlay = {"overlay/kustomization.yaml": kustomization(resources=[f"file://{shared.folder}//base?ref=main"])}
    commits = [repository.commit(f"Release {number}", release(number) | overlay) for number in (1, 2)]
    repository.commit("Not compared yet", release(3))

    def source(path, **settings):
        return {"repoURL": repository.url, "path": path, "targetRevision": "main"} | settings

    web = source("web", plugin=PLUGIN)
    sources = {
        "web": [web],
        "listed": [web],
        "both": [web, source("plain")],
        "secret": [source("secret", plugin=PLUGIN)],
        "broken": [source("plain", plugin=PLUGIN)],
        "overlay": [source("overlay")],
    }
    apps = [application(name, own, commits) for name, own in sources.items()]
    fence = {"sourceRepos": ["*"], "destinations": [{"server": fleet.IN_CLUSTER, "namespace": OWN}]}
    project = fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": fence}
    path = tmp_path_factory.mktemp("plugged") / "fleet.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": apps}))
    settings = {"argocd_url": [argocd.url], "argocd_cache_seconds": 0, "git_allow": [GitDaemon.ALLOW]}
    with argocd.plugin("greeter", SCRIPT), serving(files=[str(path)], **settings) as client:

        def ask(name, selection):
            return client.data(f'{{ gitOpsApp(name: "{OWN}-{name}") {{ {selection} }} }}')

        try:
            for item in (project, *apps):
                send(argocd.kubernetes, "POST", item)
            wait_for("the last app", lambda: ask("overlay", MANIFESTS)["manifests"]["renderedBy"] == "ARGO_CD", 60)
            yield SimpleNamespace(ask=ask, argocd=argocd)
        finally:
            for name in sources:
                argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{OWN}-{name}")
            send(argocd.kubernetes, "DELETE", project)


def web_objects(number):
    return [
        yaml.safe_load(deployment(image=f"nginx:1.{number}")),
        yaml.safe_load(config_map("words", greeting="hello")),
    ]


@pytest.mark.parametrize("name", ["web", "listed"])
def test_a_plugins_objects_are_those_of_each_states_own_commit(lab, name):
    found = lab.ask(name, f"{MANIFESTS} history {{ {MANIFESTS} }}")
    rendered = {"renderedBy": "ARGO_CD", "complete": True, "reason": None}
    first, second = (rendered | {"images": [f"nginx:1.{n}"], "objects": web_objects(n)} for n in (1, 2))
    assert found == {"manifests": second, "history": [{"manifests": second}, {"manifests": first}]}


def test_each_of_several_sources_is_rendered_at_its_own_revision(lab):
    objects = lab.ask("both", MANIFESTS)["manifests"]["objects"]
    assert objects == [*web_objects(2), yaml.safe_load(config_map("plain", release="1"))]


def test_a_deploy_lists_what_the_plugin_changed(lab):
    changes = lab.ask("web", f"lastDeploy {{ {CHANGES} }}")["lastDeploy"]["changes"]
    image = {"before": "nginx:1.1", "after": "nginx:1.2"}
    fields = [{"path": "spec.template.spec.containers[0].image"} | image]
    assert changes["objects"] == [{"kind": "Deployment", "name": "web", "difference": "MODIFIED", "fields": fields}]
    assert changes["images"] == [image]
    assert "made anew at each render may be listed as a change" in changes["reason"]


def test_a_secret_that_changed_is_not_called_unchanged(lab):
    found = lab.ask("secret", f"{MANIFESTS} lastDeploy {{ {CHANGES} }}")
    (secret,) = found["manifests"]["objects"]
    assert (secret["data"], secret.get("stringData")) == ({"password": "***"}, None)
    assert found["lastDeploy"]["changes"]["objects"] is None
    assert "hides the values of Secrets" in found["lastDeploy"]["changes"]["reason"]


def test_a_plugin_that_fails_leaves_the_gateways_answer_with_the_cause(lab):
    manifests = lab.ask("broken", MANIFESTS)["manifests"]
    assert (manifests["renderedBy"], manifests["complete"], manifests["objects"]) == ("GATEWAY", False, [])
    assert "a plugin renders it; " in manifests["reason"]
    assert f"reading the manifests of {OWN}-broken failed: HTTP 500" in manifests["reason"]


def test_a_remote_base_at_a_branch_is_known_for_today_and_in_doubt_for_a_deploy(lab):
    found = lab.ask("overlay", f"{MANIFESTS} lastDeploy {{ {MANIFESTS} {CHANGES} }}")
    today, deployed = found["manifests"], found["lastDeploy"]["manifests"]
    assert today["objects"] == deployed["objects"] == [yaml.safe_load(deployment())]
    assert (today["complete"], deployed["complete"]) == (True, False)
    assert "a part that may have changed since" in deployed["reason"]
    assert (found["lastDeploy"]["changes"]["objects"], found["lastDeploy"]["changes"]["images"]) == (None, None)


def test_the_tracking_label_is_removed(lab):
    def read(path):
        return httpx.get(f"{lab.argocd.url}/api/v1/{path}", trust_env=False, timeout=60).json()

    def tracks_by_label():
        return read("settings").get("trackingMethod") == "label"

    lab.argocd.kubernetes.request("PATCH", SETTINGS, {"data": {"application.resourceTrackingMethod": "label"}})
    try:
        wait_for("the tracking method", tracks_by_label)
        assert "app.kubernetes.io/instance" in str(read(f"applications/{OWN}-web/manifests"))
        assert lab.ask("web", MANIFESTS)["manifests"]["objects"] == web_objects(2)
    finally:
        lab.argocd.kubernetes.request("PATCH", SETTINGS, {"data": {"application.resourceTrackingMethod": None}})
        wait_for("the usual tracking method", lambda: not tracks_by_label())
