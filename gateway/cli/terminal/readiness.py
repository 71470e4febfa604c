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
    ...Syncs
    id namespace stale sync health healthChangedAt reconciledAt automated
    sourcesCompared operationRequested deletionRequestedAt
    cd {{ message }}
    ... @include(if: $withCommit) {{
      failedHasCommit: contains(commit: $commit, at: FAILED)
      parent {{ ...Syncs findings {{ kind }} managedResources {{ kind namespace name sync }} }}
    }}
  }}
  partlyApplied: gitOpsApps(where: {{name: [$name], finding: [PARTLY_APPLIED]}}, first: 1000) {{ nodes {{ id }} }}
  {PLANES}
}}
fragment Syncs on GitOpsApp {{
  name revision
  operation {{ phase message startedAt finishedAt revision dryRun }}
  lastDeploy {{ startedAt deployedAt }}
  deployedHasCommit: contains(commit: $commit) @include(if: $withCommit)
  comparedHasCommit: contains(commit: $commit, at: COMPARED) @include(if: $withCommit)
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


class Finding(Record, frozen=True):
    kind: str


class Resource(Record, frozen=True):
    kind: str
    namespace: str | None
    name: str
    sync: str | None


class Syncs(Record, frozen=True, kw_only=True):
    """What an app or its parent has compared and applied."""

    name: str
    revision: str | None
    operation: Operation | None
    last_deploy: LastDeploy | None
    deployed_has_commit: bool | None = None
    compared_has_commit: bool | None = None

    @property
    def real_operation(self) -> Operation | None:
        return self.operation if self.operation and not self.operation.dry_run else None

    @property
    def commit_applied_at(self) -> datetime | None:
        """When the last sync began that applied the commit."""
        operation = self.real_operation
        if self.deployed_has_commit and self.last_deploy:
            return self.last_deploy.started_at or self.last_deploy.deployed_at
        if self.compared_has_commit and operation and operation.revision == self.revision:
            return operation.started_at  # A partial sync leaves no deploy, nor does `revisionHistoryLimit: 0`.
        return None


class Parent(Syncs, frozen=True):
    """The app of apps that manages the Application, so that a commit to its repository can edit the app's spec."""

    findings: list[Finding] | None
    managed_resources: list[Resource]


class App(Syncs, frozen=True, kw_only=True):
    id: str
    namespace: str
    stale: bool
    sync: str | None
    health: str | None
    health_changed_at: datetime | None
    reconciled_at: datetime | None
    automated: bool
    sources_compared: bool
    operation_requested: bool
    deletion_requested_at: datetime | None
    cd: HealthDetails
    failed_has_commit: bool | None = None
    parent: Parent | None = None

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


class Readiness(NamedTuple):
    state: State
    reason: str
    is_provisional: bool = False  # The app was assessed so soon after a sync that the state must first last a while.


def _waiting(reason: str) -> Readiness:
    return Readiness(State.WAITING, reason)


def assess(app: App, commit: str | None, *, partly_applied: bool) -> Readiness:
    operation = app.operation
    if app.stale:
        return _waiting("its plane is stale, so its present state is not known")
    if app.deletion_requested_at:
        return _waiting("it is being deleted")
    if operation and operation.phase in ("Running", "Terminating"):
        return _waiting(f"a {'dry run' if operation.dry_run else 'sync'} is running: {operation.message or 'started'}")
    if app.operation_requested:
        return _waiting("a sync has been requested")
    if app.reconciled_at and not app.sources_compared:
        return _waiting(_with_message("Argo CD has not compared it since its sources were edited", app))
    if failure := _sync_failure(app, commit, partly_applied=partly_applied):
        return Readiness(State.FAILED, failure)

    applied_at = app.last_applied_at
    if app.reconciled_at is None:
        return _waiting(_with_message("Argo CD has not compared it yet", app))
    if applied_at and app.reconciled_at < applied_at:
        return _waiting("Argo CD has not assessed it since its last sync")
    is_provisional = applied_at is not None and app.reconciled_at < applied_at + SETTLING_TIME

    if app.health == "Degraded" and (not commit or _degraded_since_commit(app)):
        return Readiness(State.FAILED, _with_message("it is Degraded", app), is_provisional)
    if commit and (reason := _why_commit_is_missing(app, commit)):
        return _waiting(reason)
    if app.sync != "Synced":
        advice = "" if app.automated else ", and auto-sync is off"
        return _waiting(_with_message(f"its sync status is {app.sync or 'unknown'}{advice}", app))
    if app.health == "Degraded":
        return _waiting(_with_message("it is Degraded, but not since a sync of the commit", app))
    if app.health != "Healthy":
        return _waiting(_with_message(f"its health is {app.health or 'unknown'}", app))
    return Readiness(State.READY, _describe_ready(app, commit), is_provisional)


def _describe_ready(app: App, commit: str | None) -> str:
    state = f"Synced and Healthy at {short_revision(app.revision)}"
    if commit and app.parent and not app.compared_has_commit:
        return f"{state}, and its parent {app.parent.name} includes {short_revision(commit)}"
    return f"{state}, which includes {short_revision(commit)}" if commit else state


def _with_message(reason: str, app: App) -> str:
    return f"{reason}: {app.cd.message}" if app.cd.message else reason


def _sync_failure(app: App, commit: str | None, *, partly_applied: bool) -> str | None:
    """Describe the failure of the last real sync, unless it is from before the commit or git has moved past it."""
    operation = app.real_operation
    started_at = operation.started_at if operation else None
    if commit and not app.failed_has_commit and not _follows_parents_commit(app, started_at):
        return None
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


def _follows_parents_commit(app: App, moment: datetime | None) -> bool:
    """Tell whether the commit came through the app's parent alone, in a sync that began no later than `moment`."""
    applied_at = app.parent.commit_applied_at if app.parent and app.compared_has_commit is None else None
    return bool(applied_at and moment and moment >= applied_at)


def _degraded_since_commit(app: App) -> bool:
    """Tell whether the app turned Degraded during or after a sync that applied the commit."""
    applied_at, degraded_at = app.commit_applied_at, app.health_changed_at
    return bool(applied_at and degraded_at and degraded_at >= applied_at) or _follows_parents_commit(app, degraded_at)


def _why_commit_is_missing(app: App, commit: str) -> str | None:
    """Say what keeps the commit from the app's files or, through its parent, from its spec. None if nothing does."""
    if app.sync == "Unknown" and not app.compared_has_commit:
        return _with_message("Argo CD cannot compare it", app)
    if app.compared_has_commit is False:
        return _compared_without("it", app, commit)
    if app.parent and app.parent.compared_has_commit is not None:
        return _why_parent_is_not_done(app, app.parent, commit)
    if app.compared_has_commit is None:
        return f"none of its repositories has the commit {short_revision(commit)}"
    return None


def _why_parent_is_not_done(app: App, parent: Parent, commit: str) -> str | None:
    if not parent.compared_has_commit:
        is_behind = Finding("BEHIND_TARGET") in (parent.findings or ())
        if app.compared_has_commit and not is_behind:
            return None  # The parent follows another branch of the same repository.
        return _compared_without(f"its parent {parent.name}", parent, commit)
    if (
        parent.deployed_has_commit
        or Resource("Application", app.namespace, app.name, "Synced") in parent.managed_resources
    ):
        return None
    return f"its parent {parent.name} has not applied its Application yet"


def _compared_without(subject: str, app: Syncs, commit: str) -> str:
    return (
        f"Argo CD compared {subject} at {short_revision(app.revision)}, which does not include {short_revision(commit)}"
    )
