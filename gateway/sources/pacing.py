"""Waiting between retries, and sharing the event loop during long work."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")


def backoff(first: float, longest: float) -> Iterator[float]:
    """Doubling delays, jittered so that replicas do not retry in step."""
    delay = first
    while True:
        yield random.uniform(delay / 2, delay)
        delay = min(delay * 2, longest)


@lru_cache(maxsize=8)
def _turns(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


class Breather:
    """Call `await breather.breathe()` in a long loop, so that other requests are served meanwhile."""

    SLICE_SECONDS = 0.005

    def __init__(self) -> None:
        self._due = time.perf_counter() + self.SLICE_SECONDS

    async def breathe(self) -> None:
        if time.perf_counter() >= self._due:
            # Long jobs take turns, so a short one waits for one slice however many of them run.
            async with _turns(asyncio.get_running_loop()):
                await asyncio.sleep(0)
            self._due = time.perf_counter() + self.SLICE_SECONDS


async def in_slices(items: Sequence[T], size: int = 500) -> AsyncIterator[Sequence[T]]:
    """For work on each item too small to be worth a `breathe` of its own."""
    breather = Breather()
    for start in range(0, len(items), size):
        if start:
            await breather.breathe()
        yield items[start : start + size]
