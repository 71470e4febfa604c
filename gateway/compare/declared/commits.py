"""Lists the commits that edited the Applications of a comparison."""

import asyncio
import time
from collections.abc import Sequence

from gateway.compare.comparison import Comparison
from gateway.compare.declared.declarers import Declarers
from gateway.compare.declared.locating import Moment
from gateway.compare.declared.one_app import Trace
from gateway.compare.declared.parents import start_of
from gateway.compare.declared.records import NotTraceable, source_settings
from gateway.compare.declared.two_apps import diverging_edits, promotable_paths
from gateway.compare.edits import NO_EDITS, EditedCommits, read_edits
from gateway.compare.results import Doubts
from gateway.errors import GatewayError, SourceUnavailable
from gateway.render.state import AppState
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import CommitGone

_RECENT_SECONDS = 900  # An older deploy was made from commits that the gateway has polled since.


async def declaring_commits(declarers: Declarers, batch: Sequence[Comparison]) -> list[EditedCommits]:
    differing = []
    yielder = LoopYielder()
    for comparison in batch:
        if comparison.has_other_settings:
            differing.append(comparison)
        await yielder.yield_if_due()
    found = dict(zip(differing, await asyncio.gather(*(_find(declarers, each) for each in differing)), strict=True))
    return [found.get(comparison, NO_EDITS) for comparison in batch]


async def _find(declarers: Declarers, comparison: Comparison) -> EditedCommits:
    """Keep what was found before a failure. Only an outage is an error, since the app's own commits are known."""
    git, doubts = declarers.joins.git, Doubts()
    trace = Trace(git, is_recent=start_of(comparison.later.deploy) > time.time() - _RECENT_SECONDS)
    try:
        await (_trace_two_apps if comparison.is_of_two_apps else _trace_one_app)(declarers, comparison, trace)
    except (GatewayError, NotTraceable) as error:
        trace.gaps.append(str(error))
        if isinstance(error, SourceUnavailable) and not isinstance(error, CommitGone):
            doubts.error = error.with_traceback(None)
    doubts.reasons += (f"commits that edited the Application may be missing: {gap}" for gap in trace.gaps)
    try:
        return await read_edits(git, trace.added, trace.removed, doubts)
    except GatewayError as error:
        doubts.note(error)
        return EditedCommits(doubts.about(None), doubts.about(None))


async def _trace_one_app(declarers: Declarers, comparison: Comparison, trace: Trace) -> None:
    earlier, later = comparison.earlier, comparison.later
    is_backwards = bool(earlier.deploy and later.deploy and later.deploy.deploy_id < earlier.deploy.deploy_id)
    if is_backwards:
        earlier, later = later, earlier
    old, new = _moment(earlier), _moment(later)
    if old.settings == new.settings or not (declarer := declarers.of(later.app)) or not await declarer.is_in_git():
        return
    is_rollback = later.deploy is not None and later.deploy.rollback_of is not None and not later.deploy.automated
    try:
        await trace.follow(declarer, old, new._replace(may_be_old=is_rollback))
    finally:
        if is_backwards:
            trace.added, trace.removed = trace.removed, trace.added


async def _trace_two_apps(declarers: Declarers, comparison: Comparison, trace: Trace) -> None:
    states = (comparison.earlier, comparison.later)
    old, new = map(_moment, states)
    if promotable_paths(old.settings, new.settings):
        own = [declarers.of(state.app) for state in states]
        trace.removed, trace.added = await diverging_edits(trace.git, own, (old, new), trace.gaps)


def _moment(state: AppState) -> Moment:
    return Moment(source_settings([pinned.source for pinned in state.sources]), start_of(state.deploy))
