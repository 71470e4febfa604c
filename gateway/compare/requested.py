"""Compares what is applied with what a sync to a given revision would apply."""

from msgspec.structs import replace

from gateway.compare.comparer import Comparer
from gateway.compare.comparison import Comparison
from gateway.compare.running import pending_comparison, running_state
from gateway.errors import BadUserInput, SourceUnavailable
from gateway.formats.semver import is_fixed_revision
from gateway.formats.urls import normalize_repo_url
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.sources import PinnedSource
from gateway.render.state import AppState

_MAX_REVISION_LENGTH = 255


async def requested_comparison(comparer: Comparer, joins: Joins, app: App, revision: str) -> Comparison | None:
    """Return None if nothing is known to be applied."""
    if not app.applied.sources:
        return None
    pending = AppState.pending(app)
    comparer.require_access(Comparison(AppState.applied(app), pending))
    requested = await _at_revision(joins, pending, revision)
    if requested.sources == pending.sources:  # Argo CD has compared it, and so knows which objects differ.
        return await pending_comparison(comparer, joins, app)
    running = await running_state(comparer, app)
    return Comparison(running.state, requested, running.doubt)


async def _at_revision(joins: Joins, pending: AppState, revision: str) -> AppState:
    """Return the pending state at a branch, tag, commit or version. Its sources keep their `targetRevision`."""
    if not 0 < len(revision) <= _MAX_REVISION_LENGTH or not revision.isprintable() or revision[0] in "- ":
        raise BadUserInput(
            "revision: expected one line of at most 255 characters that does not start with - or a space"
        )
    sources = [pinned.source for pinned in pending.sources]
    tracked = {(normalize_repo_url(each.repo_url), each.chart, each.target_revision or "HEAD") for each in sources}
    if len(tracked) != 1:
        raise BadUserInput("revision: the app's sources do not follow one revision of one repository, so leave it out")
    if pending.app.hydrator or not (sources[0].is_git or is_fixed_revision(revision)):
        if revision == (sources[0].target_revision or "HEAD"):
            return pending
        raise SourceUnavailable("a hydrated app, or a chart's range, is compared only at its target revision")

    version = None if sources[0].is_git else revision
    asked = tuple(PinnedSource(replace(source, target_revision=revision), version) for source in sources)
    resolved = await joins.at_heads(replace(pending, sources=asked, at_head=False), afresh=True)
    found = resolved.sources[0].revision
    if found is None:
        raise SourceUnavailable(f"{revision!r} was not found in {sources[0].repo_url}, or that cannot be read")
    return replace(resolved, sources=tuple(PinnedSource(source, found) for source in sources))
