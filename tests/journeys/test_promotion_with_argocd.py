"""The recipes for services give what git, real Argo CD and the cluster say, before and after a promotion."""

import json
import re

import pytest

from tests.fleet.manifests import CHART
from tests.lab import tools
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.manual.pages import EXAMPLES
from tests.running import serving

PROJECT = "promotion"
BRANCHES = {"staging": "staging", "prod": "main"}  # by environment
PATHS = {"promoted-helm": "chart", "promoted-kustomize": "overlay"}  # by service
IMAGE = "registry.example.test/cart"


def pod(name, image):
    return json.dumps(resource("v1", "Pod", name) | {"spec": {"containers": [{"name": "main", "image": image}]}})


def release(tag):
    overlay = {"resources": ["../base"], "images": [{"name": IMAGE, "newTag": tag}]}
    return {"chart/values.yaml": f"tag: '{tag}'\n", "overlay/kustomization.yaml": json.dumps(overlay)}


FIRST = {
    **CHART,
    "chart/templates/pod.yaml": pod("promoted-helm", IMAGE + ":{{ .Values.tag }}"),
    "base/kustomization.yaml": json.dumps({"resources": ["pod.yaml"]}),
    "base/pod.yaml": pod("promoted-kustomize", IMAGE),
    **release("1.0"),
}


class Pipeline:
    """Two services in two environments, each of which tracks a branch."""

    def __init__(self, argocd, repository, client):
        self.argocd, self.kubernetes, self.repository, self.client = argocd, argocd.kubernetes, repository, client

    def create(self, service, environment):
        source = {"repoURL": self.repository.url, "path": PATHS[service], "targetRevision": BRANCHES[environment]}
        destination = {"server": IN_CLUSTER, "namespace": f"{PROJECT}-{environment}"}
        metadata = {
            "labels": {"app.kubernetes.io/name": service},
            "annotations": {"kargo.akuity.io/authorized-stage": f"{PROJECT}:{environment}"},
        }
        spec = {"project": PROJECT, "source": source, "destination": destination}
        application = resource(ARGO, "Application", f"{service}-{environment}", "argocd", **metadata)
        self.kubernetes.create_many([application | {"spec": spec}])

    def sync(self, environment, tag):
        commit = self.repository.git("rev-parse", BRANCHES[environment])
        names = [f"{service}-{environment}" for service in PATHS]

        def is_deployed(name):
            app = self.argocd.application(name)
            status = app.get("status", {})
            if status.get("history", [{}])[-1].get("revision") != commit and "operation" not in app:
                # An attempt fails if Argo CD meets the app before its project, so it is asked for until it works.
                self.kubernetes.request(
                    "PATCH", f"{APPLICATIONS}/{name}", {"operation": {"sync": {"revision": commit}}}
                )
            seen = self.client.data(f'{{ gitOpsApp(name: "{name}") {{ appliedRevision images }} }}')
            return seen == {"appliedRevision": commit, "images": [f"{IMAGE}:{tag}"]}

        wait_for(f"{tag} in {environment}", lambda: all(list(map(is_deployed, names))))

    def deployed(self, service, environment):
        return self.argocd.application(f"{service}-{environment}")["status"]["history"][-1]["revision"]

    def running_image(self, service, environment):
        _, found = self.kubernetes.request("GET", f"/api/v1/namespaces/{PROJECT}-{environment}/pods/{service}")
        return found["spec"]["containers"][0]["image"]

    def check_versions(self):
        query = EXAMPLES["Versions"].replace("gitOpsServices", f'gitOpsServices(where: {{project: ["{PROJECT}"]}})')
        found = [
            (service["name"], environment["name"], app["images"], app["appliedRevision"])
            for service in self.client.data(query)["nodes"]
            for environment in service["environments"]
            for app in environment["apps"]
        ]
        places = [(service, environment) for service in PATHS for environment in BRANCHES]
        assert found == [(*place, [self.running_image(*place)], self.deployed(*place)) for place in places]

    def waiting(self, service):
        """What is in staging and not in prod, once checked against git and the Pods."""
        ids = (f"GitOpsApp:lab/argocd/{service}-{environment}" for environment in ("prod", "staging"))
        query = re.sub(r"GitOpsApp:[\w/-]+", lambda _: next(ids), EXAMPLES["Promotion"])
        changes = self.client.data(query.replace("complete", "complete objects { name difference }"))
        between = f"{self.deployed(service, 'prod')}..{self.deployed(service, 'staging')}"
        log = self.repository.git("log", "--format=%H", between, "--", PATHS[service])
        assert [commit["sha"] for commit in changes["commits"]] == log.split()
        before, after = self.running_image(service, "prod"), self.running_image(service, "staging")
        assert changes["images"] == [{"before": before, "after": after}] * (before != after)
        assert changes["complete"], changes["reason"]
        return changes

    def reached(self, service, commit):
        """The environments that have the commit, once checked against git."""
        found = self.client.data(EXAMPLES["Reached"].replace("shop-checkout", service), commit=commit[:8])[
            "environments"
        ]
        answers = {environment["name"]: environment["apps"][0]["contains"] for environment in found}
        histories = {name: self.repository.git("rev-list", self.deployed(service, name)) for name in BRANCHES}
        assert answers == {name: commit in history for name, history in histories.items()}
        return [name for name, answer in answers.items() if answer]


