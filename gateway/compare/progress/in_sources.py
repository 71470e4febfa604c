"""Tells whether the edit that a commit makes to an app's inputs has been applied."""

from gateway.compare.objects import ObjectChange
from gateway.compare.overlooked import may_leave_out, overlooked_edit
from gateway.compare.progress.edits import Edit
from gateway.compare.progress.records import UNAFFECTED, CommitState, Progress, short
from gateway.compare.running import MIXED, all_states, is_mixed, states_of, whole_state
from gateway.formats.times import Timestamp
from gateway.model.application import App
from gateway.model.applied import objects_with_status
from gateway.model.resources import ObjectKey
from gateway.model.sources import PinnedSources
from gateway.sources.git import Difference

_HOOKS_OF_A_SYNC = {"PreSync", "Sync", "PostSync"}


async def progress_in_sources(edit: Edit, only: ObjectKey | None = None) -> Progress:
    """Return how far the edit has come. With `only`, return how far it has come in that one object."""
    if not edit.positions:
        return UNAFFECTED
    app = edit.app
    running = await _state_of_its_objects(edit, only)
    if not only and (in_hooks := await _in_hooks(edit, running)):
        progress = in_hooks
    elif running is None:
        progress = Progress(CommitState.WAITING, MIXED, doubt=MIXED)
    elif await edit.is_in(running):
        progress = await _in_running_state(edit, running, only)
        progress = progress._replace(doubt=progress.doubt or await _doubt_about_revert(edit, progress, only))
    else:
        progress = await _not_running(edit, only)
    progress = await _unless_overlooked(edit, progress)
    operation = app.operation
    was_attempted = operation is not None and not operation.dry_run and await edit.is_known_in(operation.sources)
    return progress._replace(doubt=progress.doubt or edit.doubt, was_attempted=was_attempted)


async def _unless_overlooked(edit: Edit, progress: Progress) -> Progress:
    """Doubt a commit to a file that manifest-generate-paths leave out. Without a sync, it is taken to be waiting."""
    app = edit.app
    if progress.state is CommitState.WAITING or not may_leave_out(app, edit.paths):
        return progress
    doubt = await overlooked_edit(edit.readers.comparer, app)
    if doubt and progress.state is CommitState.APPLIED and not await edit.is_known_in(app.applied.sources):
        return Progress(CommitState.WAITING, doubt, doubt)
    return progress._replace(doubt=progress.doubt or doubt)


async def _in_hooks(edit: Edit, running: PinnedSources | None) -> Progress | None:
    """Judge a commit that changes only hooks by the last sync that ran them. A rollback or a self-heal runs none."""
    have_run = await _have_hooks_run(edit)
    if running is not None and have_run is await _has_effect(edit, running, None):
        return None
    changes = (await edit.objects()).value
    if not changes or not all(map(_is_run_by_a_sync, changes)):
        return None
    if have_run:
        return Progress(CommitState.APPLIED, applied_at=await _first_applied_at(edit))
    if running is not None and not await edit.is_in(running) and not await _may_have_run(edit):
        return None
    return _awaiting_hook(changes[0], have_run)


async def _have_hooks_run(edit: Edit) -> bool | None:
    """Tell whether the hooks that the commit changes last ran with its edit. None if that is not known."""
    applied = edit.app.applied
    if applied.hooks:
        return await _has_effect(edit, applied.hooks, None)
    if not (applied.some_hooks and applied.some_hooks.sources):
        return None
    edited = {(each.kind, each.name) for each in (await edit.objects()).value or () if _is_run_by_a_sync(each)}
    if edited and edited <= applied.some_hooks.objects:
        return await _has_effect(edit, applied.some_hooks.sources, None)
    return None


async def _doubt_about_revert(edit: Edit, progress: Progress, only: ObjectKey | None) -> str | None:
    """Say why a revert that no sync has applied may not be in the cluster, although the app was found Synced."""
    app = edit.app
    if progress.state is CommitState.UNDONE and await _has_effect(edit, app.applied.sources, only):
        return (await whole_state(edit.readers.comparer, app)).doubt
    return None


async def _may_have_run(edit: Edit) -> bool:
    return await edit.is_in(edit.target.sources) or await _was_applied(edit)


def _awaiting_hook(change: ObjectChange, have_run: bool | None) -> Progress:
    edits = f"it edits the hook {change.kind} {change.name}"
    if have_run is not None:
        return Progress(CommitState.WAITING, f"{edits}, which runs only in a full sync")
    doubt = f"{edits}, and no full sync has succeeded since a hook last ran"
    return Progress(CommitState.WAITING, doubt, doubt)


async def _has_effect(edit: Edit, sources: PinnedSources, only: ObjectKey | None) -> bool:
    return await edit.is_known_in(sources) and not await edit.is_reverted_in(sources, only)


