"""The checks of the application controller's `autoSync`. It stops at the first that fails, and these report all."""

from gateway.errors import Forbidden, SourceUnavailable
from gateway.fleet.blockers.records import Blocker, BlockerKind
from gateway.fleet.blockers.rollouts import rollout_with, step_blocker
from gateway.fleet.blockers.settings import blocker_doubts, skip_doubt, skip_reason
from gateway.fleet.blockers.windows import window_blocker
from gateway.fleet.view import FleetView
from gateway.model.application import App, comparison_error
from gateway.model.installation import Installation
from gateway.model.notes import argocd_annotation
from gateway.model.operation import Operation
from gateway.model.releases import directories_ignore_generate_paths
from gateway.model.rollout import RolloutStep

_AUTOMATION_OFF = Blocker(BlockerKind.AUTOMATION_OFF, "Auto-sync is off.")
_SELF_HEAL_OFF = Blocker(BlockerKind.SELF_HEAL_OFF, "This revision was already synced, and selfHeal is off.")
_COUNTS_AS_SYNCED = Blocker(
    BlockerKind.SELF_HEAL_OFF,
    "With manifest-generate-paths, Argo CD counts this revision as already synced, and selfHeal is off.",
)
_ROLLOUT_DOES_NOT_HEAL = Blocker(
    BlockerKind.SELF_HEAL_OFF,
    "Its RollingSync has already passed it at this revision, and is not correcting the drift. Sync it manually.",
)
_ROLLOUT_NOT_STARTED = Blocker(
    BlockerKind.ROLLOUT_STEP,
    "Its ApplicationSet has not started a RollingSync for this revision. If that lasts, refresh the app.",
)
_PRUNE_OFF = Blocker(BlockerKind.PRUNE_OFF, "All that is left to do is to delete resources, and prune is off.")
_WOULD_BE_EMPTY = Blocker(BlockerKind.PRUNE_OFF, "A sync would delete every resource, and allowEmpty is off.")
_MOST_NAMED = 5


def blockers_of(view: FleetView, app: App) -> tuple[Blocker, ...]:
    """List what holds the app. Raises if its project, its set or Argo CD's settings cannot be read."""
    installation = view.installation_for(app)
    if app.sync == "Synced":  # An app that is left alone stays Synced, whatever is pushed.
        if skipped := skip_reason(installation, app):
            return (Blocker(BlockerKind.CANNOT_COMPARE, skipped),)
        if may_be_skipped := skip_doubt(installation, app):
            raise _incomplete(app, [may_be_skipped])
        return ()
    if installation.projects_error or installation.settings_error:
        what = "AppProjects" if installation.projects_error else "Argo CD's settings"
        cause = installation.projects_error or installation.settings_error
        raise SourceUnavailable(f"plane {app.plane}: reading {what} for sync windows: {cause}")

    found = [_deleting(app), _cannot_compare(view, installation, app)]
    running = _running_operation(app)
    is_idle = app.sync == "OutOfSync" and not running and not _only_protected_objects_are_left(app)
    rollout = rollout_with(view, app)
    if rollout and not app.automated:  # The set switches auto-sync off, and starts each sync itself.
        place = rollout.apps[app.name]
        found.append(step_blocker(rollout, place))
        if is_idle and place.step:
            found.append(_after_rollout(app, place))
    else:
        if not app.automated:
            found.append(_AUTOMATION_OFF)
        if is_idle:
            found += (_pruning(app), _already_attempted(installation, app))
    found += (window_blocker(installation, app), _protected_objects(app), running)
    blockers = tuple(filter(None, found))
    if doubts := blocker_doubts(installation, app):
        doubt = _incomplete(app, doubts)
        if not blockers:
            raise doubt
        view.add_warning(doubt)
    return blockers


def _incomplete(app: App, doubts: list[str]) -> SourceUnavailable:
    return SourceUnavailable(f"plane {app.plane}: not all blockers may be known: {'; '.join(doubts)}")


def _deleting(app: App) -> Blocker | None:
    if not app.deletion_requested_at:
        return None
    return Blocker(BlockerKind.DELETING, f"Its deletion was requested at {app.deletion_requested_at}.")


def _cannot_compare(view: FleetView, installation: Installation, app: App) -> Blocker | None:
    if app.namespace != installation.namespace:
        try:
            view.require_managed(app, "Argo CD does not reconcile it")
        except Forbidden as refusal:
            return Blocker(BlockerKind.CANNOT_COMPARE, str(refusal))
    if skipped := skip_reason(installation, app):
        message = skipped
    elif error := comparison_error(app.conditions):
        message = f"{error.type}: {error.message or 'no message'}"
    elif installation.in_cluster and app.effective_project not in installation.projects:
        message = f"Its project {app.effective_project} does not exist."
    elif app.sync is None and not installation.in_cluster:
        message = "It has no status. Either Argo CD has not compared it yet, or its file is not a cluster's export."
    elif app.sync is None:
        message = "Argo CD has not compared it with its source yet."
    elif app.sync != "OutOfSync":
        message = f"Its sync status is {app.sync}."
    else:
        return None
    return Blocker(BlockerKind.CANNOT_COMPARE, message)


