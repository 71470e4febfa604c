"""Limits the git processes that talk to remotes, in a way that lets healthy remotes overtake silent ones."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, nullcontext

MAX_NETWORK_JOBS = 256
_MAX_JOBS_PER_HOST = 48
_MAX_RETRIES_PER_HOST = 16
_MAX_NEW_JOBS = 16
_MAX_NEW_JOBS_PER_HOST = 8
_NEW_SECONDS = 1


class _Limit:
    """Allows a few new jobs and many old ones, so that a job which hangs delays the queue for a second at most."""

    def __init__(self, max_new: int, max_total: int) -> None:
        self._new, self._total = asyncio.Semaphore(max_new), asyncio.Semaphore(max_total)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        async with self._total:
            await self._new.acquire()
            with ExitStack() as while_new:  # it releases once, at the timer or at the job's end
                while_new.callback(self._new.release)
                timer = asyncio.get_running_loop().call_later(_NEW_SECONDS, while_new.close)
                while_new.callback(timer.cancel)
                yield


class NetworkSlots:
    """One host gets a fraction of all slots, and its remotes that failed last time get a fraction of the host's."""

    def __init__(self) -> None:
        self._all = _Limit(_MAX_NEW_JOBS, MAX_NETWORK_JOBS)
        self._hosts = defaultdict[str, _Limit](lambda: _Limit(_MAX_NEW_JOBS_PER_HOST, _MAX_JOBS_PER_HOST))
        self._retries = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_MAX_RETRIES_PER_HOST))

    @asynccontextmanager
    async def hold(self, host: str, *, is_retry: bool) -> AsyncIterator[None]:
        async with self._retries[host] if is_retry else nullcontext(), self._hosts[host].hold(), self._all.hold():
            yield
