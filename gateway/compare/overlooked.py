"""Finds the edits that Argo CD may have overlooked, since they lie outside an app's manifest-generate-paths.

At a commit that changes nothing in those paths, Argo CD keeps the rendering that it has, for up to a day. Meanwhile it
reports the app as Synced at the new commit, and a sync of that commit applies the old objects.
"""

from collections.abc import Iterator

from gateway.compare.comparer import Comparer
from gateway.formats.times import Timestamp, seconds_between
from gateway.model.application import App
from gateway.model.sources import PinnedSources
from gateway.render.inputs.generate_paths import covers
from gateway.render.state import AppState

_KEPT_SECONDS = 24 * 3600  # the default of Argo CD's --repo-cache-expiration


def is_left_out(app: App, file: str) -> bool:
    """Tell whether the app has manifest-generate-paths that do not cover a file. A hydrated app's are not used."""
    if not app.generate_paths or app.hydrator:
        return False
    folders = (pinned.source.path or "" for pinned in app.sources if pinned.source.renders)
    return not any(covers(app.generate_paths, folder, file) for folder in folders)


def may_have_synced_old_objects(app: App) -> bool:
    """Tell from the record alone whether the last sync is so recent that its rendering may still be kept."""
    return bool(app.generate_paths) and _is_recent(app, app.applied.finished_at)


async def overlooked_edit(comparer: Comparer, app: App) -> str | None:
    """Say which edit may be missing from the cluster, although Argo CD reports a commit that has it."""
    if not (app.generate_paths and app.applied.sources):
        return None
    applied = AppState.applied(app)
    pairs = [(AppState.earlier(app, sources), applied) for sources in _replaced_lately(app)]
    pairs += [(applied, AppState.earlier(app, sources)) for sources in _reported_since(app)]
    for earlier, later in pairs:
        if earlier.sources and later.sources and (file := await _edit_left_out(comparer, earlier, later)):
            return (
                f"{file} was edited, and its manifest-generate-paths leave that file out, so Argo CD may still use "
                "an earlier rendering: add the file to the annotation"
            )
    return None


def _replaced_lately(app: App) -> Iterator[PinnedSources]:
    """Yield the states that ran within the last day. An older rendering has expired, and the status shows its fault."""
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
    """Return a file that differs and is left out, unless the two states are known to have the same objects."""
    comparison = comparer.comparison_of(earlier, later)
    own_urls = {pinned.source.repo_url for pinned in later.sources}  # A remote base changes only with its reference.
    files = (each.path for each in (await comparer.files(comparison)).value or () if each.repo_url in own_urls)
    file = next((each for each in files if is_left_out(later.app, each)), None)
    if file is None or (await comparer.objects(comparison)).value == []:
        return None
    return file
