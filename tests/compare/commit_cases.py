"""Apps on plain directories, with the statuses that real Argo CD writes as a commit reaches them."""

import json

from tests.fleet.manifests import URL, app, synced
from tests.fleet.related_objects import TRACKING_ID, annotated
from tests.lab.fleet import resource

RECONCILED = {"reconciledAt": "2026-01-02T00:00:00Z"}


def config_map(name, value, other=1, **annotations):
    item = resource("v1", "ConfigMap", name, annotations=annotations)
    return json.dumps(item | {"data": {"value": str(value), "other": str(other)}})


def hook(value):
    return config_map("migrate", value, **{"argocd.argoproj.io/hook": "PreSync"})


def folder(path, target="main", url=URL, **settings):
    return {"repoURL": url, "path": path, "targetRevision": target, **settings}


def reading(name, source, compared, *deployed, sync="Synced", objects=None, **spec):
    """`objects` gives the sync status of each ConfigMap."""
    resources = [{"kind": "ConfigMap", "name": name, "status": status} for name, status in (objects or {}).items()]
    status = synced(source, compared, *deployed, sync=sync) | RECONCILED | {"resources": resources}
    return app(name, status, source=source, **spec)


def after_operation(item, revision, *applied, phase="Succeeded", **request):
    results = [{"kind": "ConfigMap", "name": name, "namespace": "web", "status": "Synced"} for name in applied]
    operation = {"sync": request, "initiatedBy": {"automated": "autoHealAttemptsCount" in request}}
    result = {"revision": revision, "source": item["spec"]["source"], "resources": results}
    times = {"startedAt": "2026-01-01T12:00:00Z", "finishedAt": "2026-01-01T12:00:01Z"}
    item["status"]["operationState"] = {"phase": phase, "operation": operation, "syncResult": result, **times}
    return item


def self_healed(item, revision, *applied):
    listed = [{"kind": "ConfigMap", "name": name} for name in applied]
    return after_operation(item, revision, *applied, resources=listed, autoHealAttemptsCount=1)


def managing(parent, child, sync="Synced", kind="Application"):
    name = child["metadata"]["name"]
    listed = {"group": "argoproj.io", "kind": kind, "namespace": "argocd", "name": name, "status": sync}
    parent["status"]["resources"].append(listed)
    return annotated(child, {TRACKING_ID: f"{parent['metadata']['name']}:argoproj.io/{kind}:argocd/{name}"})