async def _state_of_its_objects(edit: Edit, only: ObjectKey | None) -> PinnedSources | None:
    """Return the state from which the cluster has the objects that the commit changes, or None if that is not known."""
    app = edit.app
    running = app.applied.latest
    if only and only in objects_with_status(app, "Synced"):
        return app.compared
    if not is_mixed(app) or await _all_agree(edit, all_states(app), only):
        return running
    objects, differing = await edit.objects(), objects_with_status(app, "OutOfSync")
    comparer = edit.readers.comparer
    if objects.value is None or objects.reasons or comparer.may_ignore_differences_of(app) or not differing:
        return None
    edited = differing.intersection([only] if only else [(each.kind, each.name) for each in objects.value])
    if not edited:
        return app.compared
    states = states_of(comparer, app, edited)
    if not await _all_agree(edit, states, only):
        return None
    state = next(each for each in (running, *reversed(app.applied.mixed_with), app.compared) if each in states)
    # Its other objects are of the compared state. That is no doubt while the commit is on its way to these.
    has_others = not only and any((each.kind, each.name) not in edited for each in objects.value)
    if has_others and await _has_effect(edit, state, only) and not await _has_effect(edit, app.compared, only):
        return None
    return state


async def _in_running_state(edit: Edit, running: PinnedSources, only: ObjectKey | None) -> Progress:
    app = edit.app
    if await edit.is_reverted_in(running, only):
        return Progress(CommitState.UNDONE, "a later commit has reverted it")
    applied = Progress(CommitState.APPLIED, applied_at=await _first_applied_at(edit))
    if only or (await _has_effect(edit, app.applied.hooks, None) and not app.auto_sync.has_objects_to_prune):
        return applied
    return await _what_is_left(edit) or applied


async def _all_agree(edit: Edit, states: set[PinnedSources], only: ObjectKey | None) -> bool:
    """Tell whether the states all have the edit, or all lack it. An app that no whole sync has reached lacks it."""
    if () in states and (() in edit.app.applied.mixed_with or not edit.app.applied.parts):
        return False
    return len({await _has_effect(edit, each, only) for each in states}) == 1


async def _what_is_left(edit: Edit) -> Progress | None:
    """Look for the parts of the edit that Argo CD leaves undone, although the app is at a state that has it."""
    app, objects = edit.app, await edit.objects()
    have_hooks_run = await _have_hooks_run(edit)
    if objects.value is None:
        if have_hooks_run:
            return None
        cause = objects.reasons[0] if objects.reasons else "it renders none"
        doubt = f"no full sync has followed the commit, and it is not known whether that edits a hook: {cause}"
        if edit.paths and _has_hooks(app):
            return Progress(CommitState.WAITING, doubt, doubt)
        return Progress(CommitState.APPLIED, doubt=doubt)
    for change in objects.value:
        if not have_hooks_run and _is_run_by_a_sync(change):
            return _awaiting_hook(change, have_hooks_run)
        if change.difference is Difference.REMOVED and _awaits_pruning(app, change):
            return Progress(CommitState.WAITING, f"it removes {change.kind} {change.name}, which has not been pruned")
    may_be_ignored = edit.readers.comparer.may_ignore_differences_of(app)
    if may_be_ignored and objects.value and not await edit.is_known_in(app.applied.sources):
        doubt = "no sync has followed the commit, and Argo CD may be ignoring the difference that it makes"
        return Progress(CommitState.WAITING, doubt, doubt)
    return None


def _has_hooks(app: App) -> bool:
    return app.operation is not None and any(each.hook_type for each in app.operation.resources)


def _is_run_by_a_sync(change: ObjectChange) -> bool:
    types = (change.hook_type or "").split(",")
    return change.difference is not Difference.REMOVED and not _HOOKS_OF_A_SYNC.isdisjoint(types)


def _awaits_pruning(app: App, change: ObjectChange) -> bool:
    listed = app.resource_table.of_kind(change.kind)
    return any(each.name == change.name and each.sync == "OutOfSync" for each in listed)


async def _first_applied_at(edit: Edit) -> Timestamp | None:
    """Return when the first of the latest syncs that have the commit began. Only a Degraded app or a parent asks."""
    app, began = edit.app, None
    syncs = [(app.applied.started_at or app.applied.finished_at, app.applied.sources)]
    if app.health == "Degraded" or "Application" in app.resource_table.kinds:
        syncs += ((deploy.started_at or deploy.deployed_at, deploy.sources) for deploy in app.deploys)
    for started_at, sources in syncs:
        if not await edit.is_known_in(sources):
            break
        began = started_at
    if began is None and app.operation and not app.operation.dry_run and await edit.is_known_in(app.operation.sources):
        return app.operation.started_at
    return began


async def _not_running(edit: Edit, only: ObjectKey | None) -> Progress:
    app = edit.app
    is_wanted = await edit.is_in(edit.target.sources)
    if is_wanted and await edit.is_reverted_in(edit.target.sources, only):
        return Progress(CommitState.UNDONE, "a later commit has reverted it")
    will_return = is_wanted and app.automated
    if not will_return and await _was_applied(edit):
        reason = f"it was applied, and the app has since gone back to {short(app.applied.revision)}"
        return Progress(CommitState.UNDONE, reason)
    if not is_wanted:
        lacks = f"Argo CD compared it at {short(app.revision)}, which does not include {short(edit.change.commit)}"
        return Progress(CommitState.WAITING, lacks, is_tracked=edit.is_tracked)
    return Progress(CommitState.WAITING, "it has not been synced since the commit")


async def _was_applied(edit: Edit) -> bool:
    app = edit.app
    for sources in (app.applied.previous, *(deploy.sources for deploy in app.deploys)):
        if await edit.is_known_in(sources):
            return True
    return False
