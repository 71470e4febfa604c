"""Lets background work use the whole process while nobody calls, and a third of it while somebody does."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf

_QUIET_SECONDS = 0.5  # A page or a command sends its queries one after another.
_SHARE_OF_TIME = 1 / 3
_LONGEST_REST_SECONDS = 10
_CHECK_SECONDS = 0.05


class Pacer:
    """Paces all background jobs together, so that most queries meet none of them and none of them starves."""

    def __init__(self) -> None:
        self._operations = 0
        self._quiet_at = 0.0
        self._rested_at = 0.0

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Mark the block as work for a caller."""
        self._operations += 1
        try:
            yield
        finally:
            self._operations -= 1
            self._quiet_at = time.monotonic() + _QUIET_SECONDS

    @asynccontextmanager
    async def turn(self, paced_until: float = inf) -> AsyncIterator[None]:
        """Run one batch of background work. While there are callers, it first rests for the batches before it.

        Work that must end soon does not rest after the monotonic time `paced_until`.
        """
        await asyncio.sleep(0)  # A batch that finds all it needs in a cache never lets a caller in.
        rested_at = min(self._rested_at, paced_until)
        while self._has_callers() and time.monotonic() < rested_at:
            await asyncio.sleep(_CHECK_SECONDS)
        began_at = time.monotonic()
        worked_before = time.process_time()  # Waiting for a remote costs callers nothing, so it earns no rest.
        try:
            yield
        finally:
            worked = time.process_time() - worked_before
            rested_at = max(self._rested_at, began_at) + worked / _SHARE_OF_TIME
            self._rested_at = min(rested_at, time.monotonic() + _LONGEST_REST_SECONDS) if self._has_callers() else 0

    def _has_callers(self) -> bool:
        return self._operations > 0 or time.monotonic() < self._quiet_at
