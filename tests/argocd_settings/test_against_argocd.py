"""Holds the table of settings to the lab's Argo CD, and the switches that are followed to what it renders."""

import json
import mmap
import shutil
from pathlib import Path

import httpx
import pytest

from gateway.model.argocd_settings import SOURCE_FIELDS, TABLE, Place, Support, rule_for
from tests.fleet.manifests import fields_of
from tests.lab import fleet, tools
from tests.lab.argocd import SETTINGS
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import collection_path
from tests.lab.processes import wait_for
from tests.lab.releases import argocd_is_before, skip_before
from tests.render.manifests.building import config_map
from tests.running import serving

OWN = "switched"  # the project, the destination namespace, and the prefix of the apps' names
SECRETS = "/api/v1/namespaces/argocd/secrets"
# What only later releases have than the lab's default one.
LATER_FIELDS = {"tagPrefix", "directory.disableExtensionFilter"}
# What the API adds to a Secret's keys: its own state, the Secret's metadata, and another name for `url`.
NOT_IN_SECRETS = {"connectionState", "inheritedCreds", "info", "serverVersion", "refreshRequestedAt"}
NOT_IN_SECRETS |= {"labels", "annotations", "repo"}
# Keys of argocd-cm that earlier or later releases read, and misspellings.
OTHER_KEYS = {
    *("repository.credentials", "helm.repositories", "server.rbac.log.enforce.enable"),
    *("application.sync.impersonation.enforced", "server.rbac.rollback.enforce.enable"),
    *("helm.enabled", "kustomize.enabled", "jsonnet.enabled"),
    "admin.enabled",  # Argo CD looks it up by a name that is in the program only in parts.
    *("timeout.reconciliation", "timeout.reconciliation.jitter"),  # Argo CD's manifests pass these on as variables.
}


@pytest.fixture(scope="module")
def definitions(argocd):
    return httpx.get(f"{argocd.url}/swagger.json", trust_env=False, timeout=60).json()["definitions"]


def fields_in(definitions, name):
    """Yield the path of each field of a type. Go inlines the members that the API shows as `resId` and `gvk`."""
    for field, schema in definitions[name].get("properties", {}).items():
        inner = schema.get("items", schema).get("$ref", "").rpartition("/")[2]
        below = list(fields_in(definitions, inner)) if inner.startswith(("v1alpha1", "applicationv1alpha1")) else []
        yield from below if field in ("resId", "gvk") else [field, *(f"{field}.{path}" for path in below)]


def test_the_table_has_exactly_the_fields_of_a_source(definitions):
    theirs = {path for name in ("ApplicationSource", "DrySource") for path in fields_in(definitions, f"v1alpha1{name}")}
    assert theirs - SOURCE_FIELDS == set()
    assert argocd_is_before(tools.DEFAULT_ARGOCD_VERSION) or SOURCE_FIELDS - theirs <= LATER_FIELDS


@pytest.mark.parametrize(
    ("place", "name"), [(Place.REPOSITORY, "Repository"), (Place.REPOSITORY, "RepoCreds"), (Place.CLUSTER, "Cluster")]
)
def test_the_table_has_each_key_of_a_secret(definitions, place, name):
    keys = definitions[f"v1alpha1{name}"]["properties"].keys() - NOT_IN_SECRETS
    assert "name" in keys or "url" in keys
    assert {key for key in keys if rule_for(place, key).support is Support.UNKNOWN} == set()


@pytest.mark.slow
def test_each_key_of_argocd_cm_in_the_table_is_spelled_as_in_the_program():
    """Argo CD has no schema of argocd-cm, and its program no list of the keys, so the reverse cannot be checked."""
    rules = [rule for rule in TABLE if rule.place is Place.ARGOCD_CM and rule.support is not Support.UNKNOWN]
    keys = {key for rule in rules for key in rule.keys.split() if "*" not in key} - OTHER_KEYS
    path = Path(shutil.which("argocd", path=tools.environment()["PATH"]))
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program:
        missing = {key for key in keys if program.find(key.encode()) < 0}
    older = {"application.sync.requireOverridePrivilegeForRevisionSync", "application.allowedNodeLabels"}
    assert missing <= (older if argocd_is_before(tools.DEFAULT_ARGOCD_VERSION) else set())


