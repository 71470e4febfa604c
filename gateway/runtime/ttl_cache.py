"""Caches the results of one kind of read for a short time, and runs each read once for all who ask."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from cachetools import TLRUCache

from gateway.errors import GatewayError
from gateway.runtime.single_flight import SingleFlight

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

FAILURE_SECONDS = 3  # long enough that a busy page does not flood a source that is down


class _Entry(NamedTuple, Generic[V]):
    read: asyncio.Task[V | GatewayError]
    seconds: float  # how long it stays cached
    size: int


class SingleFlightTtlCache(Generic[K, V]):
    """Gives each read as a task, and caches failures too. In both it differs from BatchCache.

    A caller can therefore wait for many reads under one deadline, and use those that finished. The rest run on, and
    serve the next caller. The cached results' `size_of` adds up to at most `size`, and a larger result is not cached.
    """

    def __init__(
        self,
        read: Callable[[K], Awaitable[V]],
        seconds: float,
        size: int,
        size_of: Callable[[V | GatewayError], int] = lambda _: 1,
    ) -> None:
        self._read, self._seconds, self._size_of = read, seconds, size_of
        self._cache = TLRUCache[K, _Entry[V]](
            size, lambda _, entry, now: now + entry.seconds, time.monotonic, lambda entry: entry.size
        )
        self._reads: SingleFlight[K, V | GatewayError] = SingleFlight()
        self.in_flight = self._reads.in_flight

    def find(self, key: K) -> asyncio.Task[V | GatewayError] | None:
        """Return the key's running or cached read, without starting one."""
        entry = self._cache.get(key)
        return entry.read if entry else self.in_flight.get(key)

    def get(self, key: K) -> asyncio.Task[V | GatewayError]:
        """Return the key's read. Await it with `asyncio.wait` or `shield`, since cancelling it fails other callers."""
        return self.find(key) or self._reads.start(key, lambda: self._read_and_cache(key))

    async def _read_and_cache(self, key: K) -> V | GatewayError:
        result: V | GatewayError
        try:
            result, seconds = await self._read(key), self._seconds
        except GatewayError as error:
            error.__context__ = None  # it may hold the request, and with it a credential
            result, seconds = error.with_traceback(None), min(self._seconds, FAILURE_SECONDS)
        size = self._size_of(result)
        if seconds and size <= self._cache.maxsize:
            self._cache[key] = _Entry(self.in_flight[key], seconds, size)
        return result

    async def close(self) -> None:
        await self._reads.close()
