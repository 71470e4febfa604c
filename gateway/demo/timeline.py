"""Plays each demo app's past as the states that a watch would have seen, for the ledger to record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from gateway.demo.argocd import AUTOMATED, SYNCED_RESOURCES, Manifest
from gateway.demo.history import Past
from gateway.demo.routine import Happening
from gateway.ledger.observations import Observation, observe
from gateway.ledger.records import from_seconds, to_seconds

_HISTORY_LIMIT = 10  # Argo CD's default
_SOURCE_KEYS = ("source", "sources")


class _State(NamedTuple):
    time: str
    app: Manifest
    deleted: bool = False


def as_argo_cd_keeps(item: Manifest) -> Manifest:
    """Return the object with only the last entries of its history, and without the objects that each one synced."""
    history = item.get("status", {}).get("history")
    if not history:
        return item
    kept = [{key: entry[key] for key in entry if key != SYNCED_RESOURCES} for entry in history[-_HISTORY_LIMIT:]]
    return item | {"status": item["status"] | {"history": kept}}


def observations(
    past: Past, apps: Sequence[Manifest], happenings: Mapping[str, Sequence[Happening]], plane: str
) -> list[Observation]:
    """List, oldest first, what led up to these apps, each of which has its whole history."""
    states = [state for app in apps for state in _states(past, app, happenings.get(app["metadata"]["name"], ()))]
    states.sort(key=lambda state: state.time)
    return [
        observe(msgspec.json.encode(as_argo_cd_keeps(app)), plane, to_seconds(time), deleted=deleted)
        for time, app, deleted in states
    ]


def _states(past: Past, app: Manifest, happenings: Sequence[Happening]) -> Iterator[_State]:
    history = app.get("status", {}).get("history")
    if not history:
        return
    created = from_seconds(to_seconds(history[0]["deployStartedAt"]) - 10)
    app = app | {"metadata": app["metadata"] | {"creationTimestamp": created}}
    last_operation = app["status"]["operationState"]
    spec = app["spec"] | _sources(history[0])
    if any(happening.stops_auto_sync for happening in happenings):
        spec["syncPolicy"] = AUTOMATED
    status: Manifest = {"health": {"status": "Missing"}, "sync": {"status": "OutOfSync"}}
    yield _State(created, app | {"spec": spec, "status": status})

    steps: list[tuple[str, Manifest | Happening]] = [(entry["deployedAt"], entry) for entry in history]
    steps += [(past.time(happening.age), happening) for happening in happenings]
    for time, step in sorted(steps, key=lambda step: step[0]):
        if not isinstance(step, Happening):
            operation = last_operation if last_operation["startedAt"] == step["deployStartedAt"] else _succeeded(step)
            spec = spec | _sources(step)
            status = status | {"history": history[: step["id"] + 1], "operationState": operation}
            status["sync"] = {"status": "Synced"}
            if step is history[0]:
                status["health"] = {"status": "Healthy", "lastTransitionTime": time}
        elif step.health:
            status = status | {"health": {"status": step.health, "lastTransitionTime": time}}
        elif step.sync:
            status = status | {"sync": {"status": step.sync}}
        elif step.stops_auto_sync:
            spec = spec | {"syncPolicy": {}}
        elif step.failure:
            is_last = last_operation.get("finishedAt") == time
            status = status | {"operationState": last_operation if is_last else _failed(past, step, spec)}
        is_deletion = isinstance(step, Happening) and step == Happening(step.age)
        yield _State(time, app | {"spec": spec, "status": status}, is_deletion)


def _sources(entry: Manifest) -> Manifest:
    return {key: entry[key] for key in _SOURCE_KEYS if key in entry}


def _failed(past: Past, happening: Happening, spec: Manifest) -> Manifest:
    revision = {"revision": past.head(happening.age)}
    return {
        "phase": "Failed",
        "message": happening.failure,
        "startedAt": past.time(happening.age + 0.2),
        "finishedAt": past.time(happening.age),
        "operation": {"sync": revision, "initiatedBy": {"automated": True}},
        "syncResult": revision | _sources(spec),
    }


def _succeeded(entry: Manifest) -> Manifest:
    pinned = {key: entry[key] for key in (*_SOURCE_KEYS, "revision", "revisions") if key in entry}
    return {
        "phase": "Succeeded",
        "message": "successfully synced (all tasks run)",
        "startedAt": entry["deployStartedAt"],
        "finishedAt": entry["deployedAt"],
        "operation": {"sync": {}, "initiatedBy": entry["initiatedBy"]},
        "syncResult": pinned | {"resources": entry[SYNCED_RESOURCES]},
    }
