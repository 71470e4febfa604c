"""Apps of apps and ApplicationSets whose commits and deploys lie on one clock, which counts minutes."""

import json
from datetime import UTC, datetime

from tests.compare.building import OTHER_URL, URL, application, fleet_time, source
from tests.lab import fleet
from tests.render.manifests.building import config_map

START = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
CHILD_CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    "chart/templates/map.yaml": config_map("'{{ .Release.Name }}'", tag="{{ .Values.tag }}"),
}


def commit_at(repository, minute, message, files, branch="main"):
    return repository.commit(message, files, branch, seconds=START + minute * 60)


def child_source(tag, url=OTHER_URL, **values):
    return source("chart", url, helm={"valuesObject": {"tag": tag, **values}})


def manifest(name, one_source, **spec):
    """An Application as it is written in git."""
    return json.dumps(
        fleet.resource(fleet.ARGO, "Application", name, "argocd") | {"spec": {"source": one_source} | spec}
    )


def timed(name, deploys, *, parent=None, app_set=None, children=(), compared=None, spec=None):
    """An app with one source. `deploys` has a source and a revision for each minute, and `children` kinds and names."""
    states = [[state] for state in deploys.values()]
    app = application(name, *states, compared=compared and [compared], spec=spec, namespace="argocd")
    for entry, minute in zip(app["status"]["history"], deploys, strict=True):
        entry["deployedAt"] = fleet_time(minute)
    app["status"]["resources"] = [
        {"group": "argoproj.io", "kind": kind, "namespace": "argocd", "name": child} for kind, child in children
    ]
    if parent:
        tracking_id = f"{parent}:argoproj.io/Application:argocd/{name}"
        app["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracking_id}
    if app_set:
        app["metadata"]["ownerReferences"] = [
            {"apiVersion": fleet.ARGO, "kind": "ApplicationSet", "name": app_set, "controller": True}
        ]
    return app


def parent_chart(url=OTHER_URL):
    """A chart that makes an Application of each entry of its value `tags`."""
    template = manifest("{{ $name }}", child_source("{{ $tag }}", url))
    return {
        "apps/Chart.yaml": "apiVersion: v2\nname: apps\nversion: 1.0.0\n",
        "apps/templates/apps.yaml": f"{{{{ range $name, $tag := .Values.tags }}}}\n---\n{template}\n{{{{ end }}}}\n",
    }


def application_set(generator, one_source, name="fleet", **spec):
    template = {"metadata": {"name": "{{ .name }}"}, "spec": {"project": "default", "source": one_source}}
    return fleet.resource(fleet.ARGO, "ApplicationSet", name, "argocd") | {
        "spec": {"goTemplate": True, "generators": [generator], "template": template} | spec
    }


def git_files(pattern, url=URL):
    return {"git": {"repoURL": url, "revision": "main", "files": [{"path": pattern}]}}
