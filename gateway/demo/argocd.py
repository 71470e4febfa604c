"""Builds the demo's Argo CD objects, in the shape in which its controllers leave them."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.demo.history import Past

Manifest = dict[str, Any]
API_VERSION = "argoproj.io/v1alpha1"
AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}
SYNCED_RESOURCES = "syncedResources"  # The demo adds this key to each history entry, to replay that sync to the ledger.


class Sync(NamedTuple):
    """One successful sync. Ages are in minutes before now."""

    age: int
    by: str | None = None  # None for auto-sync
    back_to: int | None = None  # the age of the sync that a rollback returns to
    tag: str | None = None  # of the image that it applied, if that is not the one that the app runs now


@dataclass(frozen=True)
class State:
    """The present state of an app."""

    sync: str = "Synced"
    health: str = "Healthy"
    since: int | None = None  # the age of that health, if not the last sync's
    why: str | None = None  # what its Deployment reports
    failure: tuple[int, str] | None = None  # the age and message of a sync that failed after the last good one
    comparison_error: str | None = None
    compared: int = 1  # the age of the last comparison


def _uid(kind: str, name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}.{kind}.example.test"))


def _object(kind: str, name: str, spec: Manifest) -> Manifest:
    metadata = {"name": name, "namespace": "argocd", "uid": _uid(kind, name)}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def project(name: str) -> Manifest:
    return _object("AppProject", name, {"sourceRepos": ["*"], "destinations": [{"name": "*", "namespace": "*"}]})


def application_set(past: Past, name: str, spec: Manifest) -> Manifest:
    condition = {
        "type": "ResourcesUpToDate",
        "status": "True",
        "reason": "ApplicationSetUpToDate",
        "message": "All applications have been generated successfully",
        "lastTransitionTime": past.time(3),
    }
    return _object("ApplicationSet", name, {"goTemplate": True} | spec) | {"status": {"conditions": [condition]}}


def application(name: str, team: str, spec: Manifest, owner: str | None = None) -> Manifest:
    app = _object("Application", name, spec)
    app["metadata"]["labels"] = {"team": team}
    if owner:
        reference = {"apiVersion": API_VERSION, "kind": "ApplicationSet", "name": owner, "controller": True}
        app["metadata"]["ownerReferences"] = [reference | {"uid": _uid("ApplicationSet", owner)}]
    return app


def _pinned(past: Past, spec: Manifest, age: int) -> Manifest:
    """Return the app's sources, with the revisions that they resolved to at that age."""

    def revision(source: Manifest) -> str:
        target: str = source["targetRevision"]
        return past.head(age, target) if target in past.branches else target

    if "sources" in spec:
        return {"sources": spec["sources"], "revisions": [revision(source) for source in spec["sources"]]}
    return {"source": spec["source"], "revision": revision(spec["source"])}


def _synced_resources(place: Manifest, image: str, state: State) -> list[Manifest]:
    """Return what the last sync did to each object. A failed one applied them all, and then its migration failed."""
    resources = [
        {"kind": "Service", **place, "status": "Synced"},
        {"group": "apps", "kind": "Deployment", **place, "status": "Synced", "images": [image]},
    ]
    if state.failure:
        hook = {"name": f"{place['name']}-migrate", "hookType": "PostSync", "hookPhase": "Failed", "images": [image]}
        resources.append({"group": "batch", "kind": "Job", **place, **hook, "message": "backoff limit reached"})
    return resources


def _operation(past: Past, spec: Manifest, last: Sync, state: State, resources: list[Manifest]) -> Manifest:
    age, message = state.failure or (last.age, "successfully synced (all tasks run)")
    revision_age = age if state.failure else last.back_to or age  # A rollback syncs an older revision.
    return {
        "phase": "Failed" if state.failure else "Succeeded",
        "message": message,
        "startedAt": past.time(age + 0.2),
        "finishedAt": past.time(age),
        "operation": {"sync": {}, "initiatedBy": {"username": last.by} if last.by else {"automated": True}},
        "syncResult": _pinned(past, spec, revision_age) | {"resources": resources},
    }


def reconciled(past: Past, app: Manifest, image: str, syncs: Sequence[Sync], state: State) -> Manifest:
    """Add the status that Argo CD would have written after these syncs, which are given oldest first."""
    repository, _, tag = image.rpartition(":")
    name = repository.rpartition("/")[2]
    spec = app["spec"]
    compared = _pinned(past, spec, state.compared)
    sources = {key: compared.pop(key) for key in ("source", "sources") if key in compared}
    place = {"version": "v1", "namespace": spec["destination"]["namespace"], "name": name}
    health = {"status": state.health, "message": state.why}
    history = [
        {
            "id": number,
            "deployStartedAt": past.time(sync.age + 0.2),
            "deployedAt": past.time(sync.age),
            "initiatedBy": {"username": sync.by} if sync.by else {"automated": True},
            **_pinned(past, spec, sync.back_to or sync.age),
            SYNCED_RESOURCES: _synced_resources(place, f"{repository}:{sync.tag or tag}", State()),
        }
        for number, sync in enumerate(syncs)
    ]
    status = {
        "sync": {"status": state.sync, "comparedTo": sources | {"destination": spec["destination"]}, **compared},
        "health": {"status": state.health, "lastTransitionTime": past.time(state.since or syncs[-1].age)},
        "reconciledAt": past.time(state.compared),
        "history": history,
        "operationState": _operation(past, spec, syncs[-1], state, _synced_resources(place, image, state)),
        "resources": [
            {"group": "apps", "kind": "Deployment", **place, "status": state.sync, "health": health},
            {"kind": "Service", **place, "status": "Synced", "health": {"status": "Healthy"}},
        ],
        "summary": {"images": [image]},
    }
    if state.comparison_error:
        status["conditions"] = [{"type": "ComparisonError", "message": state.comparison_error}]
    return app | {"status": status}
