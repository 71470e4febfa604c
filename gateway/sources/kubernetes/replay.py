"""Reads again what a watcher has passed: the changes after a version if the server still has them, else a list."""

import dataclasses
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import NamedTuple

import msgspec

from gateway.errors import SourceUnavailable
from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.connection import Reply
from gateway.sources.kubernetes.errors import ApiStatusError
from gateway.sources.kubernetes.list_watch import Collection, RelistRequired, WatchEvent
from gateway.sources.kubernetes.objects import decode_envelope
from gateway.sources.kubernetes.pages import ListResponse

_PAGE_SIZE = 100
_REPLAY_SECONDS = 2  # A server sends what it has at once, so a watch that stays empty for this long has nothing.


class _Uid(WireStruct):
    uid: str = ""


class _WithUid(WireStruct):
    metadata: _Uid


_LIST, _WITH_UID = msgspec.json.Decoder(ListResponse), msgspec.json.Decoder(_WithUid)


class ListPage(NamedTuple):
    version: int
    items: list[msgspec.Raw]


def read_uid(item: msgspec.Raw) -> str:
    return decode_envelope(_WITH_UID, item).metadata.uid


async def read_page(collection: Collection, path: str, query: Mapping[str, str]) -> ListResponse:
    step = f"Plane {collection.plane}: listing {path}"
    reply = await collection.client.request("GET", path, query=query, timeout=collection.options.page_timeout)
    if not reply.ok:
        raise ApiStatusError(step, reply)
    try:
        return decode_envelope(_LIST, reply.body)
    except msgspec.DecodeError:
        raise ApiStatusError(step, Reply(reply.status, b"")) from None


async def list_pages(collection: Collection) -> AsyncGenerator[ListPage]:
    """Yield the objects as they now are, in small pages of one version, so that few are in memory at once."""
    query = {"limit": str(_PAGE_SIZE)}
    while True:
        page = await read_page(collection, collection.path, query)
        yield ListPage(int(page.metadata.resource_version), page.items or [])
        if not page.metadata.continue_:
            return
        query["continue"] = page.metadata.continue_


async def replay(collection: Collection, after: int, through: int) -> AsyncGenerator[WatchEvent]:
    """Yield the events after one version, until `through` is reached or the server has no more.

    Raises RelistRequired if the server no longer has them all.
    """
    options = dataclasses.replace(collection.options, watch_seconds=_REPLAY_SECONDS)
    collection = dataclasses.replace(collection, options=options)
    had_changes = True
    while had_changes:
        had_changes = False
        try:
            async with aclosing(collection.watch(str(after), lambda: None)) as events:
                async for event in events:
                    after, had_changes = int(event.version), had_changes or event.key is not None
                    yield event
                    if after >= through:
                        return
        except ApiStatusError as error:
            raise RelistRequired(str(error)) if error.status == 410 else error from None
        except TimeoutError:
            raise SourceUnavailable(f"Plane {collection.plane}: watching {collection.path}: no answer") from None
