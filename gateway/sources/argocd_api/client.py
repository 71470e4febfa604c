"""Reads one plane's Argo CD API, and keeps each answer for a few seconds."""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, Self, TypeVar

from cachetools import TTLCache

from gateway.errors import GatewayError, InvalidSourceData
from gateway.runtime.cache import BatchCache
from gateway.sources.argocd_api.options import ArgoCdOptions
from gateway.sources.argocd_api.records import Mask, decode_drift, decode_events, decode_tree, decode_version
from gateway.sources.argocd_api.requests import AppRequest
from gateway.sources.argocd_api.transport import ArgoCdHttp, Call

T = TypeVar("T")

CACHE_BYTES = 8 << 20  # for each endpoint, counted as the size of the replies
_ENTRY_BYTES = 2_048  # a key with its token
_THREAD_BYTES = 256 << 10  # A larger reply is decoded off the event loop.
_APP_NAME = re.compile(r"\w[\w.-]*", re.ASCII)  # A file can give an app any name, and it becomes part of a path.


class _Decoded(NamedTuple, Generic[T]):
    value: T
    reply_bytes: int


def _size(entry: _Decoded[T] | GatewayError) -> int:
    return _ENTRY_BYTES + (0 if isinstance(entry, GatewayError) else entry.reply_bytes)


async def _read(http: ArgoCdHttp, call: Call, decode: Callable[[bytes], T]) -> _Decoded[T]:
    body = await http.get(call)
    try:
        value = await asyncio.to_thread(decode, body) if len(body) > _THREAD_BYTES else decode(body)
    except (ValueError, RecursionError):
        cause = "the reply is not the expected JSON; is --argocd-url the address of argocd-server?"
        raise InvalidSourceData(http.failure(call, cause)) from None
    return _Decoded(value, len(body))


class Endpoint(Generic[T]):
    """One of the endpoints under an application, with its cache."""

    def __init__(self, http: ArgoCdHttp, name: str, decode: Callable[[bytes], T], cache_seconds: float) -> None:
        self._http, self._name, self._decode = http, name, decode
        cache: TTLCache[AppRequest, _Decoded[T] | GatewayError]
        cache = TTLCache(CACHE_BYTES, cache_seconds, getsizeof=_size)
        # Each request is a group of its own, so that no query waits for an app that only another asked for.
        self._answers = BatchCache[AppRequest, _Decoded[T]](self._fetch, cache, group_of=lambda request: request)

    async def get_many(self, requests: Sequence[AppRequest]) -> list[T | GatewayError]:
        answers = await self._answers.get_many(requests)
        return [answer if isinstance(answer, GatewayError) else answer.value for answer in answers]

    async def close(self) -> None:
        await self._answers.close()

    async def _fetch(self, requests: list[AppRequest]) -> list[_Decoded[T]]:
        (request,) = requests
        path = f"/api/v1/applications/{request.name}/{self._name}"
        call = Call(f"reading the {self._name} of {request.name}", path, request.query, request.forwarded_token)
        if not _APP_NAME.fullmatch(request.name):
            raise InvalidSourceData(self._http.failure(call, "that is not the name of a Kubernetes object"))
        return [await _read(self._http, call, self._decode)]


class ArgoCdApi:
    """Use it as an async context manager. It checks no rights: `LiveLoaders` does, before it asks."""

    def __init__(self, options: ArgoCdOptions, mask: Mask) -> None:
        self.options = options
        self._http = http = ArgoCdHttp(options)
        self.trees = Endpoint(http, "resource-tree", partial(decode_tree, mask=mask), options.cache_seconds)
        self.events = Endpoint(http, "events", partial(decode_events, mask=mask), options.cache_seconds)
        self.drift = Endpoint(http, "managed-resources", decode_drift, options.cache_seconds)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for endpoint in (self.trees, self.events, self.drift):
            await endpoint.close()
        await self._http.close()

    async def version(self) -> str:
        """Return Argo CD's version, which it tells anyone."""
        return (await _read(self._http, Call("reading the version", "/api/version"), decode_version)).value
