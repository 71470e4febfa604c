"""Queues the apps that wait for git, by their sources, so that a dead remote delays only its own apps."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, KeysView
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from gateway.model.application import App
from gateway.subscriptions.work_budget import WorkBudget

_MAX_QUEUES = 64
_BATCH_SIZE = 500


class QueuedApp(NamedTuple):
    app: App
    changed_at: float | None  # None if the app has not changed, and is only being evaluated again


Batch = dict[str, QueuedApp]  # by app id
Spawn = Callable[[Coroutine[None, None, None]], None]


@dataclass(slots=True)
class _SourceQueue:
    queued: Batch = field(default_factory=dict)
    in_flight: Batch = field(default_factory=dict)


class SourceQueues:
    """Calls `work` with batches of apps that have the same sources.

    An app that is deleted or changes its sources is taken out of its batch, even while `work` is waiting.
    """

    def __init__(self, work: Callable[[Batch], Awaitable[None]], spawn: Spawn, budget: WorkBudget) -> None:
        self._work, self._spawn = work, spawn
        self._queues: dict[Hashable, _SourceQueue] = {}
        self._queue_by_app: dict[str, _SourceQueue] = {}
        self._free_queues = asyncio.Semaphore(_MAX_QUEUES)
        self._budget = budget
        self.change_times: OrderedDict[str, float] = OrderedDict()  # of the changed apps in any queue, oldest first

    def ids(self) -> KeysView[str]:
        return self._queue_by_app.keys()

    async def add(self, app: App, changed_at: float | None) -> None:
        key = (app.app_set_name, *(pinned.source.repo_url for pinned in app.compared))
        if key not in self._queues:
            await self._free_queues.acquire()
            self._queues[key] = _SourceQueue()
            self._spawn(self._drain(key))
        queue = self._queues[key]
        if self._queue_by_app.get(app.id, queue) is not queue:
            self.discard(app.id)
            changed_at = changed_at or time.monotonic()
        earlier = queue.queued.get(app.id)
        if earlier and earlier.changed_at:
            changed_at = earlier.changed_at
        if changed_at:
            self.change_times.setdefault(app.id, changed_at)
        queue.queued[app.id] = QueuedApp(app, changed_at)
        self._queue_by_app[app.id] = queue

    def discard(self, id: str) -> None:
        if queue := self._queue_by_app.pop(id, None):
            queue.queued.pop(id, None)
            queue.in_flight.pop(id, None)
            self.change_times.pop(id, None)

    async def _drain(self, key: Hashable) -> None:
        queue = self._queues[key]
        while queue.queued:
            await self._budget.wait()
            queue.in_flight = {id: queue.queued.pop(id) for id in list(islice(queue.queued, _BATCH_SIZE))}
            await self._work(queue.in_flight)
            for id in queue.in_flight:
                self.change_times.pop(id, None)
                queued_again = queue.queued.get(id)
                if queued_again is None:
                    del self._queue_by_app[id]
                elif queued_again.changed_at:
                    self.change_times[id] = queued_again.changed_at
            queue.in_flight = {}
        del self._queues[key]
        self._free_queues.release()
