"""Turns the progress of an edit to an Application object into its progress in the app, which has to be synced too."""

from gateway.compare.comparer import Comparer
from gateway.compare.declared.records import source_settings, sources_in
from gateway.compare.objects import ObjectChange
from gateway.compare.progress.records import CommitState, Progress, without_a_sync
from gateway.compare.running import MIXED, all_states, is_mixed, whole_state
from gateway.model.application import App
from gateway.model.sources import PinnedSources
from gateway.values.diff import changed_leaves
from gateway.values.parsing import Values

_NOT_SYNCED = "it has not been synced since its Application was edited"
_EDITED_AGAIN = "its Application was edited again, and it runs neither that edit nor this one"


async def progress_in_spec(
    comparer: Comparer, app: App, declarer: str, declared: Progress, change: ObjectChange | None
) -> Progress:
    """Return how far the edit has come. `change` is what it does to the Application, where a parent declares that."""
    progress = _in_recorded_state(app, declarer, declared, change)
    is_decided = progress.state in (CommitState.APPLIED, CommitState.UNDONE)
    if not is_decided or _have_same_settings(app.applied.latest, app.applied.sources):
        return progress
    if change and _runs_edit(app, change, app.applied.sources) is _runs_edit(app, change, app.applied.latest):
        return progress
    return without_a_sync(comparer, app, progress, (await whole_state(comparer, app)).doubt)


def _in_recorded_state(app: App, declarer: str, declared: Progress, change: ObjectChange | None) -> Progress:
    if declared.state is CommitState.UNAFFECTED:
        return declared
    runs_edit = _runs_edit(app, change, app.applied.latest) if change else False
    is_in_doubt = is_mixed(app) and not (change and _is_alike_in_all_states(app, change))
    if declared.state is CommitState.WAITING:
        return declared._replace(
            reason=f"{declarer} has not applied its Application yet: {declared.reason}", was_attempted=False
        )
    if declared.state is CommitState.UNDONE and not runs_edit:
        doubt = MIXED if is_in_doubt else declared.doubt
        return Progress(CommitState.UNDONE, f"{declarer} has undone the edit: {declared.reason}", doubt)
    progress = _applied(app, declared)
    if _runs_its_spec(app) and declared.state is CommitState.APPLIED:
        return progress
    if is_in_doubt:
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


def _is_alike_in_all_states(app: App, change: ObjectChange) -> bool:
    states = all_states(app)
    return all(states) and len({_runs_edit(app, change, each) for each in states}) == 1


def _runs_edit(app: App, change: ObjectChange, running: PinnedSources) -> bool | None:
    """Tell whether the settings that the commit edits run as it left them. None if they run with a third value."""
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
