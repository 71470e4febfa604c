"""Short ways to write ApplicationSets and their Applications."""

import json

from gateway.model.app_set import decode_app_set
from gateway.model.application_decoding import decode_application
from tests.lab.fleet import ARGO, IN_CLUSTER, resource


def listed(*elements, **more):
    return {"list": {"elements": list(elements), **more}}


def matrix(*generators, **more):
    return {"matrix": {"generators": list(generators), **more}}


def merge(keys, *generators):
    return {"merge": {"mergeKeys": keys, "generators": list(generators)}}


def _rules(paths):
    return [{"path": path.removeprefix("!"), "exclude": path.startswith("!")} for path in paths]


def files(url, *paths, **more):
    """A path that starts with ! is an exclusion."""
    return {"git": {"repoURL": url, "revision": "main", "files": _rules(paths), **more}}


def directories(url, *paths, **more):
    return {"git": {"repoURL": url, "revision": "HEAD", "directories": _rules(paths), **more}}


def spec(name, *generators, go=True, namespace="shop", project="default", labels=None, source=None, **more):
    destination = {"server": IN_CLUSTER, "namespace": namespace}
    source = {"repoURL": "git://127.0.0.1:1/unused.git", "path": "chart"} | (source or {})
    template = {
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"project": project, "destination": destination, "source": source},
    }
    return {"goTemplate": go, "generators": list(generators), "template": template, **more}


def app_set(set_spec, name="fleet"):
    return decode_app_set(json.dumps(resource(ARGO, "ApplicationSet", name, "argocd") | {"spec": set_spec}), "lab")


def app(name, *, namespace="shop", project="default", labels=None, source=None):
    template = spec(name, namespace=namespace, project=project, source=source)["template"]
    manifest = resource(ARGO, "Application", name, "argocd", labels=labels or {}) | {"spec": template["spec"]}
    return decode_application(json.dumps(manifest), "lab")
