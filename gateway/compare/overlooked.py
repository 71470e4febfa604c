"""Finds the edits that Argo CD may have overlooked, since they lie outside an app's manifest-generate-paths.

At a commit that changes nothing in those paths, Argo CD keeps the rendering that it has, for up to a day. Meanwhile it
reports the app as Synced at the new commit, and a sync of that commit applies the old objects.
"""

from collections.abc import Iterable, Iterator

from gateway.compare.comparer import Comparer
from gateway.errors import GatewayError
from gateway.formats.times import Timestamp, seconds_between
from gateway.model.application import App
from gateway.model.sources import PinnedSources
from gateway.render.inputs.generate_paths import covers
from gateway.render.inputs.records import RepoInputs, Role
from gateway.render.state import AppState

_KEPT_SECONDS = 24 * 3600  # the default of Argo CD's --repo-cache-expiration
_DOUBT = (
    "the app's manifest-generate-paths leave out {}, so Argo CD may have overlooked an edit to it: "
    "add it to the annotation, then hard-refresh and sync the app"
)


def may_leave_out(app: App, paths: Iterable[str]) -> bool:
    """Tell whether the annotation fails to cover one of these inputs for some source. That is quick to rule out."""
    folders = _rendered_folders(app.compared)
    return not all(covers(app.generate_paths, folder, path) for path in paths for folder in folders)


def may_have_synced_old_objects(app: App) -> bool:
    """Tell from the record alone. Once a rendering has expired, an app that has its old objects is not Synced."""
    return bool(app.generate_paths) and (app.sync != "Synced" or _is_recent(app, app.applied.finished_at))


async def overlooked_edit(comparer: Comparer, app: App) -> str | None:
    """Say which edit may be missing from the cluster, although Argo CD reports a commit that has it."""
    if not app.generate_paths or app.hydrator:  # Argo CD does not use a hydrated app's annotation.
        return None
    applied = AppState.applied(app)
    pairs = [(AppState.earlier(app, sources), applied) for sources in _replaced_lately(app)]
    pairs += [(applied, AppState.earlier(app, sources)) for sources in _reported_since(app)]
    for earlier, later in pairs:
        are_two_states = earlier.sources and later.sources and earlier.sources != later.sources
        if are_two_states and (path := await _edit_left_out(comparer, earlier, later)) is not None:
            return _DOUBT.format(path or "the repository's root")
    return None


def _replaced_lately(app: App) -> Iterator[PinnedSources]:
    """Yield the states whose rendering the last sync may have applied in the place of its own."""
    if not may_have_synced_old_objects(app):
        return
    yield app.applied.previous
    for deploy in app.deploys:
        yield deploy.sources
        if not _is_recent(app, deploy.deployed_at):
            return


def _reported_since(app: App) -> list[PinnedSources]:
    """List the later states that some objects are taken to be of, on Argo CD's word."""
    applied = app.applied
    return [applied.matched, *applied.mixed_with, app.compared if applied.parts else ()]


def _is_recent(app: App, moment: Timestamp | None) -> bool:
    return not (moment and app.reconciled_at) or seconds_between(moment, app.reconciled_at) < _KEPT_SECONDS


async def _edit_left_out(comparer: Comparer, earlier: AppState, later: AppState) -> str | None:
    """Return an input that is left out and may differ, unless the two states are known to have the same objects."""
    try:
        inputs = await comparer.inputs_of(later)
    except GatewayError:  # Every answer that rests on the state reports that itself.
        return None
    own = [part for part in inputs.repositories if part.role is Role.SOURCE]  # A remote base is named by its ref.
    left_out = [path for part in own for path in sorted(part.reads.roots) if _is_left_out(later, part, path)]
    if not left_out:
        return None
    comparison = comparer.comparison_of(earlier, later)
    if (files := (await comparer.files(comparison)).value) is not None:
        read = ((part, file.path) for part in own for file in files if file.repo_url == part.tree.repo_url)
        left_out = [path for part, path in read if part.touches(path) and _is_left_out(later, part, path)]
    return left_out[0] if left_out and (await comparer.objects(comparison)).value != [] else None


def _is_left_out(state: AppState, part: RepoInputs, path: str) -> bool:
    """Judge an input by the source that it belongs to or, if that is only a `ref`, by those that may read it."""
    folders = _rendered_folders((state.sources[part.position],)) or _rendered_folders(state.sources)
    return not any(covers(state.app.generate_paths, folder, path) for folder in folders)


def _rendered_folders(sources: PinnedSources) -> list[str]:
    return [pinned.source.path or "" for pinned in sources if pinned.source.renders]
