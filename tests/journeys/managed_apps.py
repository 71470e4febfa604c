"""Apps that real Argo CD manages, each from the folder of its name in one repository, with a gateway that may write."""

import json
import time
from contextlib import ExitStack

from tests.fleet.manifests import fields_of
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.running import serving

NAME = "managed"  # of the namespace and the project
DESTINATION = {"server": IN_CLUSTER, "namespace": NAME}
_REFRESH_SECONDS = 3


def config_map(name, value="1", **metadata):
    return json.dumps(resource("v1", "ConfigMap", name, **metadata) | {"data": {"value": value}})


def deployment(name, image, **metadata):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    return json.dumps(resource("apps/v1", "Deployment", name, **metadata) | {"spec": spec})


class ManagedApps(ExitStack):
    def __init__(self, argocd, repository, **settings):
        super().__init__()
        self.argocd, self.kubernetes, self.repository = argocd, argocd.kubernetes, repository
        project = resource(ARGO, "AppProject", NAME, "argocd")
        project["spec"] = {"sourceRepos": ["*"], "destinations": [DESTINATION]}
        self.kubernetes.apply(resource("v1", "Namespace", NAME), project)
        self.client = self.enter_context(self.gateway(allow_writes=True, **settings))

    def gateway(self, **settings):
        return serving(kubeconfig=self.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW], **settings)

    def source(self, path):
        return {"repoURL": self.repository.url, "path": path, "targetRevision": "main"}

    def create(self, name, **spec):
        spec = {"project": NAME, "destination": DESTINATION, "source": self.source(name)} | spec
        given = {key: value for key, value in spec.items() if value is not None}
        self.kubernetes.create_many([resource(ARGO, "Application", name, "argocd") | {"spec": given}])
        self.callback(self.kubernetes.request, "DELETE", f"{APPLICATIONS}/{name}")

    def patch(self, path, patch):
        status, body = self.kubernetes.request("PATCH", path, patch)
        assert status == 200, body

    def value_of(self, name):
        """The value in the live ConfigMap, or None if it is deleted. No garbage collector ends its finalizer."""
        status, body = self.kubernetes.request("GET", f"/api/v1/namespaces/{NAME}/configmaps/{name}")
        return body["data"]["value"] if status == 200 and "deletionTimestamp" not in body["metadata"] else None

    def until(self, name, selection, wanted):
        """Refreshes the app now and then, since Argo CD may have met it before its project or its commit."""
        refreshed, answers = time.monotonic(), [None]

        def is_as_wanted():
            nonlocal refreshed
            answers[0] = fields_of(self.client, name, selection)
            if answers[0] and wanted(answers[0]):
                return True
            if time.monotonic() - refreshed > _REFRESH_SECONDS:
                self.argocd.refresh(name)
                refreshed = time.monotonic()
            return False

        try:
            wait_for(name, is_as_wanted)
        except TimeoutError as error:
            raise AssertionError(answers[0]) from error
