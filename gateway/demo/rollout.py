"""A RollingSync that is under way: the first cluster's sync waits for a hook, and the second waits for the first."""

from collections.abc import Iterator

from gateway.demo import argocd
from gateway.demo.argocd import Manifest, State, Sync
from gateway.demo.charts import chart_files
from gateway.demo.history import DAY, REMOTE, Commit, Past
from gateway.demo.routine import Happening

_NAME = "edge-proxy"
_IMAGE = f"registry.example.test/platform/{_NAME}"
_CLUSTERS = ("prod-eu", "prod-us")  # in the order of the steps
_VALUES: list[Manifest] = [{"image": {"repository": _IMAGE, "tag": tag}, "replicas": 2} for tag in ("1.31.2", "1.32.0")]
_INSTALLED, _BUMPED = 28 * DAY, 28


def values_history(app_name: str) -> list[Manifest]:
    """Return each version of an app's values, oldest first. An app of another set has none."""
    return _VALUES if app_name.startswith(_NAME) else []


def happenings() -> dict[str, list[Happening]]:
    return {f"{_NAME}-{cluster}": [Happening(_BUMPED - 1, sync="OutOfSync")] for cluster in _CLUSTERS}


def commits() -> Iterator[Commit]:
    file = f"add-ons/{_NAME}/values.yaml"
    chart = chart_files(_NAME, folder=f"add-ons/{_NAME}/")
    yield Commit(_INSTALLED, "Platform Team", "Add the edge proxy", chart | {file: _VALUES[0]})
    yield Commit(_BUMPED, "Platform Team", "Upgrade the edge proxy to 1.32.0", {file: _VALUES[1]})


def _spec(cluster: str) -> Manifest:
    source = {"repoURL": REMOTE, "targetRevision": "main", "path": f"add-ons/{_NAME}"}
    info = [
        {"name": "Runbook", "value": f"https://runbooks.example.test/{_NAME}"},
        {"name": "Dashboard", "value": f"https://dashboards.example.test/{_NAME}?cluster={cluster}"},
    ]
    return {
        "project": "platform",
        "source": source,
        "destination": {"name": cluster, "namespace": "edge"},
        "info": info,
    }


def _application_set(past: Past) -> Manifest:
    steps = [{"matchExpressions": [{"key": "cluster", "operator": "In", "values": [name]}]} for name in _CLUSTERS]
    labels = {"team": "platform", "cluster": "{{.cluster}}", "service": _NAME}
    metadata = {"name": _NAME + "-{{.cluster}}", "labels": labels}
    spec = {
        "generators": [{"list": {"elements": [{"cluster": name} for name in _CLUSTERS]}}],
        "strategy": {"type": "RollingSync", "rollingSync": {"steps": steps}},
        "template": {"metadata": metadata, "spec": _spec("{{.cluster}}")},
    }
    app_set = argocd.application_set(past, _NAME, spec)
    app_set["status"]["applicationStatus"] = [
        {
            "application": f"{_NAME}-{cluster}",
            "step": str(step),
            "status": "Progressing" if step == 1 else "Waiting",
            "message": "The sync has started" if step == 1 else "The app has pending changes",
            "lastTransitionTime": past.time(_BUMPED - 1),
            "targetRevisions": [past.head(1)],
        }
        for step, cluster in enumerate(_CLUSTERS, 1)
    ]
    return app_set


def _running_sync(past: Past, app: Manifest) -> Manifest:
    return {
        "phase": "Running",
        "message": f"waiting for completion of hook batch/Job/{_NAME}-drain",
        "startedAt": past.time(_BUMPED - 1),
        "operation": {"sync": {}, "initiatedBy": {"username": "applicationset-controller", "automated": True}},
        "syncResult": {"source": app["spec"]["source"], "revision": past.head(_BUMPED)},
    }


def manifests(past: Past) -> Iterator[Manifest]:
    yield _application_set(past)
    for cluster in _CLUSTERS:
        app = argocd.application(f"{_NAME}-{cluster}", "platform", _spec(cluster), owner=_NAME)
        app["metadata"]["labels"] |= {"cluster": cluster, "service": _NAME}
        app = argocd.reconciled(past, app, f"{_IMAGE}:1.31.2", [Sync(_INSTALLED - 1)], State(sync="OutOfSync"))
        if cluster == _CLUSTERS[0]:
            app["status"]["operationState"] = _running_sync(past, app)
        yield app
