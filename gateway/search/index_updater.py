"""Carries what searches know of an app's inputs over the commits that change none of them."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.model.application import App, PinnedSources, looks_like_commit
from gateway.model.installation import Installation
from gateway.render.inputs.paths import Footprint, PathSet
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs, SearchMemory, settings_of
from gateway.sources.git import CommitRange, Difference, GitStore, Remote

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.1  # Argo CD reports a commit for one app after another, and they can share one diff.


class _Move(NamedTuple):
    remote: Remote
    earlier: str
    later: str


class BackgroundCarrier:
    """Carries inputs over as Argo CD reports commits, so that the next search does not have to.

    It does nothing for an app that no search has read.
    """

    def __init__(self, memory: SearchMemory, git: GitStore) -> None:
        self._memory, self._git = memory, git
        self._waiting: dict[str, tuple[KnownInputs, App]] = {}  # by app id
        self._has_work = asyncio.Event()

    def app_changed(self, app: App, installation: Installation) -> None:
        records = self._memory.of(installation)
        records.app_changed(app)
        known = records.inputs.get(app.id)
        if known and known.can_carry_over and known.sources != app.compared:
            self._waiting[app.id] = (known, app)
            self._has_work.set()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            self._has_work.clear()
            batch, self._waiting = list(self._waiting.values()), {}
            try:
                await carry_over(self._git, batch)
            except Exception:
                log.exception("carrying inputs over a commit failed; the next search tries again")


async def carry_over(git: GitStore, moved: Sequence[tuple[KnownInputs, App]]) -> None:
    """Set each record's `sources` to those of the app, if its inputs still hold there.

    Every file that decides which files are inputs is one itself, so a diff is enough to tell.
    """
    candidates = []
    async for chunk in in_chunks(moved):
        for known, app in chunk:
            if (checks := _checks(known, app.compared)) is not None:
                candidates.append((known, app, checks))
    diffs = await _diffs(git, {move for *_, checks in candidates for _, move in checks})
    async for batch in in_chunks(candidates):
        for known, app, checks in batch:
            if all(move in diffs and not diffs[move].touches(footprint) for footprint, move in checks):
                known.sources = app.compared
                known.app = app if known.settings == settings_of(app) else None


def _checks(known: KnownInputs, sources: PinnedSources) -> list[tuple[Footprint, _Move]] | None:
    """Pair each footprint with the moves that must leave it alone. Return None if more than commits has changed."""
    if len(known.sources) != len(sources):
        return None
    checks = []
    for old, new in zip(known.sources, sources, strict=True):
        source = old.source
        if source != new.source:
            return None
        if old.revision == new.revision:
            continue
        if not (old.revision and new.revision and source.is_git and looks_like_commit(new.revision)):
            return None
        for footprint in known.footprints:
            if footprint.repo_url == source.repo_url:
                checks.append((footprint, _Move(footprint.remote, old.revision, new.revision)))
    return checks


async def _diffs(git: GitStore, moves: set[_Move]) -> dict[_Move, PathSet]:
    """Return the paths that each move changed. One whose commits cannot be compared is left out."""
    diffs = {}

    async def compare(remote: Remote) -> None:
        own = [move for move in moves if move.remote is remote]
        ranges = [CommitRange(move.earlier, move.later, ("",)) for move in own]
        for move, changes in zip(own, await git.changed_files(remote, ranges), strict=True):
            if not isinstance(changes, GatewayError):
                entries = (change.path for change in changes if change.difference is not Difference.MODIFIED)
                diffs[move] = PathSet((change.path for change in changes), entries)

    await asyncio.gather(*map(compare, {move.remote for move in moves}))
    return diffs
