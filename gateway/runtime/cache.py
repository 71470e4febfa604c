"""A bounded cache whose misses are fetched in batches, once however many ask."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from enum import Enum
from typing import Generic, TypeVar

from cachetools import Cache

from gateway.errors import GatewayError, SourceUnavailable
from gateway.runtime.single_flight import SingleFlight
from gateway.runtime.yielding import in_chunks

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Miss(Enum):
    """Marks a key that is not cached, since None can be a cached value."""

    MISS = "miss"


MISS = Miss.MISS


class BatchCache(Generic[K, V]):
    """Serves keys from `cache`, and passes the rest to `fetch`, which gives one result per key, in order.

    A GatewayError that `fetch` returns or raises is the result of its keys. SourceUnavailable is not cached, since the
    next try may succeed. Keys for which `group_of` differs are fetched apart, so that whoever asks for one group never
    waits for another group's slow source. A value for which `lifetime_of` gives a number of seconds is dropped after
    that time, by a timer, so that a hit needs no look at the clock. A fetch goes on when all who asked for it have
    given up, so that their next try finds it done, unless `stops_unwanted_work` is set. With `max_batch`, more keys
    than that are fetched in parts, one after another, which bounds what a fetch holds while it works.
    """

    def __init__(
        self,
        fetch: Callable[[list[K]], Awaitable[Sequence[V | GatewayError]]],
        cache: Cache[K, V | GatewayError],
        group_of: Callable[[K], Hashable] = lambda _: None,
        lifetime_of: Callable[[V], float | None] = lambda _: None,
        *,
        stops_unwanted_work: bool = False,
        max_batch: int = sys.maxsize,
    ) -> None:
        self._stops_unwanted_work, self._max_batch = stops_unwanted_work, max_batch
        self._fetch = fetch
        self.cache = cache
        self._group_of, self._lifetime_of = group_of, lifetime_of
        self._loads: SingleFlight[K, dict[K, V | GatewayError]] = SingleFlight()

    def peek(self, key: K) -> V | GatewayError | Miss:
        """Return the cached result, or MISS. Nothing is fetched."""
        try:
            return self.cache[key]
        except KeyError:
            return MISS

    async def get(self, key: K) -> V:
        """Return one key's value, or raise its error."""
        (result,) = await self.get_many([key])
        if isinstance(result, GatewayError):
            raise result.with_traceback(None)
        return result

    async def get_many(self, keys: Iterable[K]) -> list[V | GatewayError]:
        """Return each key's value or error, in order."""
        keys = list(keys)
        found: dict[K, V | GatewayError] = {}
        missing: defaultdict[Hashable, dict[K, None]] = defaultdict(dict)
        async for chunk in in_chunks(keys):
            for key in chunk:
                result = self.peek(key)
                if result is MISS:
                    missing[self._group_of(key)][key] = None
                else:
                    found[key] = result
        tasks = {task for group in missing.values() for task in self._loads.start_batch(group, self._load)}
        with self._loads.wanting(tasks) if self._stops_unwanted_work else nullcontext():
            for task in tasks:
                found |= await asyncio.shield(task)
        return [found[key] for key in keys]

    async def close(self) -> None:
        """Cancel the running fetches and wait for them to end."""
        await self._loads.close()

    async def _load(self, keys: list[K]) -> dict[K, V | GatewayError]:
        results: dict[K, V | GatewayError] = {}
        for start in range(0, len(keys), self._max_batch):
            results |= await self._load_part(keys[start : start + self._max_batch])
        return results

    async def _load_part(self, keys: list[K]) -> dict[K, V | GatewayError]:
        try:
            results = dict(zip(keys, await self._fetch(keys), strict=True))
        except GatewayError as error:
            results = dict.fromkeys(keys, error.with_traceback(None))
        async for chunk in in_chunks(list(results.items())):
            for key, result in chunk:
                if not isinstance(result, SourceUnavailable) and self.cache.getsizeof(result) <= self.cache.maxsize:
                    self.cache[key] = result
                    seconds = None if isinstance(result, GatewayError) else self._lifetime_of(result)
                    if seconds is not None:
                        asyncio.get_running_loop().call_later(seconds, self.cache.pop, key, None)
        return results
