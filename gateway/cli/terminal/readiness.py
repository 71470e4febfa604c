"""Decides, from one look at an app, whether `wait` is over."""

from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from gateway.cli.terminal.client import PLANES, Record
from gateway.cli.terminal.deploys import short_revision
from gateway.cli.terminal.names import LOCATOR_ARGUMENTS, LOCATOR_VARIABLES

# Argo CD's times are whole seconds, and it learns of the objects that it has applied only a moment later.
SETTLING_TIME = timedelta(seconds=5)

DOCUMENT = f"""query Wait({LOCATOR_VARIABLES}, $commit: String! = "", $withCommit: Boolean!) {{
  gitOpsApp({LOCATOR_ARGUMENTS}) {{
    id stale sync health healthChangedAt reconciledAt revision automated operationRequested deletionRequestedAt
    cd {{ message }}
    operation {{ phase message startedAt finishedAt revision dryRun }}
    lastDeploy {{ startedAt deployedAt }}
    ... @include(if: $withCommit) {{
      deployedHasCommit: contains(commit: $commit)
      comparedHasCommit: contains(commit: $commit, at: COMPARED)
      failedHasCommit: contains(commit: $commit, at: FAILED)
    }}
  }}
  partlyApplied: gitOpsApps(where: {{name: [$name], finding: [PARTLY_APPLIED]}}, first: 1000) {{ nodes {{ id }} }}
  {PLANES}
}}"""


class Operation(Record, frozen=True):
    phase: str
    message: str | None
    started_at: datetime | None
    finished_at: datetime | None
    revision: str | None
    dry_run: bool


class LastDeploy(Record, frozen=True):
    started_at: datetime | None
    deployed_at: datetime | None


class HealthDetails(Record, frozen=True):
    message: str | None


class App(Record, frozen=True):
    id: str
    stale: bool
    sync: str | None
    health: str | None
    health_changed_at: datetime | None
    reconciled_at: datetime | None
    revision: str | None
    automated: bool
    operation_requested: bool
    deletion_requested_at: datetime | None
    cd: HealthDetails
    operation: Operation | None
    last_deploy: LastDeploy | None
    deployed_has_commit: bool | None = None
    compared_has_commit: bool | None = None
    failed_has_commit: bool | None = None

    @property
    def real_operation(self) -> Operation | None:
        return self.operation if self.operation and not self.operation.dry_run else None

    @property
    def last_applied_at(self) -> datetime | None:
        """When a sync last changed the cluster. A dry run replaces the last operation, but not the last deploy."""
        operation, deploy = self.real_operation, self.last_deploy
        times = [operation.finished_at if operation else None, deploy.deployed_at if deploy else None]
        return max(filter(None, times), default=None)


class State(Enum):
    WAITING = auto()
    READY = auto()
    FAILED = auto()


class Verdict(NamedTuple):
    state: State
    reason: str
    is_provisional: bool = False  # The app was assessed so soon after a sync that the verdict must first last a while.


def _waiting(reason: str) -> Verdict:
    return Verdict(State.WAITING, reason)


def judge(app: App, commit: str | None, *, partly_applied: bool) -> Verdict:
    operation = app.operation
    if app.stale:
        return _waiting("its plane is stale, so its present state is not known")
    if app.deletion_requested_at:
        return _waiting("it is being deleted")
    if operation and operation.phase in ("Running", "Terminating"):
        return _waiting(f"a {'dry run' if operation.dry_run else 'sync'} is running: {operation.message or 'started'}")
    if app.operation_requested:
        return _waiting("a sync has been requested")
    if failure := _sync_failure(app, commit, partly_applied=partly_applied):
        return Verdict(State.FAILED, failure)

    applied_at = app.last_applied_at
    if app.reconciled_at is None:
        return _waiting(_with_message("Argo CD has not compared it yet", app))
    if applied_at and app.reconciled_at < applied_at:
        return _waiting("Argo CD has not assessed it since its last sync")
    is_provisional = applied_at is not None and app.reconciled_at < applied_at + SETTLING_TIME

    if app.health == "Degraded" and (not commit or _degraded_since_commit(app)):
        return Verdict(State.FAILED, _with_message("it is Degraded", app), is_provisional)
    if commit and not app.compared_has_commit:
        return _waiting(_why_commit_is_missing(app, commit))
    if app.sync != "Synced":
        advice = "" if app.automated else ", and auto-sync is off"
        return _waiting(_with_message(f"its sync status is {app.sync or 'unknown'}{advice}", app))
    if app.health == "Degraded":
        return _waiting(_with_message("it is Degraded, but not since a sync of the commit", app))
    if app.health != "Healthy":
        return _waiting(_with_message(f"its health is {app.health or 'unknown'}", app))
    included = f", which includes {short_revision(commit)}" if commit else ""
    return Verdict(State.READY, f"Synced and Healthy at {short_revision(app.revision)}{included}", is_provisional)


def _with_message(reason: str, app: App) -> str:
    return f"{reason}: {app.cd.message}" if app.cd.message else reason


def _sync_failure(app: App, commit: str | None, *, partly_applied: bool) -> str | None:
    """Describe the failure of the last real sync, unless it is from before the commit or git has moved past it."""
    if commit and not app.failed_has_commit:
        return None
    operation = app.real_operation
    if operation is None or operation.phase == "Succeeded":
        # A dry run or a partial sync has replaced the failed operation, and has not repaired what that left.
        return (
            "a sync failed after it had applied some objects, and no full sync has followed" if partly_applied else None
        )
    if operation.revision and app.revision and operation.revision != app.revision:
        will_be_retried = app.automated and app.sync == "OutOfSync"
        left_no_trace = app.sync == "Synced" and not partly_applied
        if will_be_retried or left_no_trace:
            return None
    return f"its sync failed: {operation.message or operation.phase}"


def _degraded_since_commit(app: App) -> bool:
    """Tell whether the app turned Degraded during or after a sync that applied the commit."""
    operation = app.real_operation
    applied_at = None
    if app.deployed_has_commit and app.last_deploy:
        applied_at = app.last_deploy.started_at or app.last_deploy.deployed_at
    elif app.compared_has_commit and operation and operation.revision == app.revision:
        applied_at = operation.started_at  # A partial sync leaves no deploy, nor does `revisionHistoryLimit: 0`.
    return bool(applied_at and app.health_changed_at and app.health_changed_at >= applied_at)


def _why_commit_is_missing(app: App, commit: str) -> str:
    if app.sync == "Unknown":
        return _with_message("Argo CD cannot compare it", app)
    if app.compared_has_commit is None:
        return f"none of its repositories has the commit {short_revision(commit)}"
    return f"Argo CD compared it at {short_revision(app.revision)}, which does not include {short_revision(commit)}"
