"""Works out what Argo CD has applied for an app. Every answer about what runs starts from this.

The history is not enough. A self-heal can bring a release and leaves no entry, a failed or selective sync changes some
objects only, and `revisionHistoryLimit: 0` keeps nothing. An Application tells only of its last operation, so each
record adds to what the record before it knew.
"""

from msgspec.structs import replace

from gateway.formats.times import seconds_between
from gateway.model.application import NOTHING_APPLIED, App, Applied, Deploy, Destination, Part
from gateway.model.nulls import Nulls, nulls_given
from gateway.model.operation import Operation
from gateway.model.parts import drifted_objects, parts_after, written_by
from gateway.model.resources import ObjectKey
from gateway.model.sources import PinnedSources, is_same_state

# Argo CD's times are whole seconds, and it learns of the objects that it has applied only a moment later.
SETTLING_SECONDS = 5


def applied_state(app: App, earlier: App | None = None) -> Applied:
    """Return what is applied, from the record and from the record before it, if there was one."""
    applied = earlier.applied if earlier else NOTHING_APPLIED
    if app.deploys and (earlier is None or not is_same_entry(app.deploys, earlier.deploys)):
        applied = _after_deploy(app, earlier)
    operation = app.operation
    if operation and not operation.dry_run and operation.revision:
        applied = _after_operation(applied, app, operation, earlier)
    return _with_drift(_after_comparison(applied, app, earlier), app, earlier)


def is_same_entry(one: tuple[Deploy, ...], other: tuple[Deploy, ...]) -> bool:
    """Tell whether two histories start with the same entry, whatever is remembered of it besides."""
    if not (one and other):
        return one == other
    return replace(one[0], destination=other[0].destination, nulls=other[0].nulls) == other[0]


def is_assessed(app: App) -> bool:
    """Tell whether Argo CD has compared the app with the cluster since its last sync ended."""
    operation = app.operation
    if operation is None or operation.dry_run:
        return True
    return not operation.is_running and (app.reconciled_at or "") >= (operation.finished_at or "")


def objects_with_status(app: App, sync: str) -> set[ObjectKey]:
    """Return the objects that have a sync status, or none if Argo CD's last comparison is out of date."""
    if not (app.sources_compared and is_assessed(app)):
        return set()
    return {(each.kind, each.name) for each in app.managed_resources if each.sync == sync}


def synced_objects(app: App) -> set[ObjectKey]:
    """Return the keys whose objects are all Synced. Objects of several namespaces or groups may share one."""
    return objects_with_status(app, "Synced") - objects_with_status(app, "OutOfSync")


def _after_deploy(app: App, earlier: App | None) -> Applied:
    deploy, before = app.deploys[0], app.deploys[1:2]
    previous = before[0].sources if before else ()
    was_seen = earlier is not None and (is_same_entry(earlier.deploys, before) or not before)
    earlier_hooks, some_hooks = previous, None
    if earlier and was_seen:
        previous, earlier_hooks = earlier.applied.sources, earlier.applied.hooks
        some_hooks = earlier.applied.some_hooks
    operation = app.operation
    skipped_hooks = operation is not None and operation.skips_hooks and operation.started_at == deploy.started_at
    return Applied(
        sources=deploy.sources,
        revision=deploy.revision,
        started_at=deploy.started_at,
        finished_at=deploy.deployed_at,
        is_in_history=True,
        hooks=earlier_hooks if skipped_hooks else deploy.sources,
        some_hooks=some_hooks if skipped_hooks else None,
        nulls=deploy.nulls,
        previous=previous,
        destination=app.destination if earlier else None,
    )


def _after_operation(applied: Applied, app: App, operation: Operation, earlier: App | None) -> Applied:
    is_new = earlier is None or earlier.operation != operation
    if is_new and _ran_some_hooks(operation) and not is_same_state(operation.sources, applied.hooks):
        succeeded = frozenset((each.kind, each.name) for each in operation.resources if each.hook_type and each.is_done)
        applied = replace(applied, hooks=(), some_hooks=Part(operation.sources, succeeded))
    if is_new and operation.changed_objects and not _left_nothing_out(app, operation):
        applied = replace(applied, parts=parts_after(applied, app, operation))
    if is_same_state(operation.sources, applied.sources):
        return _after_same_state(applied, app, operation, earlier) if is_new else applied
    if _left_nothing_out(app, operation):
        ran_hooks = operation.applied_in_full and not operation.skips_hooks
        return Applied(
            sources=operation.sources,
            revision=operation.revision,
            started_at=operation.started_at,
            finished_at=operation.finished_at,
            hooks=operation.sources if ran_hooks else applied.hooks,
            some_hooks=None if ran_hooks else applied.some_hooks,
            nulls=_watched_nulls(app, operation, earlier),
            previous=applied.sources,
            destination=app.destination if earlier else None,
        )
    return applied


