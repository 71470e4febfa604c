"""Turns the progress of an edit to an Application object into its progress in the app, which has to be synced too."""

from gateway.compare.declared.records import source_settings, sources_in
from gateway.compare.objects import ObjectChange
from gateway.compare.progress.records import CommitState, Progress
from gateway.compare.running import MIXED, is_mixed
from gateway.model.application import App
from gateway.model.sources import PinnedSources
from gateway.values.diff import changed_leaves
from gateway.values.parsing import Values

_NOT_SYNCED = "it has not been synced since its Application was edited"
_EDITED_AGAIN = "its Application was edited again, and it runs neither that edit nor this one"


def progress_in_spec(app: App, declarer: str, declared: Progress, change: ObjectChange | None) -> Progress:
    """`change` is what the commit does to the Application, where a parent declares that."""
    if declared.state is CommitState.UNAFFECTED:
        return declared
    runs_edit = _runs_edit(app, change) if change else False
    if declared.state is CommitState.WAITING:
        return declared._replace(
            reason=f"{declarer} has not applied its Application yet: {declared.reason}", was_attempted=False
        )
    if declared.state is CommitState.UNDONE and not runs_edit:
        doubt = MIXED if is_mixed(app) else declared.doubt
        return Progress(CommitState.UNDONE, f"{declarer} has undone the edit: {declared.reason}", doubt)
    progress = _applied(app, declared)
    if _runs_its_spec(app) and declared.state is CommitState.APPLIED:
        return progress
    if is_mixed(app):
        return progress._replace(state=CommitState.WAITING, reason=MIXED, doubt=MIXED)
    if runs_edit is None:
        return progress._replace(state=CommitState.WAITING, reason=_EDITED_AGAIN, doubt=_EDITED_AGAIN)
    return progress if runs_edit else progress._replace(state=CommitState.WAITING, reason=_NOT_SYNCED)


def _applied(app: App, declared: Progress) -> Progress:
    edited_at, operation = declared.applied_at, app.operation
    if edited_at:
        was_attempted = operation is not None and (operation.started_at or "") >= edited_at
    else:  # An ApplicationSet records no time, so only a sync of today's spec is known to follow the edit.
        was_attempted = operation is not None and _have_same_settings(app.sources, operation.sources)
    has_been_synced = _have_same_settings(app.sources, app.applied.sources)
    applied_at = edited_at or (app.applied.started_at if has_been_synced else None)
    return Progress(CommitState.APPLIED, None, declared.doubt, applied_at=applied_at, was_attempted=was_attempted)


def _runs_edit(app: App, change: ObjectChange) -> bool | None:
    """Tell whether the settings that the commit edits run as it left them. None if they run with a third value."""
    running = app.applied.latest
    old, new = change.sides()
    if not (running and new) or app.applied.destination not in (None, app.destination):
        return False
    if old is None:
        return True
    before, after = (source_settings(sources_in(side.unmasked.get("spec") or {})) for side in (old, new))
    settings, edited = source_settings([pinned.source for pinned in running]), _differing(before, after)
    if edited.isdisjoint(_differing(settings, after)):
        return bool(edited)
    return False if edited.isdisjoint(_differing(settings, before)) else None


def _differing(one: Values, other: Values) -> set[str]:
    return {each.path for each in changed_leaves(one, other, one, other)}


def _runs_its_spec(app: App) -> bool:
    is_in_place = app.sources_compared and app.applied.destination in (None, app.destination)
    return is_in_place and _have_same_settings(app.sources, app.applied.latest)


def _have_same_settings(declared: PinnedSources, recorded: PinnedSources) -> bool:
    pairs = zip(declared, recorded, strict=False)
    are_same = all(now.source.as_recorded().is_same_as(then.source.as_recorded()) for now, then in pairs)
    return are_same and len(declared) == len(recorded)
