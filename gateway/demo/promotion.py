"""The shop's services before production. Dev, staging and prod each track a branch, and a promotion is a merge.

The fix for the Degraded checkout has reached dev and staging, and not yet prod.
"""

from collections.abc import Iterator

from gateway.demo import argocd, services
from gateway.demo.argocd import AUTOMATED, Manifest, State, Sync
from gateway.demo.history import DAY, REMOTE, Commit, Past

_ENVIRONMENTS = {"dev-eu": "dev", "staging-eu": "staging", "prod-eu": "prod", "prod-us": "prod"}  # by cluster
_PROJECT = "pre-production"
_INSTALLED, _FIXED, _STOREFRONT_RELEASED = 20 * DAY, 19, 6


def _release(service: str, tag: str, **changes: object) -> dict[str, Manifest]:
    """Return the service's values file, as the next release after the one in production leaves it."""
    values = services.values_history(f"shop-{service}")[-1]
    return {f"teams/shop/{service}.yaml": values | {"image": values["image"] | {"tag": tag}, **changes}}


def commits() -> Iterator[Commit]:
    fix = _release("checkout", "2.4.1", resources={"limits": {"memory": "512Mi"}})
    yield Commit(_FIXED, "Shop Team", "Give checkout its memory back", fix, "staging")
    release = _release("storefront", "3.10.0")
    yield Commit(_STOREFRONT_RELEASED, "Shop Team", "Release shop/storefront 3.10.0", release, "dev", base="staging")


def _cluster_secret(name: str, environment: str) -> Manifest:
    labels = {"argocd.argoproj.io/secret-type": "cluster", "environment": environment}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"cluster-{name}", "namespace": "argocd", "labels": labels},
        "stringData": {"name": name, "server": f"https://{name}.example.test"},
    }


def _application(past: Past, service: str, environment: str, tag: str, last_sync: int) -> Manifest:
    helm = {"valueFiles": [f"../../teams/shop/{service}.yaml"]}
    spec = {
        "project": _PROJECT,
        "source": {"repoURL": REMOTE, "targetRevision": environment, "path": "charts/service", "helm": helm},
        "destination": {"name": f"{environment}-eu", "namespace": "shop"},
        "syncPolicy": AUTOMATED,
    }
    app = argocd.application(f"shop-{service}-{environment}", "shop", spec)
    app["metadata"]["labels"]["service"] = f"shop-{service}"
    image = f"registry.example.test/shop/{service}:{tag}"
    first_tag = services.values_history(f"shop-{service}")[0]["image"]["tag"]
    return argocd.reconciled(past, app, image, [Sync(_INSTALLED, tag=first_tag), Sync(last_sync)], State())


def manifests(past: Past) -> Iterator[Manifest]:
    yield argocd.project(_PROJECT)
    yield from (_cluster_secret(name, environment) for name, environment in _ENVIRONMENTS.items())
    yield _application(past, "checkout", "dev", "2.4.1", _FIXED - 1)
    yield _application(past, "checkout", "staging", "2.4.1", _FIXED - 7)
    yield _application(past, "storefront", "dev", "3.10.0", _STOREFRONT_RELEASED - 1)
    yield _application(past, "storefront", "staging", "3.9.0", 2 * DAY - 1)
