"""Reads one plane's Argo CD API, and keeps each answer for a few seconds."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from cachetools import TTLCache

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.runtime.single_flight import SingleFlight
from gateway.sources.argocd_api.options import ArgoCdOptions
from gateway.sources.argocd_api.records import (
    DriftedObject,
    Mask,
    decode_drift,
    decode_events,
    decode_tree,
    decode_version,
)
from gateway.sources.argocd_api.requests import AppRequest
from gateway.sources.argocd_api.transport import ArgoCdHttp, Call

T = TypeVar("T")
Drift = TypeVar("Drift")
Decode = Callable[[bytes], Awaitable[T]]

CACHE_BYTES = 8 << 20  # for each endpoint, counted as the size of the replies
_ENTRY_BYTES = 2_048  # a key with its token
_THREAD_BYTES = 256 << 10  # A larger reply is decoded off the event loop.
_THREAD_DRIFT_BYTES = 16 << 10  # More drift than this is compared and masked off the event loop.
_APP_NAME = re.compile(r"\w[\w.-]*", re.ASCII)  # A file can give an app any name, and it becomes part of a path.


class _Answer(NamedTuple, Generic[T]):
    value: T | GatewayError
    reply_bytes: int = 0


def _size(answer: _Answer[Any]) -> int:
    return _ENTRY_BYTES + answer.reply_bytes


async def _decoded(decode: Callable[[bytes], T], body: bytes) -> T:
    return await asyncio.to_thread(decode, body) if len(body) > _THREAD_BYTES else decode(body)


async def _described(describe: Callable[[Sequence[DriftedObject]], Drift], body: bytes) -> Drift:
    drifted = await _decoded(decode_drift, body)
    if sum(item.size for item in drifted) > _THREAD_DRIFT_BYTES:
        return await asyncio.to_thread(describe, drifted)
    return describe(drifted)


async def _read(http: ArgoCdHttp, call: Call, decode: Decode[T]) -> _Answer[T]:
    try:
        body = await http.get(call)
    except GatewayError as error:
        error.__context__ = None  # It may hold the request, and with it a token.
        return _Answer(error.with_traceback(None))
    try:
        return _Answer(await decode(body), len(body))
    except (ValueError, RecursionError):
        cause = "the reply is not the expected JSON; is --argocd-url the address of argocd-server?"
        return _Answer(InvalidSourceData(http.failure(call, cause)))


class Endpoint(Generic[T]):
    """One of the endpoints under an application, with its cache.

    Each request has a task of its own, which also decodes the reply. So no query waits for an app that only another
    asked for, and one reply is worked on while the others are awaited.
    """

    def __init__(self, http: ArgoCdHttp, name: str, decode: Decode[T], options: ArgoCdOptions) -> None:
        self._http, self._name, self._decode, self._options = http, name, decode, options
        self._cache: TTLCache[AppRequest, _Answer[T]] = TTLCache(CACHE_BYTES, options.cache_seconds, getsizeof=_size)
        self._reads: SingleFlight[AppRequest, T | GatewayError] = SingleFlight()

    async def get_many(self, requests: Sequence[AppRequest]) -> list[T | GatewayError]:
        cached = [self._cache.get(request) for request in requests]
        reads = {}
        if None in cached:
            try:
                own_token = self._options.read_token()
            except SourceUnavailable as error:
                return [answer.value if answer else error for answer in cached]
            for request, answer in zip(requests, cached, strict=True):
                if answer is None:
                    reads[request] = self._reads.start(request, partial(self._fetch, request, own_token))
            await asyncio.wait(reads.values())  # If this is cancelled, the reads go on for other callers.
        pairs = zip(requests, cached, strict=True)
        return [answer.value if answer else reads[request].result() for request, answer in pairs]

    async def close(self) -> None:
        await self._reads.close()

    async def _fetch(self, request: AppRequest, own_token: str | None) -> T | GatewayError:
        path = f"/api/v1/applications/{request.name}/{self._name}"
        step = f"reading the {self._name} of {request.name}"
        call = Call(step, path, request.query, request.forwarded_token, own_token)
        if not _APP_NAME.fullmatch(request.name):
            return InvalidSourceData(self._http.failure(call, "that is not the name of a Kubernetes object"))
        answer = await _read(self._http, call, self._decode)
        may_pass = isinstance(answer.value, SourceUnavailable)  # The next try may succeed.
        if self._options.cache_seconds and not may_pass and _size(answer) <= CACHE_BYTES:
            self._cache[request] = answer
        return answer.value


class ArgoCdApi(Generic[Drift]):
    """Use it as an async context manager. It checks no rights: `LiveLoaders` does, before it asks.

    `describe_drift` compares and masks an app's drifted objects. Only its result is kept.
    """

    def __init__(
        self, options: ArgoCdOptions, mask: Mask, describe_drift: Callable[[Sequence[DriftedObject]], Drift]
    ) -> None:
        self.options = options
        self._http = http = ArgoCdHttp(options)
        tree, events = partial(decode_tree, mask=mask), partial(decode_events, mask=mask)
        self.trees = Endpoint(http, "resource-tree", lambda body: _decoded(tree, body), options)
        self.events = Endpoint(http, "events", lambda body: _decoded(events, body), options)
        self.drift = Endpoint(http, "managed-resources", lambda body: _described(describe_drift, body), options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for endpoint in (self.trees, self.events, self.drift):
            await endpoint.close()
        await self._http.close()

    async def version(self) -> str:
        """Return Argo CD's version, which it tells anyone."""
        call = Call("reading the version", "/api/version", own_token=self.options.read_token())
        answer = await _read(self._http, call, lambda body: _decoded(decode_version, body))
        if isinstance(answer.value, GatewayError):
            raise answer.value
        return answer.value
