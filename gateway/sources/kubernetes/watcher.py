"""Keeps one feed up to date by listing and watching, and reports to it when that fails."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from gateway.errors import SourceUnavailable
from gateway.model.kinds import Feed, FeedState, Key, Kind
from gateway.runtime.retry import backoff
from gateway.sources.kubernetes.backlog import Backlog
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.direct_reads import DirectReads
from gateway.sources.kubernetes.discovery import Discovery, Resource
from gateway.sources.kubernetes.errors import MAX_BUSY_ATTEMPTS, ApiStatusError
from gateway.sources.kubernetes.list_watch import Collection, RelistRequired, WatchEvent
from gateway.sources.kubernetes.options import WatchOptions

log = logging.getLogger(__name__)

_HEALTHY_STATES = (FeedState.LIVE, FeedState.NOT_SERVED)
_ACCESS_KINDS = (Kind.CONFIG_MAP, Kind.PROJECT, Kind.SECRET)  # an old copy of these keeps withdrawn access alive
_BUSY_WATCH_CHANGES = 3  # a watch with fewer in a probe interval is not worth a request to check its backlog
_SETTLE_SECONDS = 0.3  # a watch from an expired version first answers 200, and only then sends its error


@dataclass(frozen=True)
class WatchTarget:
    kind: Kind
    group: str
    namespace: str | None = None
    name: str | None = None
    label_selector: str | None = None

    @property
    def selectors(self) -> Mapping[str, str]:
        named = {"fieldSelector": f"metadata.name={self.name}"} if self.name else {}
        return named | ({"labelSelector": self.label_selector} if self.label_selector else {})

    def covers(self, namespace: str, name: str) -> bool:
        return self.namespace in (None, namespace) and self.name in (None, name)


@dataclass(frozen=True)
class WatchContext:
    """What the watchers of one cluster share."""

    name: str
    client: Client
    discovery: Discovery
    options: WatchOptions
    logged_errors: dict[WatchTarget, str] = field(default_factory=dict)


class WatchListener(Protocol):
    """Hears of every version that a watcher passes, which a Feed does not."""

    def listed(self, version: str) -> None:
        """Note that the watcher has jumped to this version, past any number of changes."""

    def watched(self, after: str, event: WatchEvent, *, is_current: bool) -> None:
        """Take the change or bookmark that follows version `after`. It is not current if it is known to be late."""


class Watcher:
    def __init__(self, context: WatchContext, target: WatchTarget, feed: Feed) -> None:
        self.target = target
        self.resource: Resource | None = None
        self.keys: set[Key] = set()
        self._context, self._options, self._feed = context, context.options, feed
        self._plural = target.kind.value.plural
        self._state = FeedState.LOADING
        self._backlog = Backlog(self._options.max_backlog)
        self._is_stale_from_backlog = False
        self._loaded = asyncio.Event()
        self._woken = asyncio.Event()  # ends a `_pause` early
        self._version = ""  # of the last list or event that the feed was given
        self._direct_reads = DirectReads()
        self._watching: asyncio.Timeout | None = None  # making it expire ends the open watch
        self._interruption = ""
        self._listener: WatchListener | None = None
        self._allowed_at = time.monotonic()  # Kubernetes has denied every request since then
        self._busy_replies = 0
        self._retry_delays = backoff(self._options.first_retry, self._options.longest_retry)

    @property
    def is_watching(self) -> bool:
        return self._watching is not None

    @property
    def state(self) -> FeedState:
        return self._state

    @property
    def collection(self) -> Collection | None:
        return self._collection(self.resource) if self.resource else None

    def listen(self, listener: WatchListener) -> None:
        self._listener = listener
        if self._loaded.is_set():
            listener.listed(self._version)

    async def run(self) -> None:
        """List, then watch from the list's version, and list again whenever the watch cannot resume."""
        while True:
            collection = await self._list_until_loaded()
            self._backlog = Backlog(self._options.max_backlog)
            async with asyncio.TaskGroup() as tasks:
                measuring = tasks.create_task(self._measure_backlog(collection))
                await self._watch_while_resumable(collection)
                measuring.cancel()

    def interrupt(self, reason: str) -> None:
        """Give up the open watch, whose connection is no longer trusted. It resumes from the same version."""
        if self._watching:
            self._watching.reschedule(0)
            self._watching, self._interruption = None, reason
            self._report_error(reason)

    async def catch_up(self, key: Key, timeout: float) -> None:
        """Read one object now, without waiting for its event. If that fails, the feed turns STALE."""
        if self._state in (FeedState.FORBIDDEN, FeedState.FAILED):
            return  # the feed already answers with an error
        try:
            async with asyncio.timeout(timeout):
                await self._read_now(key)
        except (SourceUnavailable, TimeoutError, ValueError) as error:
            step = f"Plane {self._context.name}: confirming a write to {self._plural}"
            log.warning("%s: %s: %s", step, "/".join(filter(None, key)), str(error) or "no answer in time")
            reason = f"{step} failed"  # every caller can read this, and the cause may name the object
            if self._watching:
                self.interrupt(reason)
            elif self._loaded.is_set():
                self._report_error(reason)

    async def _read_now(self, key: Key) -> None:
        if self._state is FeedState.NOT_SERVED:  # the write may have installed the kind
            if not await self._discover(max_age=0):
                return
            self._woken.set()
        await self._loaded.wait()
        if self.resource is None:
            return
        if not self.resource.namespaced:
            key = ("", key[1])
        event = await self._collection(self.resource).read(key)
        if self._direct_reads.add(key, event, watched_version=self._version):
            self._put(key, event.record)

    async def _list_until_loaded(self) -> Collection:
        while True:
            try:
                with self._log_internal_errors():
                    collection = await self._list()
            except SourceUnavailable as error:
                if self._denied_too_long(error):
                    self._drop_records()
                await self._report_and_wait(error)
                continue
            if collection:
                return collection
            await self._pause(self._options.discovery_interval)

    async def _list(self) -> Collection | None:
        """Replace the feed's records with a new list. Return None if the cluster does not serve the kind."""
        is_routine_check = self._state is FeedState.NOT_SERVED and not self._woken.is_set()
        self._woken.clear()
        max_age = self._options.discovery_interval / 2 if is_routine_check else self._options.first_retry
        self.resource = await self._discover(max_age)
        self._direct_reads = DirectReads()
        if self.resource is None:
            if self._state is not FeedState.NOT_SERVED:
                self._drop_records()
            self._report(FeedState.NOT_SERVED, f"The cluster does not serve {self._plural}.{self.target.group}")
            return None
        if self._state is FeedState.NOT_SERVED:
            self._report(FeedState.LOADING)

        collection = self._collection(self.resource)
        self._version, records = await collection.list(self._feed.progress, not_before=self._version)
        self._direct_reads.drop_through(self._version)
        self._direct_reads.apply_to(records)
        self.keys = set(records)
        self._allowed_at = time.monotonic()
        self._feed.replace(records)
        self._loaded.set()
        if self._listener:
            self._listener.listed(self._version)
        return collection

    async def _watch_while_resumable(self, collection: Collection) -> None:
        """Watch, and resume from the last version after each error. Return when only a new list will do."""
        is_resuming = False
        while True:
            started = time.monotonic()
            try:
                with self._log_internal_errors():
                    if is_resuming:
                        await collection.check_not_restored(self._version)
                    while True:
                        await self._watch(collection)
            except SourceUnavailable as error:
                if self._state is FeedState.LIVE and time.monotonic() - started > self._options.longest_retry:
                    self._retry_delays = backoff(self._options.first_retry, self._options.longest_retry)
                # 410 means that the version has expired, and 404 that the kind may have been removed.
                is_gone = isinstance(error, ApiStatusError) and error.status in (404, 410)
                must_list = self._denied_too_long(error) or is_gone or isinstance(error, RelistRequired)
                await self._report_and_wait(error)
                if must_list:
                    return
            is_resuming = True

    async def _watch(self, collection: Collection) -> None:
        """Apply the events of one watch request, until the server ends it."""
        settling: asyncio.TimerHandle | None = None

        def opened() -> None:
            nonlocal settling
            if self._state is FeedState.STALE:
                settling = asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self._report_contact)
            else:
                self._report_contact()

        try:
            async with (
                asyncio.timeout(None) as self._watching,
                contextlib.aclosing(collection.watch(self._version, opened)) as events,
            ):
                async for event in events:
                    self._apply(event)
        except TimeoutError:
            raise SourceUnavailable(self._interruption) from None
        finally:
            self._watching = None
            if settling:
                settling.cancel()

    def _apply(self, event: WatchEvent) -> None:
        if event.key and not self._direct_reads.supersedes(event.key, event.version):
            self._put(event.key, event.record)
        previous_version, self._version = self._version, event.version
        self._direct_reads.drop_through(event.version)
        self._backlog.note_event(int(event.version), is_change=event.key is not None, now=time.monotonic())
        if self._listener:
            is_current = self._state is FeedState.LIVE and not self._backlog.is_behind
            self._listener.watched(previous_version, event, is_current=is_current)
        self._report_contact()

    async def _measure_backlog(self, collection: Collection) -> None:
        """While the watch is busy or behind, give the backlog the server's version to compare events with."""
        backlog = self._backlog
        while True:
            changes_before = backlog.changes
            await asyncio.sleep(self._options.probe_interval)
            if backlog.changes - changes_before < _BUSY_WATCH_CHANGES and not backlog.is_behind:
                continue
            try:
                with self._log_internal_errors():
                    version = await collection.current_version()
            except SourceUnavailable:
                continue  # the watch and the probe report a server that fails
            backlog.note_server_version(version, now=time.monotonic())
            # A whole request has gone to and fro, so a busy event loop cannot be why no change came.
            if self._is_stale_from_backlog and backlog.changes == changes_before:
                backlog.note_drained()
                self._report_contact()

    def _put(self, key: Key, record: object | None) -> None:
        if record is None:
            self.keys.discard(key)
        else:
            self.keys.add(key)
        self._feed.put(key, record)

    def _drop_records(self) -> None:
        self._loaded.clear()
        self.keys = set()
        self._feed.replace({})

    async def _discover(self, max_age: float) -> Resource | None:
        return await self._context.discovery.find(self.target.group, self._plural, max_age)

    def _collection(self, resource: Resource) -> Collection:
        context, target = self._context, self.target
        path = resource.path(target.namespace)
        return Collection(context.client, context.options, target.kind, context.name, path, target.selectors)

    @contextlib.contextmanager
    def _log_internal_errors(self) -> Iterator[None]:
        """Log an unexpected exception and ask for a new list, so that a bug does not end the watcher."""
        try:
            yield
        except SourceUnavailable:
            raise
        except Exception:
            log.exception("Plane %s: reading %s failed", self._context.name, self._plural)
            raise RelistRequired(f"Plane {self._context.name}: reading {self._plural}: internal error") from None

    def _denied_too_long(self, error: SourceUnavailable) -> bool:
        """Say whether records that grant access have been denied for longer than a server's restart explains."""
        is_denial = isinstance(error, ApiStatusError) and error.is_denial
        if self._state is FeedState.LIVE or not is_denial:
            self._allowed_at = time.monotonic()
        lasted = time.monotonic() - self._allowed_at
        return self.target.kind in _ACCESS_KINDS and self._loaded.is_set() and lasted > self._options.forbidden_interval

    async def _report_and_wait(self, error: SourceUnavailable) -> None:
        """Tell the feed about an error, and wait until it is time to try again."""
        status, retry_after = (error.status, error.retry_after) if isinstance(error, ApiStatusError) else (0, 0.0)
        if status == 429:
            self._busy_replies += 1
        is_warming_up = status == 429 and self._state is FeedState.LOADING and self._busy_replies <= MAX_BUSY_ATTEMPTS
        if not is_warming_up:
            self._report_error(str(error), forbidden=status == 403)
        # A restarting server answers 403 until it has read its roles, so a feed that has loaded retries quickly.
        if self._state is FeedState.FORBIDDEN:
            await self._pause(self._options.forbidden_interval * random.uniform(0.75, 1))
        else:
            await asyncio.sleep(retry_after + next(self._retry_delays))

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), seconds)

    def _report_contact(self) -> None:
        """Report that the open watch works: as LIVE, or as STALE while it is behind."""
        if not self._watching:
            return
        if not self._backlog.is_behind:
            self._report(FeedState.LIVE)
            return
        step = f"Plane {self._context.name}: watching {self._plural}"
        self._report_error(f"{step}: changes are arriving more than {self._options.max_backlog:g} s late")
        self._is_stale_from_backlog = True
        self._allowed_at = time.monotonic()

    def _report_error(self, reason: str, *, forbidden: bool = False) -> None:
        """Set the feed's state. The log gets one line for an outage, however many watchers and retries it affects."""
        logged = self._context.logged_errors
        if self.target not in logged or (forbidden and logged[self.target] != reason):
            if reason not in logged.values():
                log.warning("%s", reason)
            logged[self.target] = reason
        if self._loaded.is_set():
            self._report(FeedState.STALE, reason)
        elif self._state is not FeedState.NOT_SERVED:  # a kind that was not served is taken to stay so
            self._report(FeedState.FORBIDDEN if forbidden else FeedState.FAILED, reason)

    def _report(self, state: FeedState, reason: str | None = None) -> None:
        if state in _HEALTHY_STATES:
            had_error = self._context.logged_errors.pop(self.target, "")
            if had_error and state is FeedState.LIVE:
                log.info("Plane %s: watching %s again", self._context.name, self._plural)
        self._state = state
        self._is_stale_from_backlog = False
        self._feed.report(state, reason)
