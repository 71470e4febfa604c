"""Interrupts the requests that are still running when the gateway has to stop, so that each gets a proper error."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.errors import SourceUnavailable


class Interrupted(SourceUnavailable):
    def __init__(self, *, may_have_written: bool = False) -> None:
        advice = "the mutation may have taken effect, so check first" if may_have_written else "send the request again"
        super().__init__(f"this replica is shutting down; {advice}")


class Shutdown:
    def __init__(self) -> None:
        self._running: set[asyncio.Timeout] = set()
        self._interrupted = False

    def interrupt(self) -> None:
        self._interrupted = True
        while self._running:
            self._running.pop().reschedule(0)

    @asynccontextmanager
    async def interruptible(self, *, writes: bool = False) -> AsyncIterator[None]:
        """Cancel the block and raise Interrupted when `interrupt` is called, or refuse to start if it has been."""
        if self._interrupted:
            raise Interrupted
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self._running.add(timeout)
                yield
        except TimeoutError:
            if timeout.expired():
                raise Interrupted(may_have_written=writes) from None
            raise
        finally:
            self._running.discard(timeout)
