"""Tells which state an app runs, and what a sync would change.

The record says what syncs have applied. Where Argo CD has since found the app Synced with other inputs, only their
objects can tell whether those came into the cluster in another way.
"""

from typing import NamedTuple

from gateway.compare.comparer import Comparer
from gateway.compare.comparison import Comparison, ObjectKey
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.applied import is_assessed
from gateway.model.sources import is_same_state
from gateway.render.state import AppState
from gateway.sources.git import Difference

MIXED = "a sync that failed, is running or was limited to some objects has applied part of another state"
_IGNORED = "it is Synced although its objects changed in git, and its spec ignores some differences"
_ALL_MISSING = "none of its objects exists, and it is not known whether its destination has changed"


class Running(NamedTuple):
    state: AppState  # It has no sources if nothing is known to have been applied.
    doubt: str | None = None  # why the cluster may have something else


def is_mixed(app: App) -> bool:
    """Tell whether some objects may be of another state than the rest. The ledger may know only of the failure."""
    return bool(app.applied.mixed_with) or (app.partial_apply is not None and not _has_been_synced(app))


def is_mixed_only_with_compared(app: App) -> bool:
    """Tell whether each object is either of the last whole sync or of the compared state, so that its status tells."""
    others = app.applied.mixed_with
    return bool(others) and all(is_same_state(each, app.compared) for each in others)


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
    recorded = recorded_state(app)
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
        return Running(recorded.state, recorded.doubt or doubt)
    # Argo CD compares no hook, and may be told to overlook an object that has left git.
    listed = {(each.kind, each.name) for each in app.managed_resources}
    removed = (each for each in objects.value if each.difference is Difference.REMOVED)
    overlooked = [each for each in removed if (each.kind, each.name) in listed]
    if all(each.hook_type or each in overlooked for each in objects.value):
        return recorded
    if app.ignores_differences:
        return Running(recorded.state, recorded.doubt or _IGNORED)
    return Running(matched, recorded.doubt)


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
    if out_of_sync and is_mixed_only_with_compared(app):
        # Only part of the pending state was applied, and Argo CD has found which.
        return Comparison(running.state, pending, out_of_sync=out_of_sync, is_partly_applied=True)
    synced = frozenset(objects_with_status(app, "Synced")).difference(out_of_sync)
    return Comparison(running.state, pending, running.doubt, out_of_sync=out_of_sync, synced=synced)


def objects_with_status(app: App, sync: str) -> set[ObjectKey]:
    """Return the objects that have a sync status, or none if Argo CD's last comparison is out of date."""
    if not (app.sources_compared and is_assessed(app)):
        return set()
    return {(each.kind, each.name) for each in app.managed_resources if each.sync == sync}
