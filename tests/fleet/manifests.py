"""Small manifests, and a gateway that serves them from a file."""

import asyncio
import json
from contextlib import contextmanager

from gateway.model.kinds import Kind
from tests.lab.git import Repository
from tests.running import serving

URL = "https://git.example/deploy.git"
A, B, C = ("a" * 40, "b" * 40, "c" * 40)
PALETTE = "spectrocloud.palette.m.crossplane.io"
CHART = {"chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n", "chart/values.yaml": "replicas: 1\n"}


def app(name, status=None, *, namespace="argocd", labels=None, owner=None, **spec):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    if owner:
        reference = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": owner, "controller": True}
        metadata["ownerReferences"] = [reference]
    manifest = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}
    return manifest | ({"status": status} if status else {})


def app_set(name, generators, app_name="{{.name}}", *, namespace="argocd", lands_in="web", **spec):
    template = {"metadata": {"name": app_name}, "spec": {"project": "default", "destination": {"namespace": lands_in}}}
    spec = {"goTemplate": True, "generators": generators, "template": template, **spec}
    return app(name, namespace=namespace, **spec) | {"kind": "ApplicationSet"}


def listing(*names):
    return [{"list": {"elements": [{"name": name} for name in names]}}]


def helm_source(*value_files, url=URL, target="main"):
    return {"repoURL": url, "path": "chart", "targetRevision": target, "helm": {"valueFiles": list(value_files)}}


def synced(source, revision, *deployed, sync="Synced"):
    """The status of an app that was compared at `revision`, after deploys of `deployed`, oldest first."""
    return {
        "sync": {"status": sync, "revision": revision, "comparedTo": {"source": source}},
        "health": {"status": "Healthy"},
        "history": [{"id": number, "revision": commit, "source": source} for number, commit in enumerate(deployed)],
    }


def tracking(name, source, revision, *deployed, **more):
    return app(name, synced(source, revision, *deployed), source=source, **more)


def palette(name, namespace="web", *, annotations=None, status=None, kind="Application", metadata=None, **spec):
    """With `namespace=None`, the cluster-scoped twin."""
    prefix = {"Application": "spectrocloud", "Profile": "application", "Group": "cluster", "Cluster": "virtual"}[kind]
    place = {"namespace": namespace} if namespace else {}
    return {
        "apiVersion": f"{prefix}.palette{'.m' if namespace else ''}.crossplane.io/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, **place, "annotations": annotations or {}, **(metadata or {})},
        "spec": {"forProvider": {}} | spec,
        "status": status or {},
    }


def conditions(**states):
    return [{"type": name, "status": state, "reason": "Test"} for name, state in states.items()]


def repository(folder, url=URL):
    return Repository(folder / url.rpartition("/")[2], url)


@contextmanager
def serving_manifests(folder, manifests, *repositories, **settings):
    path = folder / "fleet.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(manifests)}))
    mirrors = [f"{each.url}={each.folder}" for each in repositories]
    with serving(files=[str(path)], git_mirror=mirrors, **settings) as client:
        yield client


def delete_app(client, name):
    """As the watch would."""

    async def delete():
        client.gateway.fleet.planes["files"].feeds[Kind.APPLICATION][0].put(("argocd", name), None)

    asyncio.run_coroutine_threadsafe(delete(), client.loop).result(60)


def names(connection):
    return [node["name"] for node in connection["nodes"]]


def matching(client, where):
    query = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { name } } }"
    return names(client.data(query, where=where))


def fields_of(client, name, selection):
    return client.data(f'{{ gitOpsApp(name: "{name}") {{ {selection} }} }}')


def failures(reply):
    """Each error's code, by the field that it nulled."""
    return {tuple(error.get("path", ())): error["extensions"]["code"] for error in reply.get("errors", ())}
