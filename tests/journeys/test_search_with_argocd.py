"""Who runs an old image or chart, what a file touches and who has a value deployed, beside what real Argo CD does."""

import json

import pytest

from tests.fleet.manifests import names
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.manual.pages import EXAMPLES
from tests.render.helm.building import TEMPLATE, chart, subchart
from tests.render.manifests.building import config_map, kustomization
from tests.running import serving
from tests.search.searching import QUERY, Found, search

PROJECT = "searched"
PATHS = {"search-old": "old", "search-new": "new", "search-overlay": "overlay", "search-plain": "plain"}
CHART_LABEL = config_map("'{{ .Release.Name }}-queue'", chart="{{ .Chart.Name }} {{ .Chart.Version }}")


def cron_job(name, image):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    return json.dumps(resource("batch/v1", "CronJob", name) | {"spec": spec})


def umbrella(folder, version):
    files = chart(folder, "tls: false\n", [{"name": "queue", "version": version}], f"{folder}/")
    templates = {f"{folder}/templates/values.yaml": TEMPLATE, f"{folder}/charts/queue/templates/a.yaml": CHART_LABEL}
    return files | subchart("queue", at=f"{folder}/", version=version) | templates


FILES = {
    **umbrella("old", "1.9.0"),
    **umbrella("new", "1.10.0"),
    "base/kustomization.yaml": kustomization(resources=["job.json"]),
    "base/job.json": cron_job("overlay", "nginx:1.9.0"),
    "overlay/kustomization.yaml": kustomization(resources=["../base"]),
    "plain/job.json": cron_job("plain", "docker.io/library/nginx:1.10.0"),
}


class Lab:
    def __init__(self, argocd, repository, client):
        self.argocd, self.repository, self.client = argocd, repository, client

    def search(self, where):
        return search(self.client, where, project=[PROJECT])

    def recipe(self, example, **variables):
        """The names in each of the example's lists, within this project."""
        query = example.replace("where: {", f'where: {{project: ["{PROJECT}"], ')
        reply = self.client.reply(query, **variables)
        assert "errors" not in reply
        return list(map(names, reply["data"].values()))

    def data_of(self, name):
        return self.argocd.kubernetes.request("GET", f"/api/v1/namespaces/{PROJECT}/configmaps/{name}")[1]["data"]

    def out_of_sync_at(self, commit):
        """Wait until Argo CD has compared every app at the commit, and return those that it would change."""

        def compared():
            query = f'{{ gitOpsApps(where: {{project: ["{PROJECT}"]}}) {{ nodes {{ name sync revision }} }} }}'
            apps = self.client.data(query)["nodes"]
            return [app["revision"] for app in apps] == [commit] * len(PATHS) and apps

        self.argocd.refresh(*PATHS)
        return {app["name"] for app in wait_for("the comparison", compared) if app["sync"] != "Synced"}


@pytest.fixture(scope="module")
def lab(argocd, git_daemon):
    kubernetes, repository = argocd.kubernetes, git_daemon.repository("searched")
    commit = repository.commit("First", FILES)
    destination = {"server": IN_CLUSTER, "namespace": PROJECT}
    project = {"spec": {"sourceRepos": ["*"], "destinations": [destination]}}
    kubernetes.apply(resource("v1", "Namespace", PROJECT), resource(ARGO, "AppProject", PROJECT, "argocd") | project)
    for name, path in PATHS.items():
        source = {"repoURL": repository.url, "path": path, "targetRevision": "main"}
        spec = {"project": PROJECT, "destination": destination, "source": source}
        operation = {"sync": {"revision": commit}}
        kubernetes.create_many([resource(ARGO, "Application", name, "argocd") | {"spec": spec, "operation": operation}])
    try:
        with serving(kubeconfig=kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as client:
            lab = Lab(argocd, repository, client)

            def are_deployed():
                # An attempt fails if Argo CD meets the app before its project, so it is asked for until it works.
                for name in names(client.data(QUERY, where={"project": [PROJECT], "phase": ["Error", "Failed"]})):
                    if "operation" not in argocd.application(name):
                        kubernetes.request("PATCH", f"{APPLICATIONS}/{name}", {"operation": operation})
                return names(client.data(QUERY, where=deployed)) == sorted(PATHS)

            deployed = {"project": [PROJECT], "phase": ["Succeeded"], "sync": ["Synced"]}
            wait_for("the syncs", are_deployed)
            yield lab
    finally:
        for name in PATHS:
            kubernetes.request("DELETE", f"{APPLICATIONS}/{name}")


def test_who_runs_an_image_or_chart_below_a_version(lab):
    assert lab.search({"usesImage": {"name": "nginx", "version": "<1.10"}}) == Found({"search-overlay"})
    assert lab.search({"usesImage": {"name": "nginx"}}) == Found({"search-overlay", "search-plain"})
    assert lab.search({"usesChart": {"name": "queue", "version": "<1.10"}}) == Found({"search-old"})
    old = {"image": {"name": "nginx", "version": "<1.10"}, "chart": {"name": "queue", "version": "<1.10"}}
    assert lab.recipe(EXAMPLES["OldVersions"], **old) == [["search-overlay"], ["search-old"]]
    assert lab.search({"sourceType": ["KUSTOMIZE", "DIRECTORY"]}) == Found({"search-overlay", "search-plain"})
    for name in ("search-old", "search-new"):
        _, queue = lab.client.data(f'{{ gitOpsApp(name: "{name}") {{ charts {{ name version }} }} }}')["charts"]
        assert lab.data_of(f"{name}-queue") == {"chart": "{name} {version}".format_map(queue)}


def test_reads_foretells_what_goes_out_of_sync_and_the_old_value_stays_deployed(lab):
    changes = [
        {"README.md": "", "new/notes.txt": "", "plain/deeper/unread.yaml": config_map("unread")},
        {"base/job.json": cron_job("overlay", "nginx:1.11.0"), "plain/new.yaml": config_map("new")},
        {"old/values.yaml": "tls: true\n"},
    ]
    out_of_sync, foretold = set(), []
    for files in changes:
        found = lab.search({"reads": {"repoUrl": lab.repository.url, "paths": list(files)}})
        assert lab.recipe(EXAMPLES["Readers"], repoUrl=lab.repository.url, paths=list(files)) == [
            sorted(found.matching)
        ]
        now = lab.out_of_sync_at(lab.repository.commit("Change", files))
        assert found == Found(now - out_of_sync)
        out_of_sync = now
        foretold.append(found.matching)
    assert foretold == [set(), {"search-overlay", "search-plain"}, {"search-old"}]

    without_tls = {"path": "tls", "equals": False}
    assert json.loads(lab.data_of("search-old")["values"])["tls"] is False
    assert lab.search({"deployedValue": without_tls}) == Found({"search-old", "search-new"})
    assert lab.search({"value": without_tls}) == Found({"search-new"})
    assert lab.recipe(EXAMPLES["DeployedValue"], value=without_tls) == [["search-new", "search-old"], ["search-new"]]

    # The upgrade is merged and not synced, so the cluster still has the old chart.
    assert "search-old" in lab.out_of_sync_at(lab.repository.commit("Upgrade", umbrella("old", "1.10.0")))
    assert lab.data_of("search-old-queue") == {"chart": "queue 1.9.0"}
    assert lab.search({"usesChart": {"name": "queue", "version": "<1.10"}}) == Found({"search-old"})
