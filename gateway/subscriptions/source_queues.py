"""Apps that wait for git, in a queue for each set of sources, so that a dead remote holds up only its own."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, KeysView
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from gateway.model.application import App
from gateway.runtime.yielding import LoopYielder

_MAX_LANES = 64
_BATCH = 500


class QueuedApp(NamedTuple):
    app: App
    changed: bool


Batch = dict[str, QueuedApp]  # by app id


@dataclass(slots=True)
class _SourceQueue:
    queued: Batch = field(default_factory=dict)
    in_flight: Batch = field(default_factory=dict)


class SourceQueues:
    """`work` must pass over an app that leaves its batch while it waits: that app has gone, or moved lanes."""

    def __init__(
        self, work: Callable[[Batch], Awaitable[None]], spawn: Callable[[Coroutine[Any, Any, None]], None]
    ) -> None:
        self._work, self._spawn = work, spawn
        self._queues: dict[Hashable, _SourceQueue] = {}
        self._lane_of: dict[str, _SourceQueue] = {}
        self._vacancies = asyncio.Semaphore(_MAX_LANES)
        self._yielder = LoopYielder()  # shared, so that many lanes together take no more than one long job

    def ids(self) -> KeysView[str]:
        return self._lane_of.keys()

    async def add(self, app: App, *, changed: bool) -> None:
        key = (app.app_set_name, *(pinned.source.repo_url for pinned in app.compared))
        if key not in self._queues:
            await self._vacancies.acquire()
            self._queues[key] = _SourceQueue()
            self._spawn(self._drain(key))
        queue = self._queues[key]
        if self._lane_of.get(app.id, queue) is not queue:
            self.discard(app.id)
            changed = True
        earlier = queue.queued.get(app.id)
        queue.queued[app.id] = QueuedApp(app, changed or bool(earlier and earlier.changed))
        self._lane_of[app.id] = queue

    def discard(self, id: str) -> None:
        if queue := self._lane_of.pop(id, None):
            queue.queued.pop(id, None)
            queue.in_flight.pop(id, None)

    async def _drain(self, key: Hashable) -> None:
        queue = self._queues[key]
        while queue.queued:
            await self._yielder.yield_if_due()
            queue.in_flight = {id: queue.queued.pop(id) for id in list(islice(queue.queued, _BATCH))}
            await self._work(queue.in_flight)
            for id in queue.in_flight.keys() - queue.queued.keys():
                del self._lane_of[id]
            queue.in_flight = {}
        del self._queues[key]
        self._vacancies.release()
