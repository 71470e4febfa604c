"""A chart that prints `.Capabilities` must render in a command as it does on real Argo CD."""

import json
import os

import httpx
import pytest

from tests.lab import fleet, tools
from tests.lab.argocd import APPLICATIONS
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import Kubernetes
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


def is_monitored(argocd, server):
    clusters = from_argo_cd(argocd, "clusters")["items"]
    return any(each["server"] == server and each["info"].get("apiVersions") for each in clusters)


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
    wait_for("the cluster's info", lambda: is_monitored(argocd, fleet.IN_CLUSTER))
    name, dump = apps[0]["metadata"]["name"], tmp_path / "app.json"
    dump.write_text(json.dumps(apps[0]))
    assert manifests(name, "--files", dump, "--argocd-url", argocd.url) == (True, printed_by_argo_cd(argocd, name))
    assert manifests(name, "--files", dump)[0] is False


@pytest.fixture
def remote_app(argocd, apps, tmp_path):
    """The name of an app whose destination is another cluster, which lacks Argo CD's kinds."""
    name, labels = f"{OWN}-remote", {"argocd.argoproj.io/secret-type": "cluster"}
    with Kubernetes(tmp_path / "remote") as remote:
        remote.boot(definitions=[])
        config = {"bearerToken": remote.tokens["admin"], "tlsClientConfig": {"insecure": True}}
        cluster = {"name": name, "server": remote.url, "config": json.dumps(config)}
        spec = apps[0]["spec"] | {"destination": {"server": remote.url, "namespace": OWN}}
        try:
            argocd.kubernetes.apply(
                fleet.resource("v1", "Secret", name, "argocd", labels=labels) | {"stringData": cluster},
                fleet.resource(fleet.ARGO, "Application", name, "argocd") | {"spec": spec},
            )
            wait_for("the comparison", lambda: argocd.application(name).get("status", {}).get("resources"))
            wait_for("the cluster's info", lambda: is_monitored(argocd, remote.url))
            yield name
        finally:
            argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{name}")
            argocd.kubernetes.request("DELETE", f"/api/v1/namespaces/argocd/secrets/{name}")


def test_a_remote_cluster_has_its_own_and_never_the_planes(argocd, remote_app):
    theirs = printed_by_argo_cd(argocd, remote_app)
    assert "apps/v1/Deployment" in theirs["apis"].split()
    assert "argoproj.io/v1alpha1/Application" not in theirs["apis"].split()
    plane = ("--kubeconfig", argocd.kubernetes.kubeconfig)
    assert manifests(remote_app, *plane, "--argocd-url", argocd.url) == (True, theirs)
    complete, guessed = manifests(remote_app, *plane)
    assert not complete
    assert "argoproj.io" not in guessed["apis"]
