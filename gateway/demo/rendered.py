"""A Kustomize app and a directory app. Each was last deployed at a commit that was made for something else."""

from collections.abc import Iterator

from gateway.demo import argocd
from gateway.demo.argocd import AUTOMATED, Manifest, State, Sync
from gateway.demo.history import DAY, REMOTE, Commit, Past

_IMAGES = "registry.example.test/platform"
_CACHE, _PAGE = "edge-cache", "maintenance-page"
_BASE, _OVERLAY, _FOLDER = f"apps/{_CACHE}/base", f"apps/{_CACHE}/overlays/prod-eu", f"apps/{_PAGE}"
_INSTALLED, _PAGE_UPGRADED = 28 * DAY, 11 * DAY


def _workload(folder: str, name: str, image: str, memory: str = "256Mi") -> dict[str, Manifest]:
    """Return the files of a Deployment and its Service."""
    container = {"name": name, "image": image, "resources": {"limits": {"memory": memory}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    deployment = {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template}
    service = {"selector": {"app": name}, "ports": [{"port": 80}]}
    metadata = {"name": name}
    return {
        f"{folder}/deployment.yaml": {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": deployment,
        },
        f"{folder}/service.yaml": {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    }


def _overlay(tag: str) -> dict[str, Manifest]:
    images = [{"name": f"{_IMAGES}/{_CACHE}", "newTag": tag}]
    return {f"{_OVERLAY}/kustomization.yaml": {"resources": ["../../base"], "images": images}}


def commits() -> Iterator[Commit]:
    cache, page = f"{_IMAGES}/{_CACHE}", f"{_IMAGES}/{_PAGE}"
    files = {f"{_BASE}/kustomization.yaml": {"resources": ["deployment.yaml", "service.yaml"]}}
    first = files | _workload(_BASE, _CACHE, cache) | _overlay("7.5.0") | _workload(_FOLDER, _PAGE, f"{page}:1.0.0")
    yield Commit(_INSTALLED, "Platform Team", "Add the edge cache and the maintenance page", first)
    yield Commit(
        _PAGE_UPGRADED,
        "Platform Team",
        "Release the maintenance page 1.1.0",
        _workload(_FOLDER, _PAGE, f"{page}:1.1.0"),
    )
    yield Commit(48, "Platform Team", "Give the edge cache more memory", _workload(_BASE, _CACHE, cache, "1Gi"))
    yield Commit(47, "Edge Team", "Release the edge cache 7.6.1", _overlay("7.6.1"))
    yield Commit(46, "Search Team", "Update the on-call rota", {"docs/on-call.yaml": {"thisWeek": "search"}})


def relabelled_page() -> dict[str, Manifest]:
    """Return the maintenance page's Deployment with a further label in its selector."""
    path = f"{_FOLDER}/deployment.yaml"
    deployment = _workload(_FOLDER, _PAGE, f"{_IMAGES}/{_PAGE}:1.1.0")[path]
    deployment["spec"]["selector"]["matchLabels"]["tier"] = "edge"
    deployment["spec"]["template"]["metadata"]["labels"]["tier"] = "edge"
    return {path: deployment}


def _application(past: Past, name: str, path: str, first_tag: str, tag: str, *later: Sync) -> Manifest:
    source = {"repoURL": REMOTE, "targetRevision": "main", "path": path}
    destination = {"name": "prod-eu", "namespace": "edge"}
    spec = {"project": "platform", "source": source, "destination": destination, "syncPolicy": AUTOMATED}
    app = argocd.application(name, "platform", spec)
    syncs = [Sync(_INSTALLED - 1, tag=first_tag), *later]
    return argocd.reconciled(past, app, f"{_IMAGES}/{name}:{tag}", syncs, State())


def manifests(past: Past) -> Iterator[Manifest]:
    yield _application(past, _CACHE, _OVERLAY, "7.5.0", "7.6.1", Sync(45))
    yield _application(past, _PAGE, _FOLDER, "1.0.0", "1.1.0", Sync(_PAGE_UPGRADED - 1), Sync(30, "on-call"))
