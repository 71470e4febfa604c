"""Applications on a real API server, written by a test in place of Argo CD."""

import time
import uuid
import weakref
from collections import Counter

from tests.lab.fleet import ARGO, resource
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import collection_path
from tests.lab.processes import wait_for
from tests.ledger.apps import EVENTS, Clock, Life

_DEFINITION = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/applications.argoproj.io"


class Namespace:
    """A namespace that stands for an Argo CD of its own."""

    def __init__(self, kubernetes, name=None):
        self.kubernetes, self.name = kubernetes, name or f"ledger-{uuid.uuid4().hex[:8]}"
        self.clock = Clock(int(time.time()) - 1_000_000, step=1)
        self.settings = {"kubeconfig": kubernetes.kubeconfig, "namespace": [self.name], "argocd_namespace": self.name}
        self.settings["git_allow"] = [GitDaemon.ALLOW]  # Judging a deploy would otherwise look up the made-up remote.
        self.last_version = 0
        self._versions, self._link = {}, kubernetes.connect()
        weakref.finalize(self, self._link.close)
        self._request("POST", "/api/v1/namespaces", resource("v1", "Namespace", self.name))
        self.add_project()

    def add_project(self):
        project = resource(ARGO, "AppProject", "default", self.name) | {"spec": {"sourceRepos": ["*"]}}
        self._request("POST", collection_path(project), project)

    def _request(self, method, path, body):
        status, reply = self.kubernetes.request(method, path, body, link=self._link)
        assert status in (200, 201), reply
        return reply

    def app(self, name, **options):
        return Life(name, self.clock, self.publish, namespace=self.name, **options)

    def publish(self, type, manifest):
        name, path = manifest["metadata"]["name"], collection_path(manifest)
        metadata = {
            key: value for key, value in manifest["metadata"].items() if key not in ("uid", "creationTimestamp")
        }
        if type == "DELETED":
            self._request("DELETE", f"{path}/{name}", None)
            reply = self._request("GET", f"{path}?limit=1", None)
        elif type == "ADDED":
            reply = self._request("POST", path, manifest | {"metadata": metadata})
        else:
            metadata["resourceVersion"] = self._versions[name]
            reply = self._request("PUT", f"{path}/{name}", manifest | {"metadata": metadata})
        self._versions[name] = reply["metadata"]["resourceVersion"]
        self.last_version = int(self._versions[name])

    def expire_watches(self):
        """Makes the server answer 410 to a watch from any earlier version: a changed definition empties its cache."""
        status, definition = self.kubernetes.request("GET", _DEFINITION)
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = uuid.uuid4().hex
        assert (status, self.kubernetes.request("PUT", _DEFINITION, definition)[0]) == (200, 200)
        path = f"/apis/{ARGO}/namespaces/{self.name}/applications?watch=true&timeoutSeconds=1"

        def is_expired():
            reply = self.kubernetes.request(
                "GET", f"{path}&resourceVersion={self.last_version - 1}&fieldSelector=metadata.name=none"
            )
            return '"code": 410' in str(reply).replace("'", '"')

        wait_for("the watch cache to be emptied", is_expired)


def counts(found):
    return Counter(event["kind"] for event in found["nodes"])


def has(kind, count=1):
    return lambda found: counts(found)[kind] >= count


def flags(home):
    place = ("--kubeconfig", home.kubernetes.kubeconfig, "--namespace", home.name, "--argocd-namespace", home.name)
    return *place, "--git-allow", GitDaemon.ALLOW


def metric(client, name):
    lines = client.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def settled(client, wanted=lambda found: True, **variables):
    """The first answer for gitOpsEvents that is up to date, and for which `wanted` holds."""
    document = EVENTS.replace("totalCount", "stale totalCount")

    def answer():
        found = (client.reply(document, **variables).get("data") or {}).get("gitOpsEvents")
        return found and not found["stale"] and found["coverage"]["since"] and wanted(found) and found

    return wait_for("the ledger", answer)