@pytest.fixture
def pipeline(argocd, git_daemon, monkeypatch):
    repository = git_daemon.repository(PROJECT)
    repository.git("branch", "staging", repository.commit("Release 1.0", FIRST))
    for namespace in (f"{PROJECT}-{environment}" for environment in BRANCHES):
        account = resource("v1", "ServiceAccount", "default", namespace)
        argocd.kubernetes.apply(resource("v1", "Namespace", namespace), account)
    project = {"sourceRepos": [repository.url], "destinations": [{"server": IN_CLUSTER, "namespace": f"{PROJECT}-*"}]}
    argocd.kubernetes.apply(resource(ARGO, "AppProject", PROJECT, "argocd") | {"spec": project})
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    with serving(kubeconfig=argocd.kubernetes.kubeconfig, plane_name="lab", git_allow=[GitDaemon.ALLOW]) as client:
        pipeline = Pipeline(argocd, repository, client)
        for service in PATHS:
            for environment in BRANCHES:
                pipeline.create(service, environment)
        yield pipeline
    for service in PATHS:
        for environment in BRANCHES:
            argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{service}-{environment}")


def test_a_release_is_followed_from_staging_to_prod(pipeline):
    repository = pipeline.repository
    pipeline.sync("prod", "1.0")
    fix = repository.commit("Release 1.1", release("1.1"), "staging")
    repository.commit("Edit the notes", {"README": "Notes\n"}, "staging")
    pipeline.sync("staging", "1.1")

    pipeline.check_versions()
    helm, kustomize = map(pipeline.waiting, PATHS)
    assert [commit["sha"] for commit in (*helm["commits"], *kustomize["commits"])] == [fix, fix]
    assert helm["values"] == [{"path": "tag", "before": "1.0", "after": "1.1"}]
    assert kustomize["objects"] == [{"name": "promoted-kustomize", "difference": "MODIFIED"}]
    assert [pipeline.reached(service, fix) for service in PATHS] == [["staging"]] * 2

    repository.git("update-ref", "refs/heads/main", "staging")
    assert pipeline.reached("promoted-helm", fix) == ["staging"]  # It is merged, and not yet synced.
    pipeline.sync("prod", "1.1")

    pipeline.check_versions()
    assert [pipeline.waiting(service)["commits"] for service in PATHS] == [[], []]
    assert [pipeline.reached(service, fix) for service in PATHS] == [["staging", "prod"]] * 2
