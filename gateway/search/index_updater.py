"""Keeps the search index in step with the fleet."""

import asyncio
import logging
from collections.abc import Sequence

from gateway.fleet.plane import Plane, RecordChange
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.joins.joins import OpenJoins
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.search.index import KnownInputs, SearchIndex, carry_over

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.1  # Argo CD reports a commit for one app after another, and they can share one diff.


class IndexUpdater:
    """Carries inputs over as Argo CD reports commits, so that the next search does not have to.

    It does nothing for an app that no search has read.
    """

    def __init__(self, index: SearchIndex, fleet: Fleet, open_joins: OpenJoins) -> None:
        self._index, self._fleet, self._open_joins = index, fleet, open_joins
        self._waiting: dict[str, tuple[KnownInputs, App]] = {}  # by app id
        self._has_work = asyncio.Event()
        fleet.listeners.append(self._records_changed)

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            self._has_work.clear()
            batch, self._waiting = list(self._waiting.values()), {}
            try:
                await carry_over(self._open_joins(FleetView(self._fleet)), batch)
            except Exception:
                log.exception("carrying inputs over a commit failed; the next search tries again")

    def _records_changed(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        for old, new in changes if kind is Kind.APPLICATION else ():
            if new is None:
                self._index.forget(old.id)
                continue
            records = self._index.of(plane.installation.for_object(new))
            if values := records.values.get(new.id):
                values.move_to(new)  # This also frees the old record.
            known = records.inputs.get(new.id)
            if known and known.can_carry_over and known.sources != new.compared:
                self._waiting[new.id] = (known, new)
                self._has_work.set()