def application(name, source, /, **destination):
    spec = {"project": OWN, "source": source, "destination": {"namespace": OWN} | destination}
    return fleet.resource(fleet.ARGO, "Application", f"{OWN}-{name}", "argocd") | {"spec": spec}


@pytest.fixture
def create(argocd):
    """Creates objects, after a project for them, and deletes them when the test ends."""
    created = []

    def create(*items):
        for item in items:
            path = SECRETS if item["kind"] == "Secret" else collection_path(item)
            status, body = argocd.kubernetes.request("POST", path, item)
            assert status == 201, body
            created.append(f"{path}/{item['metadata']['name']}")

    fence = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": OWN}]}
    create(fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": fence})
    yield create
    for path in reversed(created):
        argocd.kubernetes.request("DELETE", path)


def test_tools_that_are_switched_off_render_what_argo_cd_does(argocd, git_daemon, create):
    repository = git_daemon.repository(OWN)
    files = {
        "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        "chart/templates/a.yaml": config_map("templated"),
        "overlay/kustomization.yaml": "namePrefix: built-\nresources: [plain.yaml]\n",
        "jsonnet/a.jsonnet": json.dumps(fleet.resource("v1", "ConfigMap", "evaluated")),
    }
    repository.commit("Begin", files | {f"{path.partition('/')[0]}/plain.yaml": config_map("plain") for path in files})
    sources = {
        "found": {"path": "chart"},
        "declared": {"path": "chart", "helm": {"releaseName": "web"}},
        "overlay": {"path": "overlay"},
        "jsonnet": {"path": "jsonnet"},
    }
    switches = {"helm.enable": "false", "kustomize.enable": "False", "jsonnet.enable": "no"}
    argocd.kubernetes.request("PATCH", SETTINGS, {"data": switches})
    try:
        with serving(kubeconfig=argocd.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as client:
            for name, source in sources.items():
                create(application(name, source | {"repoURL": repository.url}, server=fleet.IN_CLUSTER))
            for name in sources:
                selection = "managedResources { name } helmValues { values } manifests { complete objects }"

                def compared(name=name, selection=selection):
                    found = fields_of(client, f"{OWN}-{name}", selection)
                    return found and found["managedResources"] and found

                found = wait_for(name, compared)
                assert found["managedResources"] == [{"name": "plain"}]
                assert [item["metadata"]["name"] for item in found["manifests"]["objects"]] == ["plain"]
                assert (found["manifests"]["complete"], found["helmValues"]) == (True, None)
    finally:
        argocd.kubernetes.request("PATCH", SETTINGS, {"data": dict.fromkeys(switches)})


def test_argo_cd_leaves_alone_the_apps_of_a_cluster_that_is_to_be_skipped(argocd, git_daemon, create):
    skip_before("3.4.0", "skip-reconcile on a cluster")
    repository = git_daemon.repository(f"{OWN}-paused")
    repository.commit("Begin", {"app/a.yaml": config_map("a")})
    source = {"repoURL": repository.url, "path": "app"}
    labels, skip = {"argocd.argoproj.io/secret-type": "cluster"}, {"argocd.argoproj.io/skip-reconcile": "true"}
    cluster = fleet.resource("v1", "Secret", OWN, "argocd", labels=labels, annotations=skip)
    create(cluster | {"stringData": {"name": OWN, "server": argocd.kubernetes.url, "config": "{}"}})
    wait_for("the cluster", lambda: f'"{OWN}"' in httpx.get(f"{argocd.url}/api/v1/clusters", trust_env=False).text)
    create(application("paused", source, name=OWN), application("running", source, server=fleet.IN_CLUSTER))
    wait_for("the later app", lambda: argocd.application(f"{OWN}-running").get("status", {}).get("resources"))
    assert "status" not in argocd.application(f"{OWN}-paused")
    with serving(kubeconfig=argocd.kubernetes.kubeconfig) as client:
        paused, running = (fields_of(client, f"{OWN}-{name}", "blockers { message }") for name in ("paused", "running"))
    assert "skip-reconcile annotation on its cluster's Secret" in str(paused)
    assert "skip-reconcile" not in str(running)
