"""Apps that wait for git, in a queue for each set of sources, so that a dead remote holds up only its own."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, KeysView
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from gateway.model.application import App
from gateway.sources.pacing import Breather

_MOST_LANES = 64
_BATCH = 500


class Waiting(NamedTuple):
    app: App
    changed: bool


Batch = dict[str, Waiting]  # by app id


@dataclass(slots=True)
class _Lane:
    queued: Batch = field(default_factory=dict)
    under_way: Batch = field(default_factory=dict)


class Lanes:
    """`work` must pass over an app that leaves its batch while it waits: that app has gone, or moved lanes."""

    def __init__(
        self, work: Callable[[Batch], Awaitable[None]], spawn: Callable[[Coroutine[Any, Any, None]], None]
    ) -> None:
        self._work, self._spawn = work, spawn
        self._lanes: dict[Hashable, _Lane] = {}
        self._lane_of: dict[str, _Lane] = {}
        self._vacancies = asyncio.Semaphore(_MOST_LANES)
        self._breather = Breather()  # shared, so that many lanes together take no more than one long job

    def ids(self) -> KeysView[str]:
        return self._lane_of.keys()

    async def add(self, app: App, *, changed: bool) -> None:
        key = (app.app_set_name, *(pinned.source.repo_url for pinned in app.compared))
        if key not in self._lanes:
            await self._vacancies.acquire()
            self._lanes[key] = _Lane()
            self._spawn(self._drain(key))
        lane = self._lanes[key]
        if self._lane_of.get(app.id, lane) is not lane:
            self.discard(app.id)
            changed = True
        earlier = lane.queued.get(app.id)
        lane.queued[app.id] = Waiting(app, changed or bool(earlier and earlier.changed))
        self._lane_of[app.id] = lane

    def discard(self, id: str) -> None:
        if lane := self._lane_of.pop(id, None):
            lane.queued.pop(id, None)
            lane.under_way.pop(id, None)

    async def _drain(self, key: Hashable) -> None:
        lane = self._lanes[key]
        while lane.queued:
            await self._breather.breathe()
            lane.under_way = {id: lane.queued.pop(id) for id in list(islice(lane.queued, _BATCH))}
            await self._work(lane.under_way)
            for id in lane.under_way.keys() - lane.queued.keys():
                del self._lane_of[id]
            lane.under_way = {}
        del self._lanes[key]
        self._vacancies.release()
