"""Finds what a sync would apply when Argo CD reports no commit, as it does after a commit that fails to render."""

from contextlib import suppress

from gateway.compare.states import State
from gateway.errors import GatewayError
from gateway.joins.gate import AppRead
from gateway.joins.joins import Joins
from gateway.model.application import App, PinnedSource


def needs_heads(state: State) -> bool:
    """Tell whether a git source has no commit. A hydrated app is left out, since its dry commit is unknown too."""
    return not state.app.hydrator and any(map(_lacks_commit, state.pinned_sources))


async def at_heads(joins: Joins, state: State) -> State:
    """Pin each git source that has no commit to the head of its `targetRevision`, which is what a sync resolves."""
    await joins.derived.prepare([AppRead(state.app)])
    sources = [await _at_head(joins, state.app, pinned) for pinned in state.pinned_sources]
    return State(state.app, sources=tuple(sources))


def _lacks_commit(pinned: PinnedSource) -> bool:
    return pinned.source.is_git and not pinned.revision


async def _at_head(joins: Joins, app: App, pinned: PinnedSource) -> PinnedSource:
    if _lacks_commit(pinned):
        with suppress(GatewayError):  # The comparison then says that the revision is not resolved.
            head = await joins.external.git.head(joins.remote(app, pinned), pinned.source.target_revision)
            return PinnedSource(pinned.source, head.commit)
    return pinned
