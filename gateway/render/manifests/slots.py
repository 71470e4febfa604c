"""Shares the renderers between apps, so that an app with long builds does not keep the others waiting."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

LONG_SECONDS = 1.0
_MIN_DEFAULT_CONCURRENCY = 2  # With one renderer, none could be kept for short builds.
_MAX_DEFAULT_CONCURRENCY = 8  # Beyond it, the gateway's own parsing of their output is the limit.
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def default_concurrency() -> int:
    """Return a number of renderers for the cores that this process may use, by its affinity and its cgroup."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # Without a limit, the quota is the word "max".
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return min(max(cores, _MIN_DEFAULT_CONCURRENCY), _MAX_DEFAULT_CONCURRENCY)


class _FairSemaphore:
    """Serves apps in turn. Each app has one place in the queue, however many builds it has waiting."""

    def __init__(self, size: int) -> None:
        self._semaphore = asyncio.Semaphore(size)
        self._places: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def acquire(self, app: Hashable) -> None:
        place = self._places.setdefault(app, asyncio.Lock())
        async with place:
            await self._semaphore.acquire()

    def release(self) -> None:
        self._semaphore.release()

    def is_full(self) -> bool:
        return self._semaphore.locked()

    def others_wait(self, app: Hashable) -> bool:
        return any(other != app and place.locked() for other, place in self._places.items())


class RenderSlots:
    """Runs at most `concurrency` builds at once, and keeps one slot from being held by long ones.

    How long a build takes is known only once it runs. So a long build may use that slot while no other app waits.
    When one does, the build is stopped, and starts again once one of the other slots is free.
    """

    def __init__(self, concurrency: int | None = None) -> None:
        self.concurrency = concurrency or default_concurrency()
        self.threads = ThreadPoolExecutor(self.concurrency, thread_name_prefix="render")
        self._all = _FairSemaphore(self.concurrency)
        self._long = _FairSemaphore(max(1, self.concurrency - 1))

    async def run(self, app: Hashable, build: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run one of an app's builds when its turn comes. `build` must stop when cancelled, and may be called twice."""
        await self._all.acquire(app)
        running = asyncio.create_task(build())
        running.add_done_callback(lambda _: self._all.release())
        try:
            while True:
                await asyncio.wait([running], timeout=LONG_SECONDS)
                if running.done():
                    return running.result()
                if not self._long.is_full():
                    return await self._as_long(app, lambda: running)
                if self._all.others_wait(app):
                    break
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        return await self._as_long(app, lambda: self._in_a_slot(app, build))

    async def _as_long(self, app: Hashable, start: Callable[[], Awaitable[T]]) -> T:
        await self._long.acquire(app)
        try:
            return await start()
        finally:
            self._long.release()

    async def _in_a_slot(self, app: Hashable, build: Callable[[], Coroutine[Any, Any, T]]) -> T:
        await self._all.acquire(app)
        try:
            return await build()
        finally:
            self._all.release()
