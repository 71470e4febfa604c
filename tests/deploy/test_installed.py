"""The command, with the chart's arguments and no rights but its ServiceAccount's, beside real Argo CD."""

import pytest
import yaml

from tests.deploy.chart import DEPLOY, NAME, Release, account_token
from tests.journeys.writing import SYNC
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.palette_api import PaletteServer
from tests.lab.processes import wait_for
from tests.queries import MAIN_QUERY
from tests.running import serving

GIT = {"allow": [GitDaemon.ALLOW]}
PLANES = "{ gitOpsPlanes { name installed stale } }"
APPS = "applications.argoproj.io"


@pytest.fixture(scope="module")
def token(live_fleet):
    """Of a caller whom Argo CD's policy lets see and sync the first organisation's apps."""
    kubernetes, path = live_fleet.kubernetes, "/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects/org-00"
    policies = [f"p, proj:org-00:ops, applications, {action}, org-00/*, allow" for action in ("get", "sync")]
    namespace = "chart-callers"
    group = f"system:serviceaccounts:{namespace}"
    kubernetes.apply(resource("v1", "Namespace", namespace), resource("v1", "ServiceAccount", "router", namespace))
    kubernetes.request("PATCH", path, {"spec": {"roles": [{"name": "ops", "groups": [group], "policies": policies}]}})
    rbac = "/api/v1/namespaces/argocd/configmaps/argocd-rbac-cm"
    reads_values = f"p, role:values, repositories, get, *, allow\ng, {group}, role:values\n"
    kubernetes.request("PATCH", rbac, {"data": {"policy.values.csv": reads_values}})
    yield account_token(kubernetes, namespace, "router", NAME)
    kubernetes.request("PATCH", rbac, {"data": {"policy.values.csv": None}})
    kubernetes.request("PATCH", path, {"spec": {"roles": None}})


@pytest.fixture(scope="module")
def administrator(live_fleet):
    with serving(kubeconfig=live_fleet.kubernetes.kubeconfig, git_allow=GIT["allow"]) as client:
        yield client


def complaints(root):
    """Any request that Kubernetes refused is logged as one."""
    return [line for line in (root / "log").read_text().splitlines() if '"info"' not in line and "GraphiQL" not in line]


@pytest.mark.parametrize("namespaces", [[], ["argocd", "org-00"]], ids=["cluster", "namespaces"])
def test_it_answers_the_main_query_and_can_neither_read_secrets_nor_write(
    live_fleet, token, administrator, tmp_path, namespaces
):
    release = Release(live_fleet.kubernetes, f"chart-reading-{len(namespaces)}", namespaces=namespaces, git=GIT)
    with release.run(tmp_path) as client:
        wait_for("every list", lambda: "plane loaded" in (tmp_path / "log").read_text())
        assert client.post(MAIN_QUERY).status_code == 401
        answer = client.data(MAIN_QUERY, token)
        assert client.data(PLANES, token) == [{"name": "in-cluster", "installed": True, "stale": False}]
        assert client.error(SYNC, token, id="GitOpsApp:in-cluster/argocd/org-00-svc-00000")[0] == "WRITES_DISABLED"
    assert answer == administrator.data(MAIN_QUERY)
    assert [all((app["appSetValues"], app["declaration"], app["palette"])) for app in answer["nodes"]] == [True, True]
    assert complaints(tmp_path) == []

    for verb in ("get", "list", "watch"):
        assert not release.may(verb, "secrets", "argocd")
    for verb in ("create", "update", "patch", "delete"):
        assert not release.may(verb, APPS, "argocd")
    assert not release.may("list", "configmaps", "argocd")
    assert release.may("list", APPS, "org-01") == (not namespaces)


def test_with_every_switch_on(live_fleet, kubernetes, token, tmp_path):
    hub, namespace = live_fleet.kubernetes, "chart-switched"
    with PaletteServer() as palette:
        release = Release(
            hub,
            namespace,
            readSecrets=True,
            writes={"enabled": True},
            planeName="hub",
            extraPlanes={"secretName": "outside", "contexts": ["edge=lab"]},
            palette={"url": palette.url, "secretName": "outside"},
            git=GIT,
        )
        content = {"kubeconfig": kubernetes.kubeconfig.read_text(), "apiKey": palette.api_key}
        hub.apply(resource("v1", "Secret", "outside", namespace) | {"stringData": content})
        with release.run(tmp_path) as client:
            wait_for("both planes", lambda: "plane loaded" in (tmp_path / "log").read_text())
            planes = {plane["name"]: plane["installed"] for plane in client.data(PLANES, token)}
            assert planes == {"hub": True, "edge": True}
            # An app of its own, and a dry run, so that the shared fleet stays as it is.
            source = hub.request("GET", f"{APPLICATIONS}/org-00-svc-00000")[1]["spec"]
            app = resource(ARGO, "Application", namespace, "argocd")
            hub.create_many([app | {"spec": source | {"project": "org-00", "syncPolicy": None}}])
            try:
                id = f"GitOpsApp:hub/argocd/{namespace}"
                wait_for("the app", lambda: client.data(f'{{ gitOpsApp(id: "{id}") {{ name }} }}', token))
                assert client.data(SYNC, token, id=id, dryRun=True)["app"]["name"] == namespace
            finally:
                hub.request("DELETE", f"{APPLICATIONS}/{namespace}")
    assert [line for line in complaints(tmp_path) if "Plane hub" in line] == []
    assert release.may("list", "secrets", "argocd")
    assert not release.may("list", "secrets", namespace)


def test_argo_cd_installs_it_and_leaves_the_claim_when_the_app_is_deleted(argocd, git_daemon):
    repository, files = git_daemon.repository(NAME), filter(lambda path: path.is_file(), DEPLOY.glob("chart/**/*"))
    repository.commit("The chart", {str(path.relative_to(DEPLOY.parent)): path.read_text() for path in files})
    app = yaml.safe_load((DEPLOY / "application.yaml").read_text())
    app["spec"]["source"]["repoURL"], app["spec"]["project"] = repository.url, NAME
    app["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io/background"]
    as_the_default_project = {
        "sourceRepos": ["*"],
        "destinations": [{"server": IN_CLUSTER, "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    argocd.kubernetes.apply(resource(ARGO, "AppProject", NAME, "argocd") | {"spec": as_the_default_project}, app)

    def finished():
        state = argocd.application(NAME).get("status", {}).get("operationState", {})
        return state.get("finishedAt") and state

    try:
        state = wait_for("the sync", finished)
        assert state["phase"] == "Succeeded", state
        pod = argocd.kubernetes.get("deployment", NAME, "-n", NAME)["spec"]["template"]["spec"]
    finally:
        argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{NAME}")
    assert pod["containers"][0]["image"].startswith("registry.example/platform/gitops-gateway:")

    wait_for("the app to go", lambda: argocd.kubernetes.request("GET", f"{APPLICATIONS}/{NAME}")[0] == 404)
    (left,) = argocd.kubernetes.get("deployments,pvc", "-n", NAME)["items"]
    assert (left["metadata"]["name"], left["metadata"].get("deletionTimestamp")) == (f"{NAME}-ledger", None)
