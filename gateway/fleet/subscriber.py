"""One subscription: which apps it has been told of, and which have changed since.

Its queue holds apps, not events. An event is made when the reader is ready for it, from the state at that moment,
so a slow reader gets one event per app and holds nobody up.
"""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import NamedTuple

from gateway.fleet.changes import ChangeFeed
from gateway.fleet.filters import AppFilter
from gateway.fleet.findings import findings_of
from gateway.fleet.lookups import Lookups
from gateway.fleet.view import APP_TYPES, FleetView, place_of
from gateway.model.application import App
from gateway.model.errors import Forbidden, GatewayError
from gateway.model.metadata import Record

_BATCH = 100  # apps judged together, so that a filter on values reads git once for all of them


class EventType(Enum):
    ADDED = "ADDED"
    MODIFIED = "MODIFIED"
    REMOVED = "REMOVED"
    SNAPSHOT_END = "SNAPSHOT_END"
    RESET = "RESET"


class Event(NamedTuple):
    type: EventType
    app_id: str | None = None
    app: App | None = None
    caveat: GatewayError | None = None

    @property
    def cd_app_id(self) -> str | None:
        return self.app_id and f"CdApp:{self.app_id.partition(':')[2]}"


@dataclass(frozen=True)
class Interest:
    """Fields that change often, or with no change of a record. Only those who selected them hear of that."""

    reconciled_at: bool = False
    findings: bool = False
    stale: bool = False


class _Match(Record, frozen=True):
    app: App
    extras: object  # what the reader takes an interest in, besides the record


Matches = dict[str, _Match]


def _current(view: FleetView, id: str) -> App | None:
    place = place_of(id, APP_TYPES)
    try:
        return place and view.app(place)
    except GatewayError:
        return None


class Subscriber:
    def __init__(
        self,
        changes: ChangeFeed,
        fresh_lookups: Callable[[], Lookups],
        where: AppFilter,
        interest: Interest,
        max_queue: int,
    ) -> None:
        self._changes, self._fresh_lookups = changes, fresh_lookups
        self._where, self._interest, self._max_queue = where, interest, max_queue
        self._told: dict[str, object] = {}  # by app id: the extras that the reader last heard
        self._queue: OrderedDict[str, None] = OrderedDict()
        self._overflowed = self._review_due = False
        self._wake = asyncio.Event()

    def app_changed(self, app: App, *, only_reconciled: bool) -> None:
        if self._overflowed or (only_reconciled and not self._interest.reconciled_at):
            return
        self._queue[app.id] = None
        if len(self._queue) > self._max_queue:
            self._queue.clear()
            self._overflowed = True
        self._wake.set()

    def review(self, *, rights_changed: bool) -> None:
        if rights_changed or self._where.reads_upstream or self._interest.findings:
            self._review_due = True
            self._wake.set()

    async def events(self, *, initial: bool) -> AsyncGenerator[Event, None]:
        self._changes.join(self)
        try:
            for event in await self._begin(initial=initial):
                yield event
            while True:
                if not (self._queue or self._overflowed or self._review_due):
                    self._wake.clear()
                    await self._wake.wait()
                for event in await self._catch_up():
                    yield event
        finally:
            self._changes.leave(self)

    async def _begin(self, *, initial: bool) -> Iterable[Event]:
        lookups = self._fresh_lookups()
        matches = await self._describe(lookups, (await self._where.select(lookups, marks_stale=False)).items)
        if not initial:
            self._told = {id: match.extras for id, match in matches.items()}
            return ()
        end = Event(EventType.SNAPSHOT_END, caveat=next(iter(lookups.view.caveats.values()), None))
        return chain(self._tell(matches, matches), [end])

    async def _catch_up(self) -> Iterable[Event]:
        if self._overflowed:
            self._overflowed = False
            self._told = {id: match.extras for id, match in (await self._survey()).items()}
            return [Event(EventType.RESET)]
        if self._review_due:
            self._review_due = False
            matches = await self._survey()
            changed = [id for id, match in matches.items() if id not in self._told or self._told[id] != match.extras]
            return self._tell([*(id for id in self._told if id not in matches), *changed], matches)
        ids = [self._queue.popitem(last=False)[0] for _ in range(min(_BATCH, len(self._queue)))]
        lookups = self._fresh_lookups()
        return self._tell(ids, await self._judge(lookups, [app for id in ids if (app := _current(lookups.view, id))]))

    def _tell(self, ids: Iterable[str], matches: Matches) -> Iterator[Event]:
        for id in ids:
            match = matches.get(id)
            # The reader may have been slow, and the right to the app withdrawn meanwhile.
            current = match and _current(self._fresh_lookups().view, id)
            if match and current:
                if current is match.app:
                    self._queue.pop(id, None)
                known, self._told[id] = id in self._told, match.extras
                yield Event(EventType.MODIFIED if known else EventType.ADDED, id, match.app)
            elif id in self._told:
                del self._told[id]
                yield Event(EventType.REMOVED, id)

    async def _survey(self) -> Matches:
        lookups = self._fresh_lookups()
        try:
            apps = lookups.view.apps(self._where.planes, self._where.within).items
        except Forbidden:
            apps = []
        return await self._judge(lookups, apps)

    async def _judge(self, lookups: Lookups, apps: list[App]) -> Matches:
        """An app in doubt stays as the reader has it: git being down is no reason to say that it left."""
        sifted = await self._where.sift(lookups, apps)
        kept = [app for app in sifted.possible if app.id not in sifted.doubts or app.id in self._told]
        return await self._describe(lookups, kept)

    async def _describe(self, lookups: Lookups, apps: list[App]) -> Matches:
        stale = {plane.name: self._interest.stale and plane.stale for plane in lookups.view.planes}
        if not self._interest.findings:
            return {app.id: _Match(app, stale[app.plane]) for app in apps}
        return {
            app.id: _Match(app, (stale[app.plane], isinstance(found, GatewayError) or found))
            for app, found in zip(apps, await findings_of(lookups, apps), strict=True)
        }
