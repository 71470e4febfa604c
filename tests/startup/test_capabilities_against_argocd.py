"""A chart that prints `.Capabilities` must render in a command as it does on real Argo CD."""

import json
import os

import httpx
import pytest

from tests.lab import fleet, tools
from tests.lab.argocd import APPLICATIONS
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.running import run_command

OWN = "capabilities"  # the project, and the destination namespace
DESTINATIONS = {"capabilities-by-server": {"server": fleet.IN_CLUSTER}, "capabilities-by-name": {"name": "in-cluster"}}
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: capabilities, version: 1.0.0}",
    "chart/templates/printed.yaml": """
apiVersion: v1
kind: ConfigMap
metadata: {name: printed}
data:
  version: {{ .Capabilities.KubeVersion.Version | quote }}
  apis: {{ join " " .Capabilities.APIVersions | quote }}
""",
}


def from_argo_cd(argocd, path):
    reply = httpx.get(f"{argocd.url}/api/v1/{path}", timeout=120, trust_env=False)
    return reply.json() if reply.status_code == 200 else None


@pytest.fixture(scope="module")
def apps(argocd, git_daemon):
    """The apps, once Argo CD has compared them."""
    repository = git_daemon.repository(OWN)
    commit = repository.commit("Chart", CHART)
    source = {"repoURL": repository.url, "path": "chart", "targetRevision": "main"}
    fence = {"sourceRepos": [repository.url], "destinations": [{"server": "*", "namespace": OWN}]}
    argocd.kubernetes.apply(fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": fence})
    argocd.kubernetes.create_many(
        fleet.resource(fleet.ARGO, "Application", name, "argocd")
        | {"spec": {"project": OWN, "destination": destination | {"namespace": OWN}, "source": source}}
        for name, destination in DESTINATIONS.items()
    )

    def compared():
        found = [argocd.application(name) for name in DESTINATIONS]
        return all(app.get("status", {}).get("sync", {}).get("revision") == commit for app in found) and found

    try:
        yield wait_for("the comparisons", compared)
    finally:
        for name in DESTINATIONS:
            argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{name}")
        argocd.kubernetes.request("DELETE", f"/apis/{fleet.ARGO}/namespaces/argocd/appprojects/{OWN}")


@pytest.fixture(autouse=True)
def helm_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(tools.helm(3).parent), prepend=os.pathsep)


def printed_by_argo_cd(argocd, name):
    (text,) = wait_for(name, lambda: from_argo_cd(argocd, f"applications/{name}/manifests"))["manifests"]
    return json.loads(text)["data"]


def manifests(name, *words):
    document = f'{{ gitOpsApp(name: "{name}") {{ manifests {{ complete objects }} }} }}'
    result = run_command("query", document, "--git-allow", GitDaemon.ALLOW, *words)
    assert result.exit_code == 0, result.output
    found = json.loads(result.stdout)["data"]["gitOpsApp"]["manifests"]
    return found["complete"], found["objects"][0]["data"]


@pytest.mark.usefixtures("apps")
@pytest.mark.parametrize("name", DESTINATIONS)
def test_by_discovery(argocd, name):
    theirs = printed_by_argo_cd(argocd, name)
    assert "argoproj.io/v1alpha1/Application" in theirs["apis"].split()
    assert manifests(name, "--kubeconfig", argocd.kubernetes.kubeconfig) == (True, theirs)


def test_from_argo_cds_api_and_unknown_without_it(argocd, apps, tmp_path):
    def is_monitored():
        clusters = from_argo_cd(argocd, "clusters")["items"]
        return any(each["server"] == fleet.IN_CLUSTER and each["info"].get("apiVersions") for each in clusters)

    wait_for("the cluster's info", is_monitored)
    name, dump = apps[0]["metadata"]["name"], tmp_path / "app.json"
    dump.write_text(json.dumps(apps[0]))
    assert manifests(name, "--files", dump, "--argocd-url", argocd.url) == (True, printed_by_argo_cd(argocd, name))
    assert manifests(name, "--files", dump)[0] is False
