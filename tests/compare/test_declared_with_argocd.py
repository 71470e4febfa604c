"""Real Argo CD deploys an app of apps that holds an Application and an ApplicationSet, and people edit all three."""

import json

import pytest

from tests.compare.building import changes, source
from tests.compare.declaring import CHILD_CHART, application_set, child_source, git_files, manifest
from tests.lab import fleet, tools
from tests.lab.argocd import APP_SETS, APPLICATIONS
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.running import serving

OWN = "declared"  # the project, the namespace and the repository
ROOT, CHILD, SIBLING, GENERATED = (f"{OWN}-{name}" for name in ("root", "child", "sibling", "generated"))


def placed(namespace=OWN):
    destination = {"server": fleet.IN_CLUSTER, "namespace": namespace}
    return {"project": OWN, "destination": destination, "syncPolicy": {"automated": {}}}


@pytest.fixture(scope="module")
def client(argocd, git_daemon):
    repository, kubernetes = git_daemon.repository(OWN), argocd.kubernetes
    url = repository.url

    def pinned(tag, **values):
        """The chart stays at one tag, so only the Application changes. Argo CD drops `skipCrds` from a status."""
        own = child_source(tag, url, **values) | {"targetRevision": "v1"}
        own["helm"]["skipCrds"] = False
        return own

    def apps(child, sibling):
        unsynced = placed() | {"syncPolicy": {}}
        written = [manifest(CHILD, pinned(child), **placed()), manifest(SIBLING, pinned(sibling), **unsynced)]
        return {"apps/all.yaml": "\n---\n".join(written)}

    def app_set(tag):
        written = application_set(git_files("rows/*.json", url), pinned(tag), OWN)
        written["spec"]["template"]["spec"] |= placed()
        return {"apps/set.json": json.dumps(written)}

    def row(tag):
        return {"rows/one.json": json.dumps({"name": GENERATED, "tag": tag})}

    def has_deployed(name, tag):
        app = argocd.application(name)
        history = app.get("status", {}).get("history", [])
        return history and history[-1]["source"]["helm"]["valuesObject"]["tag"] == tag and "operation" not in app

    def settle(**tags):
        def settled():
            if has_deployed(CHILD, tags["child"]) and has_deployed(GENERATED, tags["generated"]):
                return True
            argocd.refresh(ROOT)
            patch = {"metadata": {"annotations": {"argocd.argoproj.io/application-set-refresh": "true"}}}
            kubernetes.request("PATCH", f"{APP_SETS}/{OWN}", patch)
            return False

        wait_for(f"the deploys of {tags}", settled)

    repository.git(
        "tag", "v1", repository.commit("Begin", CHILD_CHART | apps("a", "a") | app_set("{{ .tag }}") | row("a"))
    )
    project = {"sourceRepos": [url], "destinations": [placed(name)["destination"] for name in (OWN, "argocd")]}
    kubernetes.apply(
        fleet.resource("v1", "Namespace", OWN),
        fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": project},
        json.loads(manifest(ROOT, source("apps", url), **placed("argocd"))),
    )
    try:
        settle(child="a", generated="a")
        repository.commit("Release the child", apps("b", "a"))
        repository.commit("Release the generated app", row("b"))
        repository.commit("Release the sibling", apps("b", "b"))
        settle(child="b", generated="b")
        repository.commit("Edit the template", app_set("v-{{ .tag }}"))
        settle(child="b", generated="v-b")
        kubernetes.request("PATCH", f"{APPLICATIONS}/{CHILD}", {"spec": {"source": pinned("by-hand")}})
        wait_for("the edit by hand", lambda: has_deployed(CHILD, "by-hand"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", tools.environment()["PATH"])
            with serving(kubeconfig=kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as client:
                yield client
    finally:
        kubernetes.request("DELETE", f"{APPLICATIONS}/{ROOT}")
        kubernetes.request("DELETE", f"{APP_SETS}/{OWN}")
        for name in (CHILD, SIBLING, GENERATED):
            kubernetes.request("DELETE", f"{APPLICATIONS}/{name}")


def commits_of(client, name):
    found = changes(client, "commits { message } removedCommits { message } reason", name)
    assert [(each["removedCommits"], each["reason"]) for each in found] == [([], None)] * len(found)
    return [each["commits"] for each in found]


def test_a_child_has_its_parents_commit_and_none_for_an_edit_by_hand(client):
    assert commits_of(client, CHILD) == [["Release the child"], []]


def test_a_generated_app_has_the_commits_to_its_file_and_to_its_set(client):
    assert commits_of(client, GENERATED) == [["Release the generated app"], ["Edit the template"]]
