"""Tells which state an app runs, and what a sync would change.

The record says what syncs have applied. Where Argo CD has since found the app Synced with other inputs, only their
objects can tell whether those came into the cluster in another way.
"""

from collections.abc import Iterable
from typing import NamedTuple

from gateway.compare.comparer import Comparer
from gateway.compare.comparison import Comparison
from gateway.compare.overlooked import overlooked_edit
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.applied import objects_with_status, synced_objects
from gateway.model.parts import states_of_objects
from gateway.model.resources import ObjectKey
from gateway.model.sources import PinnedSources, is_same_state
from gateway.render.state import AppState
from gateway.sources.git import Difference

MIXED = "a sync that failed, is running or was limited to some objects has applied part of another state"
_IGNORED = "it is Synced although its objects changed in git, and Argo CD ignores some differences"
_ALL_MISSING = "none of its objects exists, and it is not known whether its destination has changed"


class Running(NamedTuple):
    state: AppState  # It has no sources if nothing is known to have been applied.
    doubt: str | None = None  # why the cluster may have something else


def is_mixed(app: App) -> bool:
    """Tell whether some objects may be of another state than the rest. The ledger may know only of the failure."""
    return bool(app.applied.parts) or (app.partial_apply is not None and not _has_been_synced(app))


def all_states(app: App) -> set[PinnedSources]:
    """Return every state of which the cluster may have objects. One that is not known is empty."""
    others = app.applied.mixed_with or ([()] if is_mixed(app) else [])
    return {app.applied.latest, *others}


def states_of(comparer: Comparer, app: App, keys: Iterable[ObjectKey]) -> set[PinnedSources]:
    """Return the states of which the cluster may have these objects. One that is not known is empty."""
    synced = set() if comparer.may_ignore_differences_of(app) else synced_objects(app)
    is_unknown = is_mixed(app) and not app.applied.parts
    states: set[PinnedSources] = set()
    for key, written in states_of_objects(app.applied, app, keys).items():
        if key in synced:
            states.add(app.compared)
        else:
            states |= all_states(app) if is_unknown else written
    return states


def _has_been_synced(app: App) -> bool:
    return app.sync == "Synced" or bool(app.applied.matched)


def recorded_state(app: App) -> Running:
    """Return what runs as far as the record alone tells."""
    state = AppState.applied(app)
    if is_mixed(app):
        return Running(state, MIXED)
    if app.health == "Missing" and app.applied.destination is None and state.sources:
        return Running(state, _ALL_MISSING)
    return Running(state)


async def running_state(comparer: Comparer, app: App) -> Running:
    recorded, whole = recorded_state(app), await whole_state(comparer, app)
    return Running(whole.state, recorded.doubt or whole.doubt)


async def whole_state(comparer: Comparer, app: App) -> Running:
    """Return the last state that every object was of. With no doubt, its ordinary objects are `Applied.latest`'s."""
    recorded = Running(AppState.applied(app))
    if doubt := await overlooked_edit(comparer, app):
        return Running(recorded.state, doubt)
    if not (app.applied.matched and recorded.state.sources):
        return recorded
    matched = AppState.earlier(app, app.applied.matched)
    comparison = comparer.comparison_of(recorded.state, matched)
    if not (await comparer.changed(comparison)).value:
        return recorded
    objects = await comparer.objects(comparison)
    if objects.value is None:
        cause = objects.reasons[0] if objects.reasons else "it renders none"
        doubt = f"it is Synced although its inputs changed after its last sync, and its objects are not known: {cause}"
        return Running(recorded.state, doubt)
    # Argo CD compares no hook, and may be told to overlook an object that has left git.
    listed = {(each.kind, each.name) for each in app.managed_resources}
    removed = (each for each in objects.value if each.difference is Difference.REMOVED)
    overlooked = [each for each in removed if (each.kind, each.name) in listed]
    if all(each.hook_type or each in overlooked for each in objects.value):
        return recorded
    if comparer.may_ignore_differences_of(app):
        return Running(recorded.state, _IGNORED)
    return Running(matched)


async def pending_comparison(comparer: Comparer, joins: Joins, app: App) -> Comparison | None:
    """Return the comparison of what runs with what a sync would apply, or None if nothing is known to be applied."""
    if not app.applied.sources:
        return None
    pending = AppState.pending(app)
    comparer.require_access(Comparison(AppState.applied(app), pending))
    if not app.hydrator:  # Its dry commit is known only for what was compared.
        pending = await joins.at_heads(pending)  # Argo CD reports no commit after one that fails to render.
    running = await running_state(comparer, app)
    if running.doubt is None and app.sync != "OutOfSync":
        return comparer.comparison_of(running.state, pending)
    if not is_same_state(pending.sources, app.compared):
        return Comparison(running.state, pending, running.doubt)
    out_of_sync = tuple(sorted(objects_with_status(app, "OutOfSync")))
    if out_of_sync and (left := _left_to_apply(comparer, app, frozenset(out_of_sync))) is not None:
        doubt = (await whole_state(comparer, app)).doubt
        return Comparison(running.state, pending, doubt, out_of_sync=out_of_sync, left_to_apply=left)
    synced = frozenset(synced_objects(app))
    return Comparison(running.state, pending, running.doubt, out_of_sync=out_of_sync, synced=synced)


def _left_to_apply(comparer: Comparer, app: App, out_of_sync: frozenset[ObjectKey]) -> frozenset[ObjectKey] | None:
    """Return the objects of a mixed app that no sync has written, if the others are all of the compared state."""
    left = out_of_sync
    for part in app.applied.parts:
        is_compared = is_same_state(part.sources, app.compared)
        if not is_compared and (comparer.may_ignore_differences_of(app) or part.objects & out_of_sync):
            return None
        left -= part.objects
    return left if app.applied.parts else None
