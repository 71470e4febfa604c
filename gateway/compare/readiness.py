"""Decides, from one look at an app, whether a pipeline that waits for it may go on."""

from enum import Enum

from gateway.compare.progress import CommitState, Progress
from gateway.formats.times import seconds_between
from gateway.model.application import App
from gateway.model.applied import SETTLING_SECONDS
from gateway.model.metadata import Record
from gateway.model.operation import Operation
from gateway.model.sources import is_same_state


class ReadinessState(Enum):
    READY = "READY"
    WAITING = "WAITING"
    FAILED = "FAILED"


class Readiness(Record, frozen=True):
    state: ReadinessState
    reason: str | None = None
    provisional: bool = False  # Argo CD assessed the app so soon after a sync that it may not have seen the result.
    warning: str | None = None


def waiting(reason: str) -> Readiness:
    return Readiness(ReadinessState.WAITING, reason)


def why_unsettled(app: App, *, is_stale: bool) -> Readiness | None:
    """Return WAITING if the app's status does not describe it as it is now. That needs nothing from git."""
    operation = app.operation
    if is_stale:
        return waiting("its plane is stale, so its present state is not known")
    if app.deletion_requested_at:
        return waiting("it is being deleted")
    if operation and operation.is_running:
        return waiting(f"a {'dry run' if operation.dry_run else 'sync'} is running: {operation.message or 'started'}")
    if app.operation_requested:
        return waiting("a sync has been requested")
    if app.reconciled_at and not app.sources_compared:
        return waiting(_with_message("Argo CD has not compared it since its sources were edited", app))
    return None


def assess(app: App, progress: Progress | None) -> Readiness:
    """Assess an app that is not unsettled. `progress` is that of the commit that it must run, if there is one."""
    # Trouble from before the commit is no reason to give up, since the commit may be the fix.
    is_blamed = progress is None or progress.was_attempted
    if is_blamed and (failure := _sync_failure(app)):
        return Readiness(ReadinessState.FAILED, failure)
    if app.reconciled_at is None:
        return waiting(_with_message("Argo CD has not compared it yet", app))
    synced_at = _last_synced_at(app)
    if synced_at and app.reconciled_at < synced_at:
        return waiting("Argo CD has not assessed it since its last sync")
    is_provisional = synced_at is not None and seconds_between(synced_at, app.reconciled_at) < SETTLING_SECONDS

    if progress and progress.state is CommitState.UNDONE:
        return Readiness(ReadinessState.FAILED, f"it does not run the commit: {progress.reason}", is_provisional)
    if app.health == "Degraded" and (progress is None or _degraded_since(app, progress)):
        return Readiness(ReadinessState.FAILED, _with_message("it is Degraded", app), is_provisional)
    if reason := _why_not_ready(app, progress):
        return waiting(reason)
    return Readiness(ReadinessState.READY, None, is_provisional)


def _why_not_ready(app: App, progress: Progress | None) -> str | None:
    is_pending = progress is not None and progress.state is CommitState.WAITING
    status = f"its sync status is {app.sync or 'unknown'}{'' if app.automated else ', and auto-sync is off'}"
    if progress and is_pending:
        return progress.reason if app.sync == "Synced" else _with_message(f"{status}; {progress.reason}", app)
    if app.sync != "Synced":
        return _with_message(status, app)
    if app.health == "Degraded":
        return _with_message("it is Degraded, but not since a sync of the commit", app)
    if app.health != "Healthy":
        return _with_message(f"its health is {app.health or 'unknown'}", app)
    return None


def _with_message(reason: str, app: App) -> str:
    return f"{reason}: {app.message}" if app.message else reason


def _real_operation(app: App) -> Operation | None:
    return app.operation if app.operation and not app.operation.dry_run else None


def _last_synced_at(app: App) -> str | None:
    """Return when a sync last changed the cluster. A dry run replaces the last operation, but not what is applied."""
    operation = _real_operation(app)
    times = (operation.finished_at if operation else None, app.applied.finished_at)
    return max(filter(None, times), default=None)


def _degraded_since(app: App, progress: Progress) -> bool:
    return bool(progress.applied_at and app.health_changed_at and app.health_changed_at >= progress.applied_at)


def _sync_failure(app: App) -> str | None:
    """Describe the failure of the last real sync, unless git or the spec has moved past it."""
    operation = _real_operation(app)
    if operation is None or operation.phase == "Succeeded":
        # A dry run or a partial sync has replaced the failed operation, and has not repaired what that left.
        unrepaired = "a sync failed after it had applied some objects, and no full sync has followed"
        return unrepaired if app.partial_apply and not app.applied.matched else None
    if operation.revision and app.revision and not is_same_state(operation.sources, app.compared):
        will_be_retried = app.automated and app.sync == "OutOfSync"
        left_no_trace = app.sync == "Synced" and not app.partial_apply
        if will_be_retried or left_no_trace:
            return None
    return f"its sync failed: {operation.message or operation.phase}"
