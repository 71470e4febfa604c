"""Bounds how long a request waits for a remote, while the fetch or listing itself goes on in the background."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from gateway.errors import SourceUnavailable
from gateway.sources.git.options import GitOptions

T = TypeVar("T")


class Progress:
    """Follows one step on one remote, such as fetching it.

    The limits count from the start of the step, not of the request. So a slow remote delays the first requests that
    need it, and later ones get its error at once.
    """

    def __init__(self, step: str, url: str, options: GitOptions) -> None:
        self.step, self._url, self._options = step, url, options
        self._began: float | None = None
        self._silent_since: float | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Mark the whole step, with the time that it spends in a queue."""
        self._began = time.monotonic()
        try:
            yield
        finally:
            self._began = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Mark a part of the step in which the remote is expected to send data."""
        self._silent_since = time.monotonic()
        try:
            yield
        finally:
            self._silent_since = None

    def received_data(self) -> None:
        if self._silent_since is not None:
            self._silent_since = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        """For how long data has been expected, and none has come."""
        return time.monotonic() - self._silent_since if self._silent_since else 0

    async def wait_for(self, task: asyncio.Task[T]) -> T:
        """Return the result of a task that depends on the step. Raises SourceUnavailable if the step is overdue."""
        asked_at = time.monotonic()
        while not task.done():
            await asyncio.wait([task], timeout=self.check(asked_at))
        if task.cancelled():
            raise SourceUnavailable(f"{self.step} {self._url} was cut short: the gateway is stopping")
        return task.result()

    def check(self, asked_at: float) -> float:
        """Raise SourceUnavailable if the step is overdue. Otherwise return the seconds until it can be."""
        now, options = time.monotonic(), self._options
        silent_for = self.silent_seconds
        waited = now - min(asked_at, self._began or now)
        if silent_for >= options.silence_seconds:
            cause = f"has sent nothing for over {options.silence_seconds:g} s"
        elif waited >= options.wait_seconds:
            cause = f"is taking over {options.wait_seconds:.3g} s"
        else:
            return min(options.silence_seconds - silent_for, options.wait_seconds - waited)
        raise SourceUnavailable(
            f"repository {self._url} {cause}; {self.step} it goes on in the background, so ask again later"
        )