def _running_operation(app: App) -> Blocker | None:
    last = app.operation
    if last and last.phase == "Running" and last.retry_count:
        return Blocker(BlockerKind.RETRYING, _with_message(f"A sync failed and is at retry {last.retry_count}", last))
    if last and last.phase in ("Running", "Terminating"):
        return Blocker(BlockerKind.OPERATION_RUNNING, _with_message(f"An operation is {last.phase}", last))
    if app.auto_sync.operation_requested:
        return Blocker(BlockerKind.OPERATION_RUNNING, "An operation has been requested and has not started.")
    return None


def _pruning(app: App) -> Blocker | None:
    facts = app.auto_sync
    if not app.automated:
        return None
    if not facts.prune:
        return _PRUNE_OFF if facts.only_pruning_is_left else None
    return _WOULD_BE_EMPTY if facts.would_prune_everything and not facts.allow_empty else None


def _only_protected_objects_are_left(app: App) -> bool:
    """Tell whether the app is OutOfSync only for objects with Prune=false, which no further sync would change."""
    facts = app.auto_sync
    has_failed = app.operation is not None and app.operation.failed
    return app.sync == "OutOfSync" and facts.only_pruning_is_left and facts.pruning_was_refused and not has_failed


def _protected_objects(app: App) -> Blocker | None:
    """Name the objects that a sync with prune does not delete, or deletes only once that is confirmed."""
    last = app.operation
    if last and last.phase == "Running" and "pruning confirmation" in (last.message or ""):
        waiting = [each for each in app.managed_resources if each.requires_pruning]
        objects = [each for each in waiting if each.requires_confirmation] or waiting  # Before 3.4, none is marked.
        advice = "Prune=confirm holds the sync until the deletion is confirmed, as with `argocd app confirm-deletion`"
    elif _only_protected_objects_are_left(app):
        objects = [each for each in app.managed_resources if each.requires_pruning]
        advice = "Prune=false keeps what has left the source. Delete it by hand, or put it back in the source"
    else:
        return None
    names = [f"{each.kind}/{each.name}" for each in objects[:_MOST_NAMED]]
    if len(objects) > _MOST_NAMED:
        names.append(f"and {len(objects) - _MOST_NAMED:,} more")
    return Blocker(BlockerKind.PRUNE_OFF, f"{advice}: {', '.join(names)}." if names else f"{advice}.")


def _already_attempted(installation: Installation, app: App) -> Blocker | None:
    last, facts = app.operation, app.auto_sync
    if last is None or not facts.attempted_sources:
        return None
    if not facts.attempted_revisions and not _ignores_revisions(installation, app):
        return None
    if last.failed:
        return _failed(last)
    if app.self_heal or not app.automated:
        return None
    return _SELF_HEAL_OFF if facts.attempted_revisions else _COUNTS_AS_SYNCED


def _ignores_revisions(installation: Installation, app: App) -> bool:
    """With manifest-generate-paths, a commit counts as new only in the comparison that first sees it."""
    if app.source_types == ("Directory",) and directories_ignore_generate_paths(installation.argocd_version):
        return False
    has_paths = app.packed_notes and argocd_annotation(app.annotations, "manifest-generate-paths")
    return bool(has_paths) and all(pinned.source.is_git for pinned in app.sources)


def _after_rollout(app: App, place: RolloutStep) -> Blocker | None:
    """Explain an app that has had its turn and is still OutOfSync. It gets another only for a new revision or spec."""
    if place.status not in ("Progressing", "Healthy") or not place.target_revisions:
        return None
    revisions = tuple(pinned.revision for pinned in app.compared)
    if None not in revisions and revisions != place.target_revisions:
        # A new revision alone does not wake the set's controller, so an app that was OutOfSync already can stay here.
        return _ROLLOUT_NOT_STARTED
    if app.operation and app.operation.failed and app.auto_sync.attempted_revisions:
        return _failed(app.operation)
    return _PRUNE_OFF if app.auto_sync.only_pruning_is_left and not app.auto_sync.prune else _ROLLOUT_DOES_NOT_HEAL


def _failed(last: Operation) -> Blocker:
    summary = f"The last sync ended as {last.phase}, and is not tried again until the source changes"
    return Blocker(BlockerKind.LAST_SYNC_FAILED, _with_message(summary, last))


def _with_message(summary: str, operation: Operation) -> str:
    return f"{summary}: {operation.message}" if operation.message else f"{summary}."
