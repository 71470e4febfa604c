"""The platform team's apps: add-ons on every cluster from a matrix, and a few written by hand."""

from collections.abc import Iterator

from gateway.demo import argocd, packaged
from gateway.demo.argocd import AUTOMATED, Manifest, State, Sync
from gateway.demo.charts import chart_files
from gateway.demo.history import DAY, REMOTE, Commit, Past

_IMAGES = "registry.example.test/platform"
_CLUSTERS = {"prod-eu": "eu-west", "prod-us": "us-east"}
_ADD_ONS = {"ingress": "1.11.3", "log-shipper": "3.1.9", "metrics-agent": "0.42.0", "dns-cache": "1.23.1"}
_RETIRED = "dns-cache"  # gone from the generator; the set may not delete, so its app stays
_INSTALLED, _RETENTION_RAISED = 30 * DAY, 10 * DAY


def commits() -> Iterator[Commit]:
    files: Manifest = {"monitoring/dashboards.yaml": {"retentionDays": 14, "adminPassword": "not-a-real-password"}}
    for name, tag in (_ADD_ONS | {"status-page": "0.3.0", "backups": "2.2.0"}).items():
        files |= chart_files(name, folder=f"add-ons/{name}/")
        files[f"add-ons/{name}/values.yaml"] = {"image": {"repository": f"{_IMAGES}/{name}", "tag": tag}}
    files |= {f"root/{app['metadata']['name']}.yaml": app for app in map(_without_uid, _children())}
    yield Commit(_INSTALLED, "Platform Team", "Add the cluster add-ons", files)
    longer = {"monitoring/dashboards.yaml": files["monitoring/dashboards.yaml"] | {"retentionDays": 30}}
    yield Commit(_RETENTION_RAISED, "Platform Team", "Keep dashboards' data for 30 days", longer)


def _spec(cluster: str, namespace: str, **sources: object) -> Manifest:
    destination = {"name": cluster, "namespace": namespace}
    return {"project": "platform", **sources, "destination": destination, "syncPolicy": AUTOMATED}


def _from_git(name: str, revision: str = "main") -> Manifest:
    return {"repoURL": REMOTE, "targetRevision": revision, "path": f"add-ons/{name}"}


def _add_on_spec(name: str, cluster: str, region: str) -> Manifest:
    helm = {"parameters": [{"name": "region", "value": region}]}
    return _spec(cluster, name, source=_from_git(name) | {"helm": helm})


def _running(past: Past, name: str, image: str, spec: Manifest, *later: Sync, owner: str | None = None) -> Manifest:
    app = argocd.application(name, "platform", spec, owner)
    return argocd.reconciled(past, app, f"{_IMAGES}/{image}", [Sync(_INSTALLED - 1), *later], State())


def _add_ons(past: Past) -> Iterator[Manifest]:
    clusters = [{"cluster": cluster, "region": region} for cluster, region in _CLUSTERS.items()]
    add_ons = [{"addOn": name} for name in _ADD_ONS if name != _RETIRED]
    template = {
        "metadata": {"name": "{{.addOn}}-{{.cluster}}", "labels": {"team": "platform", "service": "{{.addOn}}"}},
        "spec": _add_on_spec("{{.addOn}}", "{{.cluster}}", "{{.region}}"),
    }
    set_spec = {
        "generators": [{"matrix": {"generators": [{"list": {"elements": clusters}}, {"list": {"elements": add_ons}}]}}],
        "syncPolicy": {"applicationsSync": "create-only"},
        "template": template,
    }
    yield argocd.application_set(past, "add-ons", set_spec)
    for cluster, region in _CLUSTERS.items():
        for name, tag in _ADD_ONS.items():
            spec = _add_on_spec(name, cluster, region)
            if (name, cluster) == ("log-shipper", "prod-us"):
                spec["destination"]["namespace"] = "logging"  # edited by hand
            app = _running(past, f"{name}-{cluster}", f"{name}:{tag}", spec, owner="add-ons")
            app["metadata"]["labels"]["service"] = name
            if name == _RETIRED:
                app["metadata"]["deletionTimestamp"] = past.time(DAY)  # deleted by hand, and held by a finalizer
            if (name, cluster) != (_RETIRED, "prod-us"):
                yield app


def _children() -> tuple[Manifest, Manifest]:
    """Return the Applications that the root app manages."""
    chart = {"repoURL": packaged.REPOSITORY, "chart": "certificates", "targetRevision": "1.16.2"}
    source = chart | {"helm": {"valuesObject": {"issuer": "https://acme.example.test/directory"}}}
    return (
        argocd.application("certificates", "platform", _spec("prod-eu", "certificates", source=source)),
        argocd.application("status-page", "platform", _spec("prod-eu", "status", source=_from_git("status-page"))),
    )


def _without_uid(app: Manifest) -> Manifest:
    return app | {"metadata": {key: value for key, value in app["metadata"].items() if key != "uid"}}


def _app_of_apps(past: Past) -> Iterator[Manifest]:
    certificates, status_page = _children()
    resources = []
    for child in (certificates, status_page):
        name = child["metadata"]["name"]
        tracking_id = f"platform-root:argoproj.io/Application:argocd/{name}"
        child["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracking_id}
        place = {"version": "v1alpha1", "namespace": "argocd", "name": name}
        resources.append({"group": "argoproj.io", "kind": "Application", **place, "status": "Synced"})
    yield argocd.reconciled(past, certificates, f"{_IMAGES}/certificates:1.16.2", [Sync(_INSTALLED - 1)], State())
    yield status_page  # Just created, so it has no status yet.

    source = {"repoURL": REMOTE, "targetRevision": "main", "path": "root"}
    root = _running(past, "platform-root", "none", _spec("in-cluster", "argocd", source=source))
    root["status"] |= {"resources": resources, "summary": {}, "sourceType": "Directory"}
    root["status"]["operationState"]["syncResult"]["resources"] = resources
    yield root


def manifests(past: Past) -> Iterator[Manifest]:
    yield argocd.project("platform")
    yield from _add_ons(past)
    yield from _app_of_apps(past)

    chart = {"repoURL": packaged.REPOSITORY, "chart": "dashboards", "targetRevision": "8.5.1"}
    sources = [
        chart | {"helm": {"valueFiles": ["$values/monitoring/dashboards.yaml"]}},
        {"repoURL": REMOTE, "targetRevision": "main", "ref": "values"},
    ]
    spec = _spec("prod-eu", "monitoring", sources=sources)
    yield _running(past, "dashboards", "dashboards:11.2.0", spec, Sync(_RETENTION_RAISED - 1))

    pinned = _spec("prod-us", "backups", source=_from_git("backups", past.head(_INSTALLED)))
    yield _running(past, "backups", "backups:2.2.0", pinned)
