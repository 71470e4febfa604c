"""A bounded cache whose misses are fetched in batches, once however many ask."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from enum import Enum
from typing import Generic, TypeVar

from cachetools import Cache

from gateway.model.errors import GatewayError, SourceUnavailable
from gateway.sources.pacing import in_slices

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Miss(Enum):
    MISS = "miss"


MISS = Miss.MISS


class BatchCache(Generic[K, V]):
    """`fetch` gives one result per key, in order. A GatewayError, returned or raised, is the result of its keys.

    SourceUnavailable is not kept, since the next try may succeed.
    """

    def __init__(
        self,
        fetch: Callable[[list[K]], Awaitable[Sequence[V | GatewayError]]],
        kept: Cache[K, V | GatewayError],
    ) -> None:
        self._fetch = fetch
        self.kept = kept
        self._under_way: dict[K, asyncio.Task[dict[K, V | GatewayError]]] = {}

    def peek(self, key: K) -> V | GatewayError | Miss:
        try:
            return self.kept[key]
        except KeyError:
            return MISS

    async def get(self, key: K) -> V:
        (result,) = await self.get_many([key])
        if isinstance(result, GatewayError):
            raise result.with_traceback(None)
        return result

    async def get_many(self, keys: Iterable[K]) -> list[V | GatewayError]:
        keys = list(keys)
        found: dict[K, V | GatewayError] = {}
        async for share in in_slices(keys):
            found |= {key: result for key in share if (result := self.peek(key)) is not MISS}
        wanted = [key for key in dict.fromkeys(keys) if key not in found]
        if new := [key for key in wanted if key not in self._under_way]:
            self._under_way.update(dict.fromkeys(new, asyncio.create_task(self._load(new))))
        for task in {self._under_way[key] for key in wanted}:
            # Shielded: one caller giving up must not cancel the fetch for the others.
            found |= await asyncio.shield(task)
        return [found[key] for key in keys]

    async def _load(self, keys: list[K]) -> dict[K, V | GatewayError]:
        try:
            try:
                results = dict(zip(keys, await self._fetch(keys), strict=True))
            except GatewayError as error:
                results = dict.fromkeys(keys, error.with_traceback(None))
            async for share in in_slices(list(results.items())):
                for key, result in share:
                    if not isinstance(result, SourceUnavailable) and self.kept.getsizeof(result) <= self.kept.maxsize:
                        self.kept[key] = result
            return results
        finally:
            for key in keys:
                del self._under_way[key]
