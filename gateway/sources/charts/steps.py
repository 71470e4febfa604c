"""Runs each request to a chart repository once for all who ask, and bounds how long they wait for it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar, cast

from cachetools import TTLCache

from gateway.errors import GatewayError, SourceUnavailable
from gateway.runtime.metrics import count_call
from gateway.runtime.single_flight import SingleFlight
from gateway.sources.charts.repositories import ChartRepository
from gateway.sources.git import GitOptions
from gateway.sources.git.progress import Progress
from gateway.sources.git.slots import NetworkSlots

T = TypeVar("T")

_MAX_FAILURES = 10_000


class Steps:
    """A step that is overdue goes on in the background, and those who ask meanwhile get an error at once."""

    def __init__(self, options: GitOptions) -> None:
        self._options = options
        self._running: SingleFlight[Hashable, object] = SingleFlight()
        self._progress: dict[Hashable, Progress] = {}
        self._failures: TTLCache[Hashable, GatewayError] = TTLCache(_MAX_FAILURES, options.retry_seconds)
        self._slots = NetworkSlots()

    async def run(self, repository: ChartRepository, subject: Hashable, work: Callable[[Progress], Awaitable[T]]) -> T:
        """Return the result of `work`. A failure is remembered briefly, so that a busy page does not flood a server."""
        key = (repository, subject)
        result: object = self._failures.get(key)
        if result is None:
            progress = self._progress.setdefault(key, Progress("reading", repository.url, self._options))
            task = self._running.start(key, lambda: self._attempt(key, repository, progress, work))
            result = await progress.wait_for(task)
        if isinstance(result, GatewayError):
            raise type(result)(*result.args)
        return cast(T, result)

    async def close(self) -> None:
        await self._running.close()

    async def _attempt(
        self, key: Hashable, repository: ChartRepository, progress: Progress, work: Callable[[Progress], Awaitable[T]]
    ) -> T | GatewayError:
        host = repository.url.rpartition("://")[2].partition("/")[0]
        seconds = self._options.timeout_seconds
        try:
            with progress.running():
                async with self._slots.hold(host, is_retry=False), asyncio.timeout(seconds):
                    result = await work(progress)
            count_call("charts", ok=True)
            return result
        except GatewayError as error:
            failure = type(error)(*error.args)  # The original's traceback holds the request, and with it a credential.
        except TimeoutError:
            failure = SourceUnavailable(f"reading {repository.url} took over {seconds:g} s (--git-timeout-seconds)")
        finally:
            del self._progress[key]
        count_call("charts", ok=False)
        self._failures[key] = failure
        return failure
