"""One list-and-watch address: its pages, and its stream of events."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from gateway.model.errors import SourceUnavailable
from gateway.model.kinds import Key, Kind
from gateway.model.metadata import Wire
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.connection import Reply
from gateway.sources.kubernetes.faults import BUSY_ATTEMPTS, Refusal, require_json
from gateway.sources.kubernetes.objects import decode_envelope, decode_object, identify
from gateway.sources.kubernetes.options import WatchOptions
from gateway.sources.pacing import Breather

MAX_EVENT_BYTES = 64 * 2**20  # etcd's usual limit is 1.5 MB, and JSON's escapes can make that six times as long
_LIST_RESTARTS = 2


class PlaceLost(SourceUnavailable):
    """The watch cannot resume where it stopped, so only a new list will do."""


@dataclass(frozen=True, slots=True)
class Change:
    version: str
    key: Key | None  # None for a bookmark
    record: Any | None


class _PageMetadata(Wire):
    resource_version: str
    continue_: str = msgspec.field(default="", name="continue")


class _Page(Wire):
    metadata: _PageMetadata
    items: list[msgspec.Raw] | None


class _Event(Wire):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class _Status(Wire):
    code: int = 500


_PAGE, _EVENT = msgspec.json.Decoder(_Page), msgspec.json.Decoder(_Event)


@dataclass(frozen=True)
class Collection:
    client: Client
    options: WatchOptions
    kind: Kind
    plane: str
    path: str
    selectors: Mapping[str, str]

    async def list(self, progress: Callable[[int], None]) -> tuple[str, dict[Key, Any]]:
        """One consistent, current snapshot, and its version."""
        size = self.options.page_size
        for _ in range(_LIST_RESTARTS):
            try:
                return await self._list(size, progress)
            except Refusal as refusal:
                # An expired token comes with another, but that one would join pages of different moments.
                if refusal.status != 410:
                    raise
                size *= 2
        return await self._list(size, progress)

    async def _list(self, size: int, progress: Callable[[int], None]) -> tuple[str, dict[Key, Any]]:
        records: dict[Key, Any] = {}
        query, breather, count = {**self.selectors, "limit": str(size)}, Breather(), 0
        coming = asyncio.create_task(self._page(query))
        try:
            while True:
                page = await coming
                if token := page.metadata.continue_:  # the server encodes the next page while this one is decoded
                    coming = asyncio.create_task(self._page(query | {"continue": token}))
                for item in page.items or ():
                    await breather.breathe()
                    key = identify(item).key
                    if (record := decode_object(self.kind, key, item, self.plane)) is not None:
                        records[key] = record
                count += len(page.items or ())
                progress(count)
                if not token:
                    return page.metadata.resource_version, records
        finally:
            coming.cancel()
            await asyncio.gather(coming, return_exceptions=True)

    async def _page(self, query: Mapping[str, str]) -> _Page:
        for _ in range(BUSY_ATTEMPTS if "continue" in query else 0):  # rather than lose the pages so far
            try:
                return await self._read_page(query)
            except Refusal as refusal:
                if refusal.status != 429:
                    raise
                await asyncio.sleep(refusal.retry_after + random.uniform(0, self.options.first_retry))
        return await self._read_page(query)

    async def _read_page(self, query: Mapping[str, str]) -> _Page:
        step, patience = f"Plane {self.plane}: listing {self.path}", self.options.page_timeout
        headers = {"Accept-Encoding": "gzip" if self.options.compress_lists else "identity"}
        body, breather = bytearray(), Breather()
        async with (
            self.client.stream(self.path, query, headers, timeout=patience) as response,
            asyncio.timeout(patience) as silence,
        ):
            await require_json(response, step)
            async for chunk in response.content.iter_any():
                body += chunk
                silence.reschedule(asyncio.get_running_loop().time() + patience)
                await breather.breathe()
        try:
            return decode_envelope(_PAGE, body)
        except msgspec.DecodeError:
            raise Refusal(step, Reply(response.status, b"")) from None

    async def read(self, key: Key) -> Change:
        """One object or its absence, as of now. A list, since it dates an absence and needs no further right."""
        escaped = (part.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=") for part in key)
        fields = zip(("metadata.namespace", "metadata.name"), escaped, strict=True)
        selector = ",".join(f"{field}={value}" for field, value in fields if value)
        page = await self._read_page({**self.selectors, "fieldSelector": selector})
        record = decode_object(self.kind, key, page.items[0], self.plane) if page.items else None
        return Change(page.metadata.resource_version, key, record)

    async def watch(self, version: str, opened: Callable[[], None]) -> AsyncGenerator[Change]:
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
            pending, breather = bytearray(), Breather()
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
                        await breather.breathe()
                if len(pending) > MAX_EVENT_BYTES:
                    raise PlaceLost(f"{step}: an event is longer than {MAX_EVENT_BYTES:,} bytes")
        if pending.strip():
            raise SourceUnavailable(f"{step}: the stream ended in the middle of an event")
        if not heard and time.monotonic() - started < 0.5:
            raise SourceUnavailable(f"{step}: the stream ended as soon as it began")

    def _change(self, line: bytearray, step: str) -> Change:
        try:
            event = decode_envelope(_EVENT, line)
            if event.type == "ERROR":
                raise Refusal(step, Reply(msgspec.json.decode(event.object, type=_Status).code, bytes(event.object)))
            identity = identify(event.object)
        except msgspec.DecodeError:
            raise PlaceLost(f"{step}: the stream holds something that is not an event") from None
        except Refusal as refusal:
            if refusal.status == 429:
                raise
            raise PlaceLost(str(refusal)) from None
        if not identity.resource_version:
            raise PlaceLost(f"{step}: an event has no resourceVersion")
        if event.type == "BOOKMARK":
            return Change(identity.resource_version, None, None)
        key = identity.key
        record = None if event.type == "DELETED" else decode_object(self.kind, key, event.object, self.plane)
        return Change(identity.resource_version, key, record)
