"""Recent results of one kind of read, shared by all who ask."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from cachetools import TLRUCache

from gateway.errors import GatewayError

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

FAILURE_SECONDS = 3  # long enough that a busy page does not hammer a Palette that is down


class SingleFlightTtlCache(Generic[K, V]):
    """Unlike BatchCache, it remembers failures, and hands out each read as a future.

    So a caller can wait for many under one deadline and keep those that made it, while the rest run on for the next.
    """

    def __init__(self, read: Callable[[K], Awaitable[V]], seconds: float, size: int) -> None:
        def kept_until(key: K, done: asyncio.Task[V | GatewayError], now: float) -> float:
            return now + (min(seconds, FAILURE_SECONDS) if isinstance(done.result(), GatewayError) else seconds)

        self._read = read
        self._kept = TLRUCache[K, asyncio.Task[V | GatewayError]](size, kept_until, time.monotonic)
        self.in_flight: dict[K, asyncio.Task[V | GatewayError]] = {}

    def find(self, key: K) -> asyncio.Task[V | GatewayError] | None:
        return self.in_flight.get(key) or self._kept.get(key)

    def get(self, key: K) -> asyncio.Task[V | GatewayError]:
        """Await it with `asyncio.wait` or `shield` only: cancelling it would fail the others who wait."""
        task = self.find(key)
        if task is None:
            task = self.in_flight[key] = asyncio.create_task(self._outcome(key))
            task.add_done_callback(lambda done: self._keep(key, done))
        return task

    async def _outcome(self, key: K) -> V | GatewayError:
        try:
            return await self._read(key)
        except GatewayError as error:
            error.__context__ = None  # it may hold the request, and so the key
            return error.with_traceback(None)

    def _keep(self, key: K, done: asyncio.Task[V | GatewayError]) -> None:
        del self.in_flight[key]
        if not done.cancelled() and done.exception() is None:
            self._kept[key] = done

    async def close(self) -> None:
        tasks = list(self.in_flight.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
