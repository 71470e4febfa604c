"""Crossplane's Palette resources: a counterpart under each matching rule, two that drift, and one with no app."""

import hashlib
from collections.abc import Iterator

import msgspec

from gateway.demo.argocd import Manifest
from gateway.demo.history import DAY, Past
from gateway.ledger.records import to_seconds
from gateway.model.palette import APPLICATION_ANNOTATION, PaletteApp, decode_palette_app

_GROUP = "spectrocloud.palette.m.crossplane.io"
_FIRST_SEEN = 120 * DAY  # before the first app was created


def _uid(kind: str, name: str) -> str:
    return hashlib.sha256(f"{kind}/{name}".encode()).hexdigest()[:24]


def _resource(group: str, kind: str, namespace: str, name: str, **settings: object) -> Manifest:
    uid = _uid(kind, name)
    observed = {key: value for key, value in settings.items() if not key.endswith("Ref")}
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "annotations": {"crossplane.io/external-name": uid}},
        "spec": {"forProvider": {"name": name, **settings}},
        "status": {"atProvider": {"id": uid, "name": name, **observed}},
    }


def _application(
    past: Past, namespace: str, name: str, version: str, *, ready: bool = True, annotations: Manifest | None = None
) -> tuple[Manifest, Manifest]:
    """Build a Palette Application and its profile."""
    config = {
        "clusterContext": "project",
        "clusterName": namespace,
        "clusterUid": _uid("Cluster", namespace),
        "clusterGroupUid": _uid("Group", "production"),
        "limits": [{"cpu": 4, "memory": 4096, "storage": 10}],
    }
    app = _resource(
        _GROUP,
        "Application",
        namespace,
        name,
        tags=[f"team:{namespace}", "env:prod"],
        applicationProfileUid=_uid("Profile", name),
        applicationProfileUidRef={"name": name},
        config=[config],
    )
    app["metadata"]["annotations"] |= annotations or {}
    readiness = {"status": "True", "reason": "Available"} if ready else {"status": "False", "reason": "Unavailable"}
    app["status"]["conditions"] = [
        {"type": "Ready", **readiness, "lastTransitionTime": past.time(_FIRST_SEEN if ready else 20)},
        {
            "type": "Synced",
            "status": "True",
            "reason": "ReconcileSuccess",
            "lastTransitionTime": past.time(_FIRST_SEEN),
        },
    ]
    return app, _resource("application.palette.m.crossplane.io", "Profile", namespace, name, version=version)


def manifests(past: Past) -> Iterator[Manifest]:
    yield _resource("cluster.palette.m.crossplane.io", "Group", "palette", "production", tags=["env:prod"])
    for team in ("shop", "payments", "search", "accounts"):
        yield _resource("virtual.palette.m.crossplane.io", "Cluster", team, team, tags=[f"team:{team}"])

    yield from _application(past, "shop", "storefront", "1.4.0")
    yield from _application(past, "shop", "checkout", "2.0.1", ready=False)
    annotated = {APPLICATION_ANNOTATION: "argocd/payments-api"}
    yield from _application(past, "payments", "card-gateway", "3.1.0", annotations=annotated)
    tracked = {"argocd.argoproj.io/tracking-id": f"search-query:{_GROUP}/Application:search/query-cache"}
    yield from _application(past, "search", "query-cache", "1.0.2", annotations=tracked)
    yield from _application(past, "search", "relevance-sandbox", "0.2.0")

    retagged, profile = _application(past, "accounts", "login", "5.0.0")
    retagged["status"]["atProvider"]["tags"] = ["team:identity", "env:prod"]
    yield from (retagged, profile)


def earlier_states(past: Past, plane: str) -> list[tuple[int, PaletteApp]]:
    """Return each Palette Application as it was first seen, when all were ready."""
    states = []
    for item in manifests(past):
        if item["kind"] == "Application":
            item["status"]["conditions"][0] |= {"status": "True", "lastTransitionTime": past.time(_FIRST_SEEN)}
            states.append((to_seconds(past.time(_FIRST_SEEN)), decode_palette_app(msgspec.json.encode(item), plane)))
    return states
