"""Keeps track of the state that each object is of, while an app's objects are not all of one."""

from collections import Counter
from collections.abc import Iterable, Set

from gateway.model.application import App, Applied, Part
from gateway.model.operation import Operation
from gateway.model.resources import ObjectKey
from gateway.model.sources import PinnedSources, is_same_state

MAX_PARTS = 5  # Each is stored in the ledger, and read by a search.


def written_by(operation: Operation) -> frozenset[ObjectKey]:
    """Return the objects that a sync has applied or pruned, without its hooks."""
    return frozenset((each.kind, each.name) for each in operation.resources if each.is_done and not each.hook_type)


def parts_after(applied: Applied, app: App, operation: Operation) -> tuple[Part, ...]:
    """Give the objects that a sync wrote to its state, which comes last. A state with no object left is dropped."""
    written = written_by(operation)
    counts = _counts(app)
    overwritten = {key for key in written if counts[key] <= 1}
    parts = []
    for part in applied.parts:
        if part.sources == operation.sources:
            written |= part.objects
        elif left := part.objects - overwritten:
            parts.append(Part(part.sources, left))
    if applied.matched or not is_same_state(operation.sources, applied.sources):
        parts.append(Part(operation.sources, written))
    return _within_limit(parts)


def _within_limit(parts: list[Part]) -> tuple[Part, ...]:
    """Merge the oldest parts into one whose state is not known, if there are too many."""
    if len(parts) <= MAX_PARTS:
        return tuple(parts)
    merged = len(parts) - MAX_PARTS + 1
    objects = frozenset(key for part in parts[:merged] for key in part.objects)
    return (Part((), objects), *parts[merged:])


def states_of_objects(applied: Applied, app: App, keys: Iterable[ObjectKey]) -> dict[ObjectKey, set[PinnedSources]]:
    """Return the states from which a sync may last have written each object.

    Any state may have if a sync is running, as its report lags, or if the key is not that of just one object.
    """
    counts, operation = _counts(app), app.operation
    every_state = {applied.latest, *applied.mixed_with}
    if operation and operation.is_running and not operation.dry_run:
        return dict.fromkeys(keys, every_state | {operation.sources})
    states = {}
    for key in keys:
        own = {part.sources for part in applied.parts if key in part.objects}
        is_one_object = counts[key] == 1 or (counts[key] == 0 and bool(own))  # It may have been pruned.
        states[key] = (own or {applied.latest}) if is_one_object else every_state
    return states


def drifted_objects(
    applied: Applied, app: App, differing: Set[ObjectKey], synced: Set[ObjectKey]
) -> frozenset[ObjectKey]:
    """Return the value for `Applied.drifted`, given the objects that are OutOfSync and Synced now."""
    drifted = set(applied.drifted)
    if before := applied.out_of_sync:
        drifted |= synced & before.objects
        if before.sources == app.compared:
            drifted |= differing - before.objects
    for key, states in states_of_objects(applied, app, differing | synced).items():
        if all(is_same_state(state, app.compared) for state in states):
            drifted.discard(key)
            drifted |= differing & {key}
    return frozenset(drifted - {(each.kind, each.name) for each in app.managed_resources if each.requires_pruning})


def _counts(app: App) -> Counter[ObjectKey]:
    """Count the app's objects by key. Objects of several namespaces or groups may share one."""
    return Counter((each.kind, each.name) for each in app.managed_resources)
