"""Owns the tasks that outlive a request, so that none dies unnoticed or outlives what it works on."""

import asyncio
import logging
from collections.abc import Coroutine
from functools import partial
from typing import Any, Self, TypeVar

from gateway.runtime.pacing import Pacer

log = logging.getLogger(__name__)

T = TypeVar("T")


class BackgroundTasks:
    """Cancels its tasks when it is closed. Give a part of the gateway that closes earlier a child of its own."""

    def __init__(self, parent: "BackgroundTasks | None" = None) -> None:
        self.dead_jobs: list[str] = parent.dead_jobs if parent else []  # by name, those of the whole family
        self.pacer: Pacer = parent.pacer if parent else Pacer()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def start(self, name: str, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a job that nobody waits for. If it raises, that is logged and `/healthz` fails from then on."""
        task = self.own(asyncio.create_task(job, name=name))
        task.add_done_callback(partial(self._report_death, name))
        return task

    def share(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work whose result, or error, goes to whoever awaits it. It goes on if they all give up."""
        return self.own(asyncio.create_task(work))

    def own(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        """Take over a running task, as `share` would have made it."""
        if task not in self._tasks:
            self._tasks.add(task)
            task.add_done_callback(self._forget)
        return task

    async def close(self) -> None:
        while tasks := list(self._tasks):  # A task may start another as it ends.
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Otherwise asyncio logs that nobody retrieved it.

    def _report_death(self, name: str, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            self.dead_jobs.append(name)
            log.error("a background job has died", exc_info=task.exception(), extra={"fields": {"job": name}})
