"""Lets long work share the event loop with other requests."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")


@lru_cache(maxsize=8)
def _yield_lock(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


class LoopYielder:
    """Call `await yielder.yield_if_due()` in a long loop, so that other requests are served meanwhile."""

    SLICE_SECONDS = 0.005

    def __init__(self) -> None:
        self._due = time.perf_counter() + self.SLICE_SECONDS

    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    async def yield_if_due(self) -> None:
        if self.is_due():
            # Long jobs take turns, so a short one waits for one slice however many of them run.
            async with _yield_lock(asyncio.get_running_loop()):
                await asyncio.sleep(0)
            self._due = time.perf_counter() + self.SLICE_SECONDS


async def in_chunks(items: Sequence[T], size: int = 500) -> AsyncIterator[Sequence[T]]:
    """Give the items in chunks and yield to the loop between them, for work too small to check on every item."""
    yielder = LoopYielder()
    for start in range(0, len(items), size):
        if start:
            await yielder.yield_if_due()
        yield items[start : start + size]
