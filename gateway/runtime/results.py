"""Works on a batch in which each item has a result or an error of its own, so that one bad item costs no other.

Every function here keeps the order of the items, passes on those that are errors already, and shares the event loop.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import TypeVar, cast

from gateway.errors import GatewayError
from gateway.runtime.yielding import LoopYielder, in_chunks

T = TypeVar("T")
K = TypeVar("K")
R = TypeVar("R")
G = TypeVar("G", bound=Hashable)


async def map_each(items: Iterable[T | GatewayError], step: Callable[[T], R]) -> list[R | GatewayError]:
    """Apply `step` to each item. A GatewayError that it raises is that item's result."""
    results: list[R | GatewayError] = []
    yielder = LoopYielder()
    for item in items:
        try:
            results.append(item if isinstance(item, GatewayError) else step(item))
        except GatewayError as error:
            results.append(error.with_traceback(None))
        if yielder.is_due():
            await yielder.yield_if_due()
    return results


async def map_results(
    items: Iterable[T | GatewayError],
    prepare: Callable[[T], K],
    fetch: Callable[[list[K]], Awaitable[Sequence[R | GatewayError]]],
) -> list[R | GatewayError]:
    """Make a key of each item with `prepare`, and `fetch` the results of all the keys with one call."""
    return await fetch_results(await map_each(items, prepare), fetch)


async def fetch_results(
    items: Iterable[K | GatewayError], fetch: Callable[[list[K]], Awaitable[Sequence[R | GatewayError]]]
) -> list[R | GatewayError]:
    """Fetch the results of all the items that are not errors with one call."""
    keys = list(items)
    fetched = iter(await fetch([key for key in keys if not isinstance(key, GatewayError)]))
    return [key if isinstance(key, GatewayError) else next(fetched) for key in keys]


async def by_group(
    fetch: Callable[[G, list[K]], Awaitable[Sequence[R | GatewayError]]], pairs: Sequence[tuple[G, K] | None]
) -> list[R | GatewayError | None]:
    """Call `fetch` once for each group, such as a remote, and for all groups at once.

    Each pair is a group and a key, or None for the result None. An error that `fetch` raises is its whole group's.
    """
    results: list[R | GatewayError | None] = [None] * len(pairs)
    groups: defaultdict[G, dict[int, K]] = defaultdict(dict)
    async for positions in in_chunks(range(len(pairs))):
        for position in positions:
            if pair := pairs[position]:
                groups[pair[0]][position] = pair[1]

    async def fetch_group(group: G, keys: dict[int, K]) -> None:
        try:
            fetched = await fetch(group, list(keys.values()))
        except GatewayError as error:
            fetched = [error.with_traceback(None)] * len(keys)
        for position, result in zip(keys, fetched, strict=True):
            results[position] = result

    await asyncio.gather(*(fetch_group(group, keys) for group, keys in groups.items()))
    return results


async def lookup_by_group(
    fetch: Callable[[G, list[K]], Awaitable[Sequence[R | GatewayError]]], wanted: Iterable[tuple[G, K]]
) -> dict[tuple[G, K], R | GatewayError]:
    """Do as `by_group` for pairs that may repeat, and return the result of each distinct one."""
    pairs = list(dict.fromkeys(wanted))
    results = cast(list[R | GatewayError], await by_group(fetch, pairs))  # No pair is None.
    return dict(zip(pairs, results, strict=True))
