"""Manifests and queries for the tests of previews."""

import json

from tests.lab.fleet import ARGO, IN_CLUSTER, resource

REPO = "https://git.example.test/fleet.git"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
PRUNING = {"automated": {"prune": True}}
PULL = "refs/pull/12/head"

QUERY = """query($repo: String!, $revision: String!, $base: String, $first: Int! = 100, $after: String) {
  gitOpsPreview(repoUrl: $repo, revision: $revision, base: $base) { baseCommit commit complete reason
    apps(first: $first, after: $after) { totalCount stale pageInfo { hasNextPage endCursor } nodes { %s } } } }"""
EVERYTHING = """name difference automated environment app { name } spec { path before after } risks { kind message }
  changes { complete reason commits { message } files { path difference } values { path before after }
    objects { kind namespace name difference diff } }"""


def application(name, path=None, *, repo=REPO, revision="main", namespace="web", finalizers=(), source=(), **spec):
    metadata = {"finalizers": list(finalizers)} if finalizers else {}
    origin = {"repoURL": repo, "path": path or name, "targetRevision": revision, **dict(source)}
    base = {"project": "default", "source": origin, "destination": {"server": IN_CLUSTER, "namespace": namespace}}
    return resource(ARGO, "Application", name, "argocd", **metadata) | {"spec": base | spec}


def parent(name, path=None, **more):
    return application(name, path, **{"namespace": "argocd", "syncPolicy": PRUNING} | more)


def application_set(name, generator, template, **spec):
    template = {"metadata": {"name": template["metadata"]["name"]}, "spec": template["spec"]}
    spec = {"goTemplate": True, "generators": [generator], "template": template} | spec
    return resource(ARGO, "ApplicationSet", name, "argocd") | {"spec": spec}


def folders(pattern, repo=REPO):
    return {"git": {"repoURL": repo, "revision": "main", "directories": [{"path": pattern}]}}


def owned(item, owner):
    reference = {"apiVersion": ARGO, "kind": "ApplicationSet", "name": owner, "controller": True}
    return item | {"metadata": item["metadata"] | {"ownerReferences": [reference]}}


def compared(item, commit):
    spec = item["spec"]
    sync = {"status": "Synced", "revision": commit, "comparedTo": {key: spec[key] for key in ("source", "destination")}}
    return item | {"status": {"sync": sync}}


def config_map(name, value="1", **metadata):
    return resource("v1", "ConfigMap", name, **metadata) | {"data": {"value": str(value)}}


def written(files):
    """Turn each object into a file's text."""
    return {path: json.dumps(item) if isinstance(item, dict) else item for path, item in files.items()}


def propose(repository, files, base="main", ref=PULL):
    """Commit on top of `base`, and leave the commit on no branch, as a fork's pull request is."""
    repository.git("update-ref", "refs/heads/proposing", base)
    commit = repository.commit("The proposal", written(files), "proposing")
    repository.git("update-ref", ref, commit)
    repository.git("update-ref", "-d", "refs/heads/proposing")
    return commit


def preview(client, fields="name difference", token=None, *, repo=REPO, revision=PULL, **variables):
    return client.data(QUERY % fields, token, repo=repo, revision=revision, **variables)


def by_name(found):
    return {node["name"]: node for node in found["apps"]["nodes"]}


def differences(found):
    return {name: node["difference"] for name, node in by_name(found).items()}


def objects_of(node):
    return sorted((each["kind"], each["name"], each["difference"]) for each in node["changes"]["objects"])
