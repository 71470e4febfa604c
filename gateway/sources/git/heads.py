"""Polls the branches and tags of one repository, for as long as someone uses them."""

import asyncio
import logging
import random
import time
from collections.abc import Callable

from cachetools import LRUCache

from gateway.errors import SourceUnavailable
from gateway.runtime.retry import backoff
from gateway.runtime.single_flight import SingleFlight
from gateway.sources.git.records import Head, is_full_id
from gateway.sources.git.repositories import GitResources, Repository
from gateway.sources.git.revisions import resolve

log = logging.getLogger(__name__)

_MIN_GAP_SECONDS = 1  # between polls, however many apps report new commits
_GRACE_SECONDS = 5  # how long the last result still counts as fresh while the next poll runs
_MAX_REVISIONS = 20_000

Target = tuple[str, str]  # a revision, and the prefix of the tags that a version is looked up among


class Heads:
    """Resolves revisions against the last poll. `on_moved` is called when an earlier result may have become wrong."""

    def __init__(self, repository: Repository, resources: GitResources, on_moved: Callable[[], None]) -> None:
        self._repository, self._resources, self._on_moved = repository, resources, on_moved
        self.polling = False
        self._refs: dict[str, str] = {}
        self._tips: frozenset[str] = frozenset()
        self._reported: LRUCache[str, bool] = LRUCache(20_000)
        self._resolved: dict[Target, Head | None] = {}
        self._failure: str | None = None
        self._fresh_until = self._used_at = self._polled_at = self._next_poll_not_before = 0.0
        self._gap = min(_MIN_GAP_SECONDS, resources.options.poll_seconds)
        self._retry_delays = backoff(self._gap, resources.options.poll_seconds)
        # Polls are numbered. At most two exist at once: the one that runs, and the one that waits for its turn.
        self._polls: SingleFlight[int, None] = SingleFlight()
        self._polls_begun = 0
        self._timer: asyncio.Task[None] | None = None

    def known(self, target: Target) -> Head | None:
        """Return the head if it has been resolved before and the last poll is still fresh."""
        self._used_at = now = time.monotonic()
        return self._resolved.get(target) if now < self._fresh_until else None

    async def get(self, target: Target) -> Head | None:
        """Return the head, or None if the repository has no such revision. Raises SourceUnavailable."""
        self._used_at = now = time.monotonic()
        if self._failure is None and now >= self._fresh_until:
            running = None if self._poll_is_waiting else self._polls.in_flight.get(self._polls_begun)
            await self._repository.listing.wait_for(running or self._request_poll())
        head = await self._resolve(target)
        if head is None and time.monotonic() > self._polled_at + self._resources.options.retry_seconds:
            # It may have been pushed since the last poll. The other heads stay known meanwhile.
            await self._repository.listing.wait_for(self._request_poll())
            head = await self._resolve(target)
        return head

    async def get_afresh(self, target: Target) -> Head | None:
        """Like `get`, but by a poll that begins after this call. Calls at the same time share one."""
        self._used_at, self._next_poll_not_before = time.monotonic(), 0
        await self._repository.listing.wait_for(self._request_poll())
        if self._failure is not None:
            raise SourceUnavailable(self._failure)
        revision, _ = target
        if is_full_id(revision):
            return Head(revision, is_branch=False) if revision in self._tips else None
        return await asyncio.to_thread(resolve, self._refs, *target)

    def saw(self, commit: str) -> None:
        """Poll again if an app reports a commit that is new here. The heads are unknown until then."""
        if self.polling and commit not in self._tips and not self._reported.get(commit):
            self._reported[commit] = True
            self._fresh_until = 0
            self._request_poll()

    async def _resolve(self, target: Target) -> Head | None:
        while self._failure is None and target not in self._resolved:
            refs = self._refs
            head = await asyncio.to_thread(resolve, refs, *target)
            if refs is self._refs:
                if len(self._resolved) >= _MAX_REVISIONS:
                    self._resolved = {}
                    self._on_moved()  # a move of the dropped revisions would go unnoticed
                self._resolved[target] = head
        if self._failure is not None:
            raise SourceUnavailable(self._failure)
        return self._resolved[target]

    @property
    def _poll_is_waiting(self) -> bool:
        return self._polls_begun + 1 in self._polls.in_flight

    def _request_poll(self) -> asyncio.Task[None]:
        """Return a poll that has not begun yet, so its result is newer than this call."""
        self.polling = True
        if self._timer:
            self._timer.cancel()
        return self._resources.tasks.own(self._polls.start(self._polls_begun + 1, self._poll_in_turn))

    async def _poll_in_turn(self) -> None:
        if running := self._polls.in_flight.get(self._polls_begun):
            await asyncio.wait([running])
        await asyncio.sleep(max(0, self._next_poll_not_before - time.monotonic()))
        self._polls_begun += 1
        await self._poll()
        self._next_poll_not_before = time.monotonic() + self._gap
        poll_seconds = self._resources.options.poll_seconds
        if self._failure is None:
            self._retry_delays = backoff(self._gap, poll_seconds)
            pause = poll_seconds * random.uniform(0.9, 1)
        else:
            pause = next(self._retry_delays)
        if not self._poll_is_waiting:
            self._timer = self._resources.tasks.start("polling a remote", self._poll_again_or_stop(pause))

    async def _poll_again_or_stop(self, pause: float) -> None:
        await asyncio.sleep(pause)
        self._timer = None
        if time.monotonic() <= self._used_at + self._resources.options.idle_seconds:
            self._request_poll()
            return
        self.polling, self._fresh_until, self._failure = False, 0, None
        self._refs, self._tips, self._resolved = {}, frozenset(), {}
        self._on_moved()  # Whoever caches a result built on these heads would no longer hear of a move.

    async def _poll(self) -> None:
        failed_before, changed = self._failure is not None, False
        try:
            changed = await self._adopt(await self._repository.refs())
            self._failure, self._polled_at = None, time.monotonic()
            if not self._poll_is_waiting:
                self._fresh_until = self._polled_at + self._resources.options.poll_seconds + _GRACE_SECONDS
        except SourceUnavailable as error:
            self._failure, self._fresh_until = str(error), 0
            if not failed_before:
                log.warning("%s", error)
        except Exception:
            log.exception("polling %s failed", self._repository.url)
            self._failure, self._fresh_until = f"polling {self._repository.url} failed: see the gateway's log", 0
        if changed or failed_before != (self._failure is not None):
            self._on_moved()

    async def _adopt(self, refs: dict[str, str]) -> bool:
        """Store a poll's refs, and return whether a revision that was asked for resolves differently with them."""
        if refs == self._refs:
            return False
        resolved: dict[Target, Head | None] = {}
        while pending := self._resolved.keys() - resolved.keys():
            resolved |= await asyncio.to_thread(_resolve_all, refs, pending)
        changed = resolved != self._resolved
        self._reported.update({head.commit: True for head in self._resolved.values() if head})
        self._refs, self._tips, self._resolved = refs, frozenset(refs.values()), resolved
        return changed


def _resolve_all(refs: dict[str, str], targets: set[Target]) -> dict[Target, Head | None]:
    return {target: resolve(refs, *target) for target in targets}
