"""Adds to a plane of files the apps and sets that its ApplicationSets and apps of apps would create."""

import asyncio
import logging
from collections.abc import Sequence

from gateway.errors import LimitExceeded
from gateway.fleet.plane import Plane
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.joins.proposals import OpenProposalJoins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.kinds import FeedState, Key, Kind
from gateway.preview.walk import Walked, declared_by

log = logging.getLogger(__name__)

_KINDS: dict[Kind, type[App | AppSet]] = {Kind.APPLICATION: App, Kind.APP_SET: AppSet}
_MOST_REASONS_SHOWN = 3


class Expansion:
    """Owns two further feeds of each kind: what was found, and a gap while anything could not be followed.

    They come after the files' own feed, so an object that is written in the files is served as it is written.
    """

    def __init__(self, fleet: Fleet, plane: Plane, open_joins: OpenProposalJoins, *, shows_reasons: bool) -> None:
        """Without `shows_reasons`, replies only count the reasons, which can name apps that a caller may not see."""
        self._fleet, self._open_joins, self._shows_reasons = fleet, open_joins, shows_reasons
        self._roots: list[App | AppSet] = [*plane.apps.values(), *plane.app_sets.values()]
        self._found = {kind: plane.feed(kind, "expanded") for kind in _KINDS}
        self._gaps = {kind: plane.feed(kind, "not expanded") for kind in _KINDS}
        self._logged: set[str] = set()
        self.heads_moved = asyncio.Event()

    async def expand(self) -> None:
        try:
            walked = await declared_by(self._open_joins(FleetView(self._fleet)), self._roots)
        except LimitExceeded as error:
            walked = Walked([], {}, [f"nothing is added, since {error}"])
        created = [
            change.after.record
            for change in walked.changes
            if change.after and change.owner and not any(each.refusal for each in change.lineage())
        ]
        for kind, record_type in _KINDS.items():
            records: dict[Key, App | AppSet] = {
                (record.namespace, record.name): record for record in created if isinstance(record, record_type)
            }
            self._found[kind].replace(records)
            self._found[kind].report(FeedState.LIVE)
        self._report_gaps(walked.reasons)
        refusals = [f"{each.key} would not be created: {each.refusal}" for each in walked.changes if each.refusal]
        self._log_new([*walked.reasons, *refusals])

    async def follow_heads(self) -> None:
        """Expand again whenever a branch moves, or a repository fails or recovers."""
        while True:
            await self.heads_moved.wait()
            self.heads_moved.clear()
            await self.expand()

    def _report_gaps(self, reasons: Sequence[str]) -> None:
        if not reasons:
            for feed in self._gaps.values():
                feed.report(FeedState.LIVE)
            return
        counted = f"--expand could not follow {len(reasons):,} of the declarations"
        shown = reasons[:_MOST_REASONS_SHOWN] if self._shows_reasons else ()
        details = f" ({'; '.join(shown)})" if shown else ""
        remedy = "; `gitops-gateway doctor` lists all" if len(shown) < len(reasons) else ""
        self._gaps[Kind.APPLICATION].report(FeedState.FAILED, counted + details + remedy)
        self._gaps[Kind.APP_SET].report(FeedState.FAILED, counted)

    def _log_new(self, messages: Sequence[str]) -> None:
        for message in messages:
            if message not in self._logged:
                log.warning("--expand: %s", message)
        self._logged = set(messages)