def _ran_some_hooks(operation: Operation) -> bool:
    return operation.phase != "Succeeded" and any(each.hook_type for each in operation.resources)


def _after_same_state(applied: Applied, app: App, operation: Operation, earlier: App | None) -> Applied:
    """Follow a sync of the state that is applied already. It may be the sync that applied it, or a repair."""
    if operation.applied_in_full and not operation.skips_hooks and applied.hooks != applied.sources:
        applied = replace(applied, hooks=applied.sources, some_hooks=None)
    if earlier and _left_nothing_out(app, operation):
        is_its_deploy = applied.is_in_history and operation.started_at == applied.started_at
        nulls = applied.nulls if is_its_deploy else _watched_nulls(app, operation, earlier)
        applied = replace(applied, parts=(), matched=(), destination=app.destination, nulls=nulls)
    return applied


def _watched_nulls(app: App, operation: Operation, earlier: App | None) -> Nulls | None:
    return nulls_given(earlier.sources, operation.sources) if earlier else None


def _left_nothing_out(app: App, operation: Operation) -> bool:
    """Tell whether the sync brought every object to its state. A self-heal lists all the objects that differ."""
    if operation.phase != "Succeeded":
        return False
    if not operation.partial or operation.self_heal:
        return True
    return app.sync == "Synced" and is_assessed(app) and is_same_state(operation.sources, app.compared)


def _after_comparison(applied: Applied, app: App, earlier: App | None) -> Applied:
    """Add what Argo CD found when it compared the cluster with git."""
    if app.sync == "Synced" and is_assessed(app):
        matched = () if is_same_state(app.compared, applied.sources) else app.compared
        # Known nulls stay: just after an edit of them, the status is still about the spec before it.
        nulls = nulls_given(app.compared, applied.sources) if applied.nulls is None else applied.nulls
        return replace(applied, parts=(), matched=matched, destination=app.compared_destination, nulls=nulls)
    if applied.matched and earlier and _was_premature(applied.matched, app, earlier):
        return replace(applied, matched=())
    if applied.destination is None and applied.sources and (left := _left_destination(app)):
        return replace(applied, destination=left)
    return applied


def _was_premature(matched: PinnedSources, app: App, earlier: App) -> bool:
    """Tell whether Argo CD has taken back a Synced that it reported before it saw what its last sync did."""
    finished_at = earlier.operation.finished_at if earlier.operation else None
    if earlier.sync != "Synced" or app.compared != matched or not finished_at or not earlier.reconciled_at:
        return False
    return 0 <= seconds_between(finished_at, earlier.reconciled_at) < SETTLING_SECONDS


def _with_drift(applied: Applied, app: App, earlier: App | None) -> Applied:
    """Add the objects that were changed in the cluster since a sync wrote them, as far as their statuses show.

    An edit by hand does not show in an object that is OutOfSync already, until git comes to agree with it.
    """
    if app.sync == "Synced" or not applied.sources:
        has_any = applied.drifted or applied.out_of_sync
        return replace(applied, drifted=frozenset(), out_of_sync=None) if has_any else applied
    operation = app.operation
    if operation and not operation.dry_run and (earlier is None or earlier.operation != operation):
        left = frozenset() if _left_nothing_out(app, operation) else applied.drifted - written_by(operation)
        applied = replace(applied, drifted=left, out_of_sync=None)
    elif earlier and _was_synced_with_compared(app, earlier):
        applied = replace(applied, out_of_sync=Part(app.compared, frozenset()))
    differing = frozenset(objects_with_status(app, "OutOfSync"))
    if not differing:
        return applied
    drifted = drifted_objects(applied, app, differing, synced_objects(app))
    return replace(applied, drifted=drifted, out_of_sync=Part(app.compared, differing))


def _was_synced_with_compared(app: App, earlier: App) -> bool:
    """Tell whether the earlier record was Synced with today's state, and not just before a rollback was noticed."""
    if earlier.sync != "Synced" or earlier.applied.matched != app.compared:
        return False
    if not is_same_entry(app.deploys, earlier.deploys):
        return False
    is_rollback = any(deploy.rollback_of is not None for deploy in app.deploys[:1])
    return not (is_rollback and _was_premature(earlier.applied.matched, app, earlier))


def _left_destination(app: App) -> Destination | None:
    """Return the destination of the last sync, if the status shows that it was another than today's."""
    if app.compared_destination != app.destination:
        return app.compared_destination
    operation, namespace = app.operation, app.destination.namespace
    if app.sync != "OutOfSync" or operation is None or operation.dry_run:
        return None
    then = {(each.group, each.kind, each.name): each.namespace for each in operation.resources}
    now = [each for each in app.managed_resources if each.namespace == namespace]
    left = {then.get((each.group, each.kind, each.name)) for each in now} - {None}
    if len(left) != 1 or namespace in then.values():
        return None
    return replace(app.destination, namespace=left.pop())
