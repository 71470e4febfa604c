"""Gathers the items that one operation asks for into batches, and stops them when the operation ends."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from aiodataloader import DataLoader

T = TypeVar("T")
R = TypeVar("R")


class Batches:
    def __init__(self) -> None:
        self._loaders: dict[Hashable, DataLoader[Any, Any]] = {}
        self._running: set[asyncio.Task[Any]] = set()
        self._is_stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def load(
        self, kind: Hashable, fetch: Callable[[list[T]], Awaitable[Sequence[R]]], item: T, *, remember: bool = False
    ) -> asyncio.Future[Any]:
        """Add an item to the batch of its `kind` that starts at the event loop's next turn.

        `fetch` gives a result for each item, in order. One that is an exception is raised by that item's future.
        With `remember`, an item that is asked for again gets the same future.
        """
        if kind not in self._loaders:
            self._loaders[kind] = DataLoader(partial(self._run, fetch), cache=remember)
        future: asyncio.Future[Any] = self._loaders[kind].load(item)
        return future

    def get(
        self, fetch: Callable[[list[T]], Awaitable[Sequence[R]]], item: T, *, remember: bool = False
    ) -> asyncio.Future[R]:
        """Do as `load`, with one batch for each `fetch`."""
        return self.load(fetch, fetch, item, remember=remember)

    def stop(self) -> None:
        """Cancel the batches that are still running, since nobody waits for their results."""
        self._is_stopped = True
        for task in self._running:
            task.cancel()
        self._loaders.clear()  # They refer to their owners, so their results would wait for a full garbage collection.

    async def _run(self, fetch: Callable[[list[T]], Awaitable[Sequence[R]]], items: list[T]) -> list[R]:
        task = asyncio.current_task()
        if self._is_stopped or task is None:
            raise asyncio.CancelledError
        self._running.add(task)
        try:
            return list(await fetch(items))
        finally:
            self._running.remove(task)
