"""Runs a piece of work once for all who ask for it at the same time. Every shared fetch is built on this."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class SingleFlight(Generic[K, V]):
    """Holds at most one running task for each key, and remembers nothing once the task has ended.

    Await its tasks through `run`, `asyncio.shield` or `asyncio.wait`, so that a caller who gives up does not cancel
    the work for the others.
    """

    def __init__(self) -> None:
        self.in_flight: dict[K, asyncio.Task[V]] = {}
        self._waiters = Counter[asyncio.Task[V]]()

    async def run(self, key: K, work: Callable[[], Coroutine[Any, Any, V]]) -> V:
        """Wait for the key's task, starting `work` if there is none."""
        return await asyncio.shield(self.start(key, work))

    def start(self, key: K, work: Callable[[], Coroutine[Any, Any, V]]) -> asyncio.Task[V]:
        """Return the key's task, starting `work` if there is none."""
        (task,) = self.start_batch([key], lambda _: work())
        return task

    def start_batch(
        self, keys: Collection[K], work: Callable[[list[K]], Coroutine[Any, Any, V]]
    ) -> set[asyncio.Task[V]]:
        """Return the tasks of all the keys. Those that have none share one new call of `work`."""
        new_keys = [key for key in keys if key not in self.in_flight or self.in_flight[key].cancelling()]
        if new_keys:
            task = asyncio.create_task(self._run_batch(new_keys, work))
            self.in_flight.update(dict.fromkeys(new_keys, task))
        return {self.in_flight[key] for key in keys}

    @contextmanager
    def wanting(self, tasks: Collection[asyncio.Task[V]]) -> Iterator[None]:
        """Count the caller as waiting for the tasks, and cancel each when its last waiter leaves."""
        self._waiters.update(tasks)
        try:
            yield
        finally:
            self._waiters -= Counter(tasks)
            for task in tasks:
                if task not in self._waiters:
                    task.cancel()

    async def close(self) -> None:
        """Cancel all running work and wait for it to end."""
        tasks = set(self.in_flight.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.in_flight.clear()  # a task that is cancelled before its first step never reaches its `finally`

    async def _run_batch(self, keys: list[K], work: Callable[[list[K]], Coroutine[Any, Any, V]]) -> V:
        try:
            return await work(keys)
        finally:
            for key in keys:
                if self.in_flight.get(key) is asyncio.current_task():  # A cancelled task may have been replaced.
                    del self.in_flight[key]
