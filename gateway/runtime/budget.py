"""Bounds what reading one app may take, over all its files together.

A limit for each file is not enough, since an app can have thousands of files that are each just under it.
"""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Executor
from typing import TypeVar

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable

T = TypeVar("T")

# Costs are in about the bytes of memory that the work takes, so one byte of a file costs 1.
MAX_COST = 128 << 20
VALUE_COST = 50
ALIASED_VALUE_COST = 500  # far more than it takes, since a few bytes of YAML can stand for any number of them
MAX_CPU_SECONDS = 20


class TimedOut(SourceUnavailable):
    """Work took too long. It may be endless, or the machine may have been busy."""


class OverBudget(Exception):
    """Ends an app's reading, with `error` as its result.

    It is no GatewayError, so that it is neither taken for a fault of one file nor cached for other apps that share it.
    """

    def __init__(self, error: GatewayError) -> None:
        self.error = error


class Budget:
    """What one app's reading has spent. Whoever does work announces it first, and is stopped if it does not fit."""

    def __init__(self) -> None:
        self.spent = 0
        self.is_cancelled = False
        self._paid: set[Hashable] = set()
        self._cpu_seconds_left: float = MAX_CPU_SECONDS
        self._deadline: float | None = None  # on the clock of the thread that does the work

    def start_over(self) -> None:
        """Forget the costs, for work that will announce them again. The time that it took stays spent."""
        self.spent = 0
        self._paid.clear()

    def require(self, cost: int) -> None:
        """Raise OverBudget unless this much is left."""
        if self.spent + cost > MAX_COST:
            limits = (
                f"{MAX_COST >> 20} MB, {MAX_COST // VALUE_COST:,} values, "
                f"or {MAX_COST // ALIASED_VALUE_COST:,} values that aliases expand to"
            )
            raise OverBudget(InvalidSourceData(f"the app's files together are over the limit of {limits}"))

    def spend(self, cost: int) -> None:
        self.spent += cost
        self.require(0)

    def spend_once(self, key: Hashable, cost: int) -> None:
        """Pay for a shared result, unless it is paid for. An app then costs the same whatever is cached."""
        if key not in self._paid:
            self._paid.add(key)
            self.spend(cost)

    def mark_paid(self, key: Hashable) -> None:
        self._paid.add(key)

    def check_time(self) -> None:
        """Raise OverBudget if the work in a thread has used up its time, or nobody waits for it any more."""
        if self.is_cancelled:
            raise OverBudget(SourceUnavailable("reading the app's files was cancelled"))
        if self._deadline is not None and time.thread_time() > self._deadline:
            raise OverBudget(TimedOut(f"reading the app's files took over {MAX_CPU_SECONDS} s"))

    def timed(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the items, and call `check_time` before each."""
        for item in items:
            self.check_time()
            yield item

    async def run_in_thread(self, work: Callable[[], T], threads: Executor | None = None) -> T:
        """Run work that calls `check_time`. If the caller is cancelled, stop the work and wait until it has stopped."""
        running = asyncio.get_running_loop().run_in_executor(threads, self._within_time, work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self.is_cancelled = True
            await asyncio.gather(running, return_exceptions=True)
            raise

    def _within_time(self, work: Callable[[], T]) -> T:
        self._deadline = time.thread_time() + self._cpu_seconds_left
        try:
            self.check_time()
            return work()
        finally:
            self._cpu_seconds_left = self._deadline - time.thread_time()
            self._deadline = None
