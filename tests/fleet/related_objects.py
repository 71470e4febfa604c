"""Manifests of apps that are held up, and of the projects, sets and parents around them."""

from tests.fleet.manifests import B, app, app_set, helm_source, listing
from tests.lab.fleet import resource
from tests.subscriptions.objects import project

SOURCE = helm_source()
CHANGED = [{"kind": "Service", "name": "web", "status": "OutOfSync"}]
ON = {"automated": {}}
TRACKING_ID = "argocd.argoproj.io/tracking-id"


def out_of_sync(name, policy=ON, last=None, *, annotations=None, sync="OutOfSync", resources=CHANGED, **spec):
    status = {"sync": {"status": sync, "revision": B}, "resources": resources, "operationState": last}
    manifest = app(name, status, source=SOURCE, syncPolicy=policy, **spec)
    manifest["metadata"]["annotations"] = {f"argocd.argoproj.io/{k}": v for k, v in (annotations or {}).items()}
    return manifest


def attempt(phase="Succeeded", revision=B, source=SOURCE, **more):
    return {"phase": phase, "syncResult": {"revision": revision, "source": source}, **more}


def windowed(name, *windows, **labels):
    manifest = project(name)
    manifest["metadata"]["labels"] = labels
    manifest["spec"]["syncWindows"] = [{"applications": ["*"]} | window for window in windows]
    return manifest


def settings(**data):
    return resource("v1", "ConfigMap", "argocd-cm", "argocd") | {"data": data}


def rolling(name, steps, *statuses):
    manifest = app_set(name, listing(), strategy={"type": "RollingSync", "rollingSync": {"steps": steps}})
    keys = ("application", "step", "status", "message")
    entries = [dict(zip(keys, entry, strict=False)) | {"targetRevisions": [B]} for entry in statuses]
    return manifest | {"status": {"applicationStatus": entries}}


def annotated(manifest, annotations):
    manifest["metadata"]["annotations"] = annotations
    return manifest


def listing_apps(name, *children, group="argoproj.io", **more):
    resources = [{"group": group, "kind": "Application", "namespace": "argocd", "name": child} for child in children]
    return app(name, {"resources": resources}, **more)


def tracked(name, parent):
    return annotated(app(name), {TRACKING_ID: f"{parent}:argoproj.io/Application:argocd/{name}"})
