"""One list-and-watch address: its pages, and its stream of events."""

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
from gateway.sources.kubernetes.connection import Reply
from gateway.sources.kubernetes.errors import BUSY_ATTEMPTS, ApiStatusError, require_json
from gateway.sources.kubernetes.objects import decode_envelope, decode_object, identify
from gateway.sources.kubernetes.options import WatchOptions
from gateway.sources.kubernetes.pages import PageMetadata, PageSplitter

MAX_EVENT_BYTES = 64 * 2**20  # etcd's usual limit is 1.5 MB, and JSON's escapes can make that six times as long
_LIST_RESTARTS = 2


class RelistRequired(SourceUnavailable):
    """The watch cannot resume where it stopped, so only a new list will do."""


@dataclass(frozen=True, slots=True)
class WatchEvent:
    version: str
    key: Key | None  # None for a bookmark
    record: Any | None


class _Event(WireStruct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class _Status(WireStruct):
    code: int = 500


_EVENT = msgspec.json.Decoder(_Event)


@dataclass(frozen=True)
class Collection:
    client: Client
    options: WatchOptions
    kind: Kind
    plane: str
    path: str
    selectors: Mapping[str, str]

    async def list(self, progress: Callable[[int], None], not_before: str = "") -> tuple[str, dict[Key, Any]]:
        """One consistent snapshot, and its version, which the watch then brings up to date."""
        size = self.options.page_size
        # First from the cache that also serves the watch: a quarter of the time, and no load on etcd.
        attempts = [{"resourceVersion": "0"}, *({} for _ in range(_LIST_RESTARTS))]
        for start in attempts:
            try:
                version, records = await self._list(size, start, progress)
                # A lagging replica's cache must not turn the clock back.
                if not start or not not_before or int(version) >= int(not_before):
                    return version, records
            except ApiStatusError as refusal:
                # An expired token comes with another, but that one would join pages of different moments.
                if refusal.status != 410:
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
        for _ in range(BUSY_ATTEMPTS):  # rather than lose the pages so far
            try:
                return await self._read_page(query, records, progress)
            except ApiStatusError as refusal:
                if refusal.status != 429:
                    raise
                await asyncio.sleep(refusal.retry_after + random.uniform(0, self.options.first_retry))
        return await self._read_page(query, records, progress)

    async def _read_page(
        self, query: Mapping[str, str], records: dict[Key, Any], progress: Callable[[int], None]
    ) -> PageMetadata:
        step, patience = f"Plane {self.plane}: listing {self.path}", self.options.page_timeout
        headers = {"Accept-Encoding": "gzip" if self.options.compress_lists else "identity"}
        splitter, yielder = PageSplitter(), LoopYielder()

        async def keep(items: Iterable[msgspec.Raw]) -> None:
            for item in items:
                key = identify(item).key
                if (record := decode_object(self.kind, key, item, self.plane)) is not None:
                    records[key] = record
                await yielder.yield_if_due()
            progress(len(records))

        async with (
            self.client.stream(self.path, query, headers, timeout=patience) as response,
            asyncio.timeout(patience) as silence,
        ):
            await require_json(response, step)
            try:
                async for chunk in response.content.iter_any():
                    if items := splitter.feed(chunk):
                        await keep(items)
                    silence.reschedule(asyncio.get_running_loop().time() + patience)
                page = splitter.end()
                await keep(page.items or ())
            except msgspec.DecodeError:
                raise ApiStatusError(step, Reply(response.status, b"")) from None
        return page.metadata

    async def read(self, key: Key) -> WatchEvent:
        """One object or its absence, as of now. A list, since it dates an absence and needs no further right."""
        escaped = (part.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=") for part in key)
        fields = zip(("metadata.namespace", "metadata.name"), escaped, strict=True)
        selector = ",".join(f"{field}={value}" for field, value in fields if value)
        found: dict[Key, Any] = {}
        page = await self._read_page({**self.selectors, "fieldSelector": selector}, found, lambda count: None)
        return WatchEvent(page.resource_version, key, found.get(key))

    async def check_not_restored(self, version: str) -> None:
        """A server restored from a backup accepts a watch from a version that it has not reached, and stays silent."""
        page = await self._read_page({**self.selectors, "limit": "1"}, {}, lambda count: None)
        if int(page.resource_version) < int(version):
            raise RelistRequired(
                f"Plane {self.plane}: watching {self.path}: the server has gone back to an earlier state"
            )

    async def watch(self, version: str, opened: Callable[[], None]) -> AsyncGenerator[WatchEvent]:
        """The changes after `version`, until the server ends the watch in good order."""
        step, options = f"Plane {self.plane}: watching {self.path}", self.options
        seconds = random.randint((options.watch_seconds * 2 + 2) // 3, options.watch_seconds)
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        query |= {"timeoutSeconds": str(seconds), **self.selectors}
        headers = {"Accept-Encoding": "identity"}  # a compressing proxy would hold events back
        async with self.client.stream(self.path, query, headers, timeout=options.answer_timeout) as response:
            async with asyncio.timeout(options.answer_timeout):
                await require_json(response, step)
            opened()
            started, heard = time.monotonic(), False
            pending, yielder = bytearray(), LoopYielder()
            while True:
                async with asyncio.timeout(max(started + seconds - time.monotonic(), 0) + options.answer_timeout):
                    chunk = await response.content.readany()
                if not chunk:
                    break
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in filter(bytearray.strip, lines):
                        heard = True
                        yield self._change(line, step)
                        await yielder.yield_if_due()
                if len(pending) > MAX_EVENT_BYTES:
                    raise RelistRequired(f"{step}: an event is longer than {MAX_EVENT_BYTES:,} bytes")
        if pending.strip():
            raise SourceUnavailable(f"{step}: the stream ended in the middle of an event")
        if not heard and time.monotonic() - started < 0.5:
            raise SourceUnavailable(f"{step}: the stream ended as soon as it began")

    def _change(self, line: bytearray, step: str) -> WatchEvent:
        try:
            event = decode_envelope(_EVENT, line)
            if event.type == "ERROR":
                raise ApiStatusError(
                    step, Reply(msgspec.json.decode(event.object, type=_Status).code, bytes(event.object))
                )
            identity = identify(event.object)
        except msgspec.DecodeError:
            raise RelistRequired(f"{step}: the stream holds something that is not an event") from None
        except ApiStatusError as refusal:
            if refusal.status == 429:
                raise
            raise RelistRequired(str(refusal)) from None
        if not identity.resource_version:
            raise RelistRequired(f"{step}: an event has no resourceVersion")
        if event.type == "BOOKMARK":
            return WatchEvent(identity.resource_version, None, None)
        key = identity.key
        record = None if event.type == "DELETED" else decode_object(self.kind, key, event.object, self.plane)
        return WatchEvent(identity.resource_version, key, record)
