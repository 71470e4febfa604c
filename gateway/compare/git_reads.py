"""Makes one kind of git read for a whole batch of comparisons, with one call for each remote."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from gateway.errors import GatewayError
from gateway.sources.git import Remote

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


async def read_by_remote(
    read: Callable[[Remote, list[K]], Awaitable[Sequence[V | GatewayError]]], wanted: Iterable[tuple[Remote, K]]
) -> dict[tuple[Remote, K], V | GatewayError]:
    keys_by_remote: defaultdict[Remote, list[K]] = defaultdict(list)
    for remote, key in dict.fromkeys(wanted):
        keys_by_remote[remote].append(key)
    results = await asyncio.gather(*(read(remote, keys) for remote, keys in keys_by_remote.items()))
    return {
        (remote, key): result
        for (remote, keys), found in zip(keys_by_remote.items(), results, strict=True)
        for key, result in zip(keys, found, strict=True)
    }
