"""Polling the heads of one repository."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress

from cachetools import LRUCache

from gateway.errors import SourceUnavailable
from gateway.runtime.retry import backoff
from gateway.sources.git.records import Head
from gateway.sources.git.repositories import GitResources, Repository
from gateway.sources.git.revisions import resolve

log = logging.getLogger(__name__)

_LEAST_GAP_SECONDS = 1  # between polls, however many apps report new commits
_GRACE_SECONDS = 5  # how long the last answer still counts while the next poll is under way
_MAX_REVISIONS = 20_000


class Heads:
    def __init__(self, repository: Repository, resources: GitResources, moved: Callable[[], None]) -> None:
        self._repository, self._resources, self._moved = repository, resources, moved
        self.polling = False
        self._refs: dict[str, str] = {}
        self._tips: frozenset[str] = frozenset()
        self._reported: LRUCache[str, bool] = LRUCache(20_000)
        self._resolved: dict[str, Head | None] = {}
        self._failure: str | None = None
        self._fresh_until = self._used_at = self._polled_at = 0.0
        self._wanted = asyncio.Event()  # someone needs a poll that has not begun yet
        self._in_flight: asyncio.Event | None = None
        self._next = asyncio.Event()

    def known(self, revision: str) -> Head | None:
        self._used_at = now = time.monotonic()
        return self._resolved.get(revision) if now < self._fresh_until else None

    async def get(self, revision: str) -> Head | None:
        """None if the repository has no such revision. Raises SourceUnavailable."""
        self._used_at = now = time.monotonic()
        if not self.polling:
            self.polling = True
            self._resources.spawn(self._keep_polling())
        if self._failure is None and now >= self._fresh_until:
            await (self._in_flight if self._in_flight and not self._wanted.is_set() else self._next).wait()
        head = await self._resolve(revision)
        if head is None and time.monotonic() > self._polled_at + self._resources.options.retry_seconds:
            self._wanted.set()  # It may have been pushed since. The other heads stay known meanwhile.
            await self._next.wait()
            head = await self._resolve(revision)
        return head

    async def _resolve(self, revision: str) -> Head | None:
        while self._failure is None and revision not in self._resolved:
            refs = self._refs
            head = await asyncio.to_thread(resolve, refs, revision)
            if refs is self._refs:
                if len(self._resolved) >= _MAX_REVISIONS:
                    self._resolved = {}
                    self._moved()  # they are no longer watched
                self._resolved[revision] = head
        if self._failure is not None:
            raise SourceUnavailable(self._failure)
        return self._resolved[revision]

    def saw(self, commit: str) -> None:
        if self.polling and commit not in self._tips and not self._reported.get(commit):
            self._reported[commit] = True
            self._fresh_until = 0
            self._wanted.set()

    async def _keep_polling(self) -> None:
        options = self._resources.options
        gap = min(_LEAST_GAP_SECONDS, options.poll_seconds)
        delays = backoff(gap, options.poll_seconds)
        try:
            while True:
                await self._poll()
                if self._failure is None:
                    delays = backoff(gap, options.poll_seconds)
                pause = options.poll_seconds * random.uniform(0.9, 1) if self._failure is None else next(delays)
                await asyncio.sleep(gap)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), max(pause - gap, 0))
                is_idle = time.monotonic() > self._used_at + options.idle_seconds
                if is_idle and not self._wanted.is_set():
                    break
        except asyncio.CancelledError:
            self._failure = f"the heads of {self._repository.url} are not known: the gateway is stopping"
            self._next.set()
            raise
        finally:
            self.polling, self._fresh_until = False, 0
        self._refs, self._tips, self._resolved, self._failure = {}, frozenset(), {}, None
        self._moved()  # Whoever keeps an answer built on these heads would no longer hear of a move.

    async def _poll(self) -> None:
        done = self._in_flight = self._next
        self._next = asyncio.Event()
        self._wanted.clear()
        failed_before, changed = self._failure is not None, False
        try:
            changed = await self._adopt(await self._repository.refs())
            self._failure, self._polled_at = None, time.monotonic()
            if not self._wanted.is_set():
                self._fresh_until = self._polled_at + self._resources.options.poll_seconds + _GRACE_SECONDS
        except SourceUnavailable as error:
            self._failure, self._fresh_until = str(error), 0
            if not failed_before:
                log.warning("%s", error)
        except Exception:
            log.exception("polling %s failed", self._repository.url)
            self._failure, self._fresh_until = f"polling {self._repository.url} failed: see the gateway's log", 0
        finally:
            self._in_flight = None
            done.set()
        if changed or failed_before != (self._failure is not None):
            self._moved()

    async def _adopt(self, refs: dict[str, str]) -> bool:
        """Whether a revision that was asked for now resolves differently."""
        if refs == self._refs:
            return False
        resolved: dict[str, Head | None] = {}
        while pending := self._resolved.keys() - resolved.keys():
            resolved |= await asyncio.to_thread(_resolve_all, refs, pending)
        changed = resolved != self._resolved
        self._reported.update({head.commit: True for head in self._resolved.values() if head})
        self._refs, self._tips, self._resolved = refs, frozenset(refs.values()), resolved
        return changed


def _resolve_all(refs: dict[str, str], revisions: set[str]) -> dict[str, Head | None]:
    return {revision: resolve(refs, revision) for revision in revisions}
