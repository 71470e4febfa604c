"""Lists and watches one collection of the Kubernetes API."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from gateway.errors import SourceUnavailable
from gateway.model.kinds import Key, Kind
from gateway.model.metadata import WireStruct
from gateway.runtime.yielding import LoopYielder
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.connection import MAX_REPLY_BYTES, Reply
from gateway.sources.kubernetes.errors import MAX_BUSY_ATTEMPTS, ApiStatusError, require_json
from gateway.sources.kubernetes.objects import decode_envelope, decode_object, identify
from gateway.sources.kubernetes.options import WatchOptions
from gateway.sources.kubernetes.pages import PageMetadata, PageSplitter

_MAX_LIST_RESTARTS = 2


class RelistRequired(SourceUnavailable):
    """The watch cannot resume where it stopped, so only a new list will do."""


@dataclass(frozen=True, slots=True)
class WatchEvent:
    version: str
    key: Key | None  # None for a bookmark
    record: Any | None  # None for an object that is deleted or malformed
    data: msgspec.Raw | None = None  # the object as the watch sent it
    is_deletion: bool = False


class _Event(WireStruct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class _Status(WireStruct):
    code: int = 500


_EVENT = msgspec.json.Decoder(_Event)


@dataclass(frozen=True)
class Collection:
    """The objects at one API path that match the selectors."""

    client: Client
    options: WatchOptions
    kind: Kind
    plane: str
    path: str
    selectors: Mapping[str, str]

    async def list(self, progress: Callable[[int], None], not_before: str = "") -> tuple[str, dict[Key, Any]]:
        """Return a version, no older than `not_before`, and all the records as of that version."""
        size = self.options.page_size
        # Version 0 reads the server's watch cache, which takes a quarter of the time and puts no load on etcd.
        attempts = [{"resourceVersion": "0"}, *({} for _ in range(_MAX_LIST_RESTARTS))]
        for start in attempts:
            try:
                version, records = await self._list(size, start, progress)
                # The cache of a lagging replica may be older than what the gateway has already seen.
                if not start or not not_before or int(version) >= int(not_before):
                    return version, records
            except ApiStatusError as error:
                # A 410 offers a new continue token, but its pages would be of another version, so start again.
                if error.status != 410:
                    raise
                size *= 2
        return await self._list(size, {}, progress)

    async def _list(
        self, size: int, start: Mapping[str, str], progress: Callable[[int], None]
    ) -> tuple[str, dict[Key, Any]]:
        records: dict[Key, Any] = {}
        query = {**self.selectors, "limit": str(size)}
        page = await self._read_page({**query, **start}, records, progress)
        while page.continue_:
            page = await self._next_page(query | {"continue": page.continue_}, records, progress)
        return page.resource_version, records

    async def _next_page(
        self, query: Mapping[str, str], records: dict[Key, Any], progress: Callable[[int], None]
    ) -> PageMetadata:
        """Read a later page. A 429 is retried here, so that the pages already read are not lost."""
        for _ in range(MAX_BUSY_ATTEMPTS):
            try:
                return await self._read_page(query, records, progress)
            except ApiStatusError as error:
                if error.status != 429:
                    raise
                await asyncio.sleep(error.retry_after + random.uniform(0, self.options.first_retry))
        return await self._read_page(query, records, progress)

    async def _read_page(
        self, query: Mapping[str, str], records: dict[Key, Any] | None, progress: Callable[[int], None]
    ) -> PageMetadata:
        """Add one page's objects to `records`. With None for `records`, they are not decoded."""
        step, timeout = f"Plane {self.plane}: listing {self.path}", self.options.page_timeout
        headers = {"Accept-Encoding": "gzip" if self.options.compress_lists else "identity"}
        splitter = PageSplitter()

        async def add_records(items: Iterable[msgspec.Raw]) -> None:
            if records is None:
                return
            slice_started = time.monotonic()
            for item in items:
                key = identify(item).key
                if (record := decode_object(self.kind, key, item, self.plane)) is not None:
                    records[key] = record
                # A LoopYielder would queue behind every subscriber, and the plane stays stale until this list is in.
                if time.monotonic() - slice_started >= LoopYielder.SLICE_SECONDS:
                    await asyncio.sleep(0)
                    slice_started = time.monotonic()
            progress(len(records))

        async with (
            self.client.stream(self.path, query, headers, timeout=timeout) as response,
            asyncio.timeout(timeout) as silence,
        ):
            await require_json(response, step)
            try:
                async for chunk in response.content.iter_any():
                    if items := splitter.feed(chunk):
                        await add_records(items)
                    silence.reschedule(asyncio.get_running_loop().time() + timeout)
                page = splitter.end()
                await add_records(page.items or ())
            except msgspec.DecodeError:
                raise ApiStatusError(step, Reply(response.status, b"")) from None
        return page.metadata

    async def read(self, key: Key) -> WatchEvent:
        """Read one object now. It uses a list, which gives a version even for an absent object and needs no `get`."""
        escaped = (part.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=") for part in key)
        fields = zip(("metadata.namespace", "metadata.name"), escaped, strict=True)
        selector = ",".join(f"{field}={value}" for field, value in fields if value)
        found: dict[Key, Any] = {}
        page = await self._read_page({**self.selectors, "fieldSelector": selector}, found, lambda count: None)
        return WatchEvent(page.resource_version, key, found.get(key))

    async def current_version(self) -> int:
        """Ask the server which version it has reached."""
        page = await self._read_page({**self.selectors, "limit": "1"}, None, lambda count: None)
        return int(page.resource_version)

    async def check_not_restored(self, version: str) -> None:
        """Raise RelistRequired if the server is behind `version`, as after a restore from a backup.

        Such a server accepts a watch from a version that it has not reached, and then stays silent.
        """
        if await self.current_version() < int(version):
            raise RelistRequired(
                f"Plane {self.plane}: watching {self.path}: the server has gone back to an earlier state"
            )

    async def watch(self, version: str, opened: Callable[[], None]) -> AsyncGenerator[WatchEvent]:
        """Yield the events after `version`, until the server ends the watch normally.

        All that has arrived is given out before any other task runs, so that no load can starve the watch. The
        session's read buffer bounds how much that is.
        """
        step, options = f"Plane {self.plane}: watching {self.path}", self.options
        seconds = random.randint((options.watch_seconds * 2 + 2) // 3, options.watch_seconds)
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        query |= {"timeoutSeconds": str(seconds), **self.selectors}
        headers = {"Accept-Encoding": "identity"}  # a compressing proxy would hold events back
        async with self.client.stream(self.path, query, headers, timeout=options.answer_timeout) as response:
            async with asyncio.timeout(options.answer_timeout):
                await require_json(response, step)
            opened()
            started, had_events = time.monotonic(), False
            pending = bytearray()
            while True:
                async with asyncio.timeout(max(started + seconds - time.monotonic(), 0) + options.answer_timeout):
                    chunk = await response.content.readany()
                if not chunk:
                    break
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in filter(bytearray.strip, lines):
                        had_events = True
                        yield self._decode_event(line, step)
                if len(pending) > MAX_REPLY_BYTES:
                    raise RelistRequired(f"{step}: an event is longer than {MAX_REPLY_BYTES:,} bytes")
        if pending.strip():
            raise SourceUnavailable(f"{step}: the stream ended in the middle of an event")
        if not had_events and time.monotonic() - started < 0.5:
            raise SourceUnavailable(f"{step}: the stream ended as soon as it began")

    def _decode_event(self, line: bytearray, step: str) -> WatchEvent:
        try:
            event = decode_envelope(_EVENT, line)
            if event.type == "ERROR":
                raise ApiStatusError(
                    step, Reply(msgspec.json.decode(event.object, type=_Status).code, bytes(event.object))
                )
            identity = identify(event.object)
        except msgspec.DecodeError:
            raise RelistRequired(f"{step}: the stream holds something that is not an event") from None
        except ApiStatusError as error:
            if error.status == 429:
                raise
            raise RelistRequired(str(error)) from None
        if not identity.resource_version:
            raise RelistRequired(f"{step}: an event has no resourceVersion")
        if event.type == "BOOKMARK":
            return WatchEvent(identity.resource_version, None, None)
        key = identity.key
        record = None if event.type == "DELETED" else decode_object(self.kind, key, event.object, self.plane)
        return WatchEvent(identity.resource_version, key, record, event.object, event.type == "DELETED")
