"""Keeps one feed equal to the cluster, and says so when it cannot."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.errors import SourceUnavailable
from gateway.model.kinds import Feed, FeedState, Key, Kind
from gateway.runtime.retry import backoff
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.discovery import Discovery, Resource
from gateway.sources.kubernetes.errors import BUSY_ATTEMPTS, ApiStatusError
from gateway.sources.kubernetes.list_watch import Collection, RelistRequired, WatchEvent
from gateway.sources.kubernetes.options import WatchOptions

log = logging.getLogger(__name__)

_HEALTHY_STATES = (FeedState.LIVE, FeedState.NOT_SERVED)
_ACCESS_KINDS = (Kind.CONFIG_MAP, Kind.PROJECT, Kind.SECRET)  # an old copy of these keeps withdrawn access alive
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
    logged_faults: dict[WatchTarget, str] = field(default_factory=dict)


class Watcher:
    def __init__(self, plane: WatchContext, target: WatchTarget, feed: Feed) -> None:
        self.target = target
        self.resource: Resource | None = None
        self.keys: set[Key] = set()
        self._plane, self._options, self._feed = plane, plane.options, feed
        self._state = FeedState.LOADING
        self._loaded = asyncio.Event()
        self._woken = asyncio.Event()
        self._version = ""  # of the last list or event that the feed was given
        self._ahead: dict[Key, WatchEvent] = {}  # objects that `catch_up` read before the watch reached them
        self._watching: asyncio.Timeout | None = None
        self._interruption = ""
        self._allowed_at = time.monotonic()  # Kubernetes has denied every request since

    @property
    def is_watching(self) -> bool:
        return self._watching is not None

    async def run(self) -> None:
        options, collection, busy = self._options, None, 0
        delays = backoff(options.first_retry, options.longest_retry)
        while True:
            started = time.monotonic()
            try:
                if collection:
                    await collection.check_not_restored(self._version)
                collection = collection or await self._list()
                if collection is None:
                    await self._pause(options.discovery_interval)
                    continue
                started = time.monotonic()
                while True:
                    await self._watch(collection)
            except SourceUnavailable as error:
                fault = error
            except Exception:
                log.exception("Plane %s: reading %s failed", self._plane.name, self.target.kind.value.plural)
                fault = RelistRequired(
                    f"Plane {self._plane.name}: reading {self.target.kind.value.plural}: internal error"
                )
            status, retry_after = (fault.status, fault.retry_after) if isinstance(fault, ApiStatusError) else (0, 0.0)
            if self._state is FeedState.LIVE and time.monotonic() - started > options.longest_retry:
                delays = backoff(options.first_retry, options.longest_retry)
            shut_out = self._denied_too_long(fault)
            if shut_out and collection is None:  # it may not list either
                self._forget()
            if shut_out or isinstance(fault, RelistRequired) or status in (404, 410):
                collection = None
            busy += status == 429
            if not (status == 429 and self._state is FeedState.LOADING and busy <= BUSY_ATTEMPTS):
                self._report_fault(str(fault), forbidden=status == 403)
            # A restarting server refuses everything until it has read its roles, so only a first 403 is slow.
            if self._state is FeedState.FORBIDDEN:
                await self._pause(options.forbidden_interval * random.uniform(0.75, 1))
            else:
                await asyncio.sleep(retry_after + next(delays))

    def interrupt(self, reason: str) -> None:
        """Give up the open watch, whose connection is no longer trusted. It resumes from the same version."""
        if self._watching:
            self._watching.reschedule(0)
            self._watching, self._interruption = None, reason
            self._report_fault(reason)

    async def catch_up(self, key: Key, timeout: float) -> None:
        """Read one object now, and hold older events for it back until the watch has passed that moment."""
        if self._state in (FeedState.FORBIDDEN, FeedState.FAILED):
            return  # the feed already answers with an error
        try:
            async with asyncio.timeout(timeout):
                if self._state is FeedState.NOT_SERVED:
                    if not await self._discover(max_age=0):
                        return
                    self._woken.set()
                await self._loaded.wait()
                if self.resource:
                    change = await self._collection(self.resource).read(
                        key if self.resource.namespaced else ("", key[1])
                    )
                    self._apply_read_before_watch(change)
        except (SourceUnavailable, TimeoutError, ValueError) as error:
            step = f"Plane {self._plane.name}: confirming a write to {self.target.kind.value.plural}"
            log.warning("%s: %s: %s", step, "/".join(filter(None, key)), str(error) or "no answer in time")
            reason = f"{step} failed"  # every caller can read it, and the cause may name the object
            if self._watching:
                self.interrupt(reason)
            elif self._loaded.is_set():
                self._report_fault(reason)

    def _denied_too_long(self, fault: SourceUnavailable) -> bool:
        """Whether records that grant access have been denied for longer than a server's restart explains."""
        if self._state is FeedState.LIVE or not (isinstance(fault, ApiStatusError) and fault.is_denial):
            self._allowed_at = time.monotonic()
        lasted = time.monotonic() - self._allowed_at
        return self.target.kind in _ACCESS_KINDS and self._loaded.is_set() and lasted > self._options.forbidden_interval

    def _forget(self) -> None:
        self._loaded.clear()
        self.keys = set()
        self._feed.replace({})

    def _apply_read_before_watch(self, change: WatchEvent) -> None:
        assert change.key is not None
        if _later(change.version, self._version) and not self._is_behind(change):
            self._ahead[change.key] = change
            self._put(change.key, change.record)

    def _is_behind(self, change: WatchEvent) -> bool:
        known = self._ahead.get(change.key) if change.key else None
        return known is not None and not _later(change.version, known.version)

    def _put(self, key: Key, record: object | None) -> None:
        if record is None:
            self.keys.discard(key)
        else:
            self.keys.add(key)
        self._feed.put(key, record)

    async def _discover(self, max_age: float) -> Resource | None:
        return await self._plane.discovery.find(self.target.group, self.target.kind.value.plural, max_age)

    def _collection(self, resource: Resource) -> Collection:
        plane, target = self._plane, self.target
        path = resource.path(target.namespace)
        return Collection(plane.client, plane.options, target.kind, plane.name, path, target.selectors)

    async def _list(self) -> Collection | None:
        """None when the kind is not served."""
        idle = self._state is FeedState.NOT_SERVED and not self._woken.is_set()
        self._woken.clear()
        self.resource = await self._discover(
            self._options.discovery_interval / 2 if idle else self._options.first_retry
        )
        self._ahead.clear()
        if self.resource is None:
            if self._state is not FeedState.NOT_SERVED:
                self._forget()
            self._report(
                FeedState.NOT_SERVED, f"The cluster does not serve {self.target.kind.value.plural}.{self.target.group}"
            )
            return None
        if self._state is FeedState.NOT_SERVED:
            self._report(FeedState.LOADING)
        collection = self._collection(self.resource)
        version, records = await collection.list(self._feed.progress, not_before=self._version)
        self._ahead = {key: change for key, change in self._ahead.items() if _later(change.version, version)}
        for key, change in self._ahead.items():
            if change.record is None:
                records.pop(key, None)
            else:
                records[key] = change.record
        self._version, self.keys, self._allowed_at = version, set(records), time.monotonic()
        self._feed.replace(records)
        self._loaded.set()
        return collection

    async def _watch(self, collection: Collection) -> None:
        settling: asyncio.TimerHandle | None = None

        def in_touch() -> None:
            if self._watching:
                self._report(FeedState.LIVE)

        def opened() -> None:
            nonlocal settling
            if self._state is FeedState.STALE:
                settling = asyncio.get_running_loop().call_later(_SETTLE_SECONDS, in_touch)
            else:
                in_touch()

        try:
            async with (
                asyncio.timeout(None) as self._watching,
                contextlib.aclosing(collection.watch(self._version, opened)) as changes,
            ):
                async for change in changes:
                    if change.key and not self._is_behind(change):
                        self._put(change.key, change.record)
                    self._version = change.version
                    if self._ahead:
                        self._ahead = {k: c for k, c in self._ahead.items() if _later(c.version, change.version)}
                    in_touch()
        except TimeoutError:
            raise SourceUnavailable(self._interruption) from None
        finally:
            self._watching = None
            if settling:
                settling.cancel()

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), seconds)

    def _report_fault(self, reason: str, *, forbidden: bool = False) -> None:
        faults = self._plane.logged_faults
        if self.target not in faults or (forbidden and faults[self.target] != reason):
            if reason not in faults.values():
                log.warning("%s", reason)
            faults[self.target] = reason
        if self._loaded.is_set():
            self._report(FeedState.STALE, reason)
        elif self._state is not FeedState.NOT_SERVED:  # that stays the last thing known
            self._report(FeedState.FORBIDDEN if forbidden else FeedState.FAILED, reason)

    def _report(self, state: FeedState, reason: str | None = None) -> None:
        mended = self._plane.logged_faults.pop(self.target, "") if state in _HEALTHY_STATES else ""
        if mended and state is FeedState.LIVE:
            log.info("Plane %s: watching %s again", self._plane.name, self.target.kind.value.plural)
        self._state = state
        self._feed.report(state, reason)


def _later(version: str, other: str) -> bool:
    """Kubernetes guarantees that the versions of one resource compare as integers."""
    return int(version) > int(other)
