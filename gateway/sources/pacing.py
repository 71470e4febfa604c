"""Waiting between retries, and sharing the event loop during long work."""

import asyncio
import random
import time
from collections.abc import Iterator


def backoff(first: float, longest: float) -> Iterator[float]:
    """Doubling delays, jittered so that replicas do not retry in step."""
    delay = first
    while True:
        yield random.uniform(delay / 2, delay)
        delay = min(delay * 2, longest)


class Breather:
    """Call `await breather.breathe()` in a long loop, so that other requests are served meanwhile."""

    SLICE_SECONDS = 0.005

    def __init__(self) -> None:
        self._due = time.perf_counter() + self.SLICE_SECONDS

    async def breathe(self) -> None:
        if time.perf_counter() >= self._due:
            await asyncio.sleep(0)
            self._due = time.perf_counter() + self.SLICE_SECONDS
