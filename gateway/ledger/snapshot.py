"""Fills a temporary ledger from the fleet, with only the apps that queries ask about.

An app's rows depend on no other app, so an answer is the same as if the whole fleet had been recorded. Only the
order of different apps' events within one second may differ.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import islice

from gateway.fleet.palette.matching import apps_matching, best_match, matches_of
from gateway.fleet.plane import Plane
from gateway.fleet.store import Fleet
from gateway.ledger.cluster_identity import Transactions
from gateway.ledger.counterparts import CounterpartObservation
from gateway.ledger.metadata import MetadataReader
from gateway.ledger.observations import Arrival, Observation
from gateway.ledger.records import AppIdentity, ProjectKey
from gateway.ledger.redaction import Redactor
from gateway.ledger.scope import LedgerScope
from gateway.ledger.sql import counterparts
from gateway.ledger.sql.streams import StreamKey, mark_watched, open_stream
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp
from gateway.runtime.yielding import in_chunks

_APPS_AT_ONCE = 200

RecordObservations = Callable[[Iterable[Observation]], Awaitable[None]]


class Snapshot:
    """The fleet's apps as they were when it was made. Each is recorded as seen at `now`, whenever it is asked for."""

    def __init__(
        self, fleet: Fleet, now: int, redactor: Redactor, record: RecordObservations, write: Transactions
    ) -> None:
        self._now, self._record, self._write = now, record, write
        self._planes = [plane for plane in fleet.planes.values() if plane.apps]
        self._palette_planes = [plane for plane in self._planes if not plane.availability[Kind.PALETTE_APP].stale]
        self._metadata = {plane.name: MetadataReader(redactor, plane.installation.clusters) for plane in self._planes}
        self._turn = asyncio.Lock()
        self.unrecorded = {app.id: app for plane in self._planes for app in plane.apps.values()}

    async def start_empty(self) -> None:
        """Mark the planes as watched, so that coverage does not depend on which apps have been recorded."""
        for plane in self._planes:
            stream = await self._write(partial(open_stream, key=StreamKey(plane.name)))
            await self._write(partial(mark_watched, stream=stream, times=[self._now]))
        for plane in self._palette_planes:
            await self._write_counterparts(plane, [], self._now)

    async def record_all(self, palette_past: Sequence[tuple[int, PaletteApp]]) -> None:
        """Record every app, then the earlier states of Palette Applications, oldest first, and the present ones."""
        apps = list(self.unrecorded.values())
        await self._record(map(self._observation, apps))
        for plane in self._palette_planes:
            past = [(at, item) for at, item in palette_past if item.plane == plane.name]
            earlier = [
                CounterpartObservation.of(plane, app, item, at)
                for at, item in past
                for app in apps_matching(plane, item)
            ]
            if earlier:
                await self._write_counterparts(plane, earlier, past[0][0])
            await self._write_counterparts(plane, self._counterparts(plane, apps), self._now)
        self.unrecorded.clear()

    async def record(self, app_ids: Iterable[str]) -> None:
        """Record those of the apps that are not yet recorded. Calls take turns, so a few apps never wait for many."""
        remaining = iter(app_ids)
        while some_ids := list(islice(remaining, _APPS_AT_ONCE)):
            async with self._turn:
                await self._record_apps([self.unrecorded[id] for id in some_ids if id in self.unrecorded])

    async def find_unrecorded(self, scope: LedgerScope, passes_tests: Callable[[AppIdentity], bool]) -> list[App]:
        """Find the apps that the scope would match once they are recorded."""
        found: list[App] = []
        async for chunk in in_chunks(list(self.unrecorded.values())):
            named = (app for app in chunk if scope.names is None or app.name in scope.names)
            for app in named:
                identity = self._identity(app)
                if scope.admits_place(identity) and passes_tests(identity):
                    found.append(app)
        return found

    def _identity(self, app: App) -> AppIdentity:
        """Return the identity that the app will get, without the numbers that the ledger gives out."""
        project_key = ProjectKey(0, app.plane, app.namespace, app.project)
        metadata = self._metadata[app.plane].read(self._observation(app))
        return AppIdentity(0, 0, project_key, app.name, app.uid, app.destination, metadata)

    def _observation(self, app: App) -> Observation:
        return Observation(app, self._now, Arrival.LISTED)

    async def _record_apps(self, apps: Sequence[App]) -> None:
        await self._record(map(self._observation, apps))
        for plane in self._palette_planes:
            if first_seen := [each._replace(is_first=True) for each in self._counterparts(plane, apps)]:
                await self._write_counterparts(plane, first_seen, self._now)
        for app in apps:
            del self.unrecorded[app.id]

    def _counterparts(self, plane: Plane, apps: Iterable[App]) -> list[CounterpartObservation]:
        matched = ((app, best_match(matches_of(plane, app))) for app in apps if app.plane == plane.name)
        return [CounterpartObservation.of(plane, app, item, self._now) for app, item in matched if item]

    async def _write_counterparts(self, plane: Plane, observed: Sequence[CounterpartObservation], until: int) -> None:
        stream = await self._write(partial(open_stream, key=StreamKey(plane.name)))
        await self._write(partial(counterparts.record, stream=stream, observations=observed, watched_until=until))
