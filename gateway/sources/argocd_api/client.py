"""Reads one plane's Argo CD API, and keeps each answer for a few seconds."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.model.capabilities import ClusterInfo
from gateway.runtime.ttl_cache import SingleFlightTtlCache
from gateway.sources.argocd_api.clusters import decode_clusters
from gateway.sources.argocd_api.options import ArgoCdOptions
from gateway.sources.argocd_api.records import (
    Mask,
    decode_drift,
    decode_events,
    decode_manifests,
    decode_tree,
    decode_version,
)
from gateway.sources.argocd_api.requests import AppRequest
from gateway.sources.argocd_api.transport import ArgoCdHttp, Call

T = TypeVar("T")
Decode = Callable[[bytes], Awaitable[T]]

CACHE_BYTES = 8 << 20  # for each endpoint, counted as the size of the replies
_ENTRY_BYTES = 2_048  # a key with its token
_THREAD_BYTES = 256 << 10  # A larger reply is decoded off the event loop.
_APP_NAME = re.compile(r"\w[\w.-]*", re.ASCII)  # A file can give an app any name, and it becomes part of a path.


class _Key(NamedTuple):
    request: AppRequest
    own_token: str | None  # so a replaced token is used at once, even after a refusal

    def __repr__(self) -> str:
        return repr(self.request)


class _Answer(NamedTuple, Generic[T]):
    value: T
    reply_bytes: int


def _size(answer: _Answer[Any] | GatewayError) -> int:
    return _ENTRY_BYTES if isinstance(answer, GatewayError) else _ENTRY_BYTES + answer.reply_bytes


async def _decoded(decode: Callable[[bytes], T], body: bytes) -> T:
    return await asyncio.to_thread(decode, body) if len(body) > _THREAD_BYTES else decode(body)


async def _read(http: ArgoCdHttp, call: Call, decode: Decode[T]) -> _Answer[T]:
    body = await http.get(call)
    try:
        return _Answer(await decode(body), len(body))
    except (ValueError, RecursionError):
        cause = "the reply is not the expected JSON; is --argocd-url the address of argocd-server?"
    raise InvalidSourceData(http.failure(call, cause))


class Endpoint(Generic[T]):
    """One of the endpoints under an application, with its cache.

    Each request has a task of its own, which also decodes the reply. So no query waits for an app that only another
    asked for, and one reply is worked on while the others are awaited.
    """

    def __init__(self, http: ArgoCdHttp, name: str, decode: Decode[T], options: ArgoCdOptions) -> None:
        self._http, self._name, self._decode, self._options = http, name, decode, options
        self._reads = SingleFlightTtlCache(self._fetch, options.cache_seconds, CACHE_BYTES, _size)

    async def get_many(self, requests: Sequence[AppRequest]) -> list[T | GatewayError]:
        try:
            own_token = self._options.read_token()
        except SourceUnavailable as error:
            return [error] * len(requests)
        reads = [self._reads.get(_Key(request, own_token)) for request in requests]
        if running := [read for read in reads if not read.done()]:
            await asyncio.wait(running)  # If this is cancelled, the reads go on for other callers.
        answers = [read.result() for read in reads]
        return [answer if isinstance(answer, GatewayError) else answer.value for answer in answers]

    async def close(self) -> None:
        await self._reads.close()

    async def _fetch(self, key: _Key) -> _Answer[T]:
        request = key.request
        path = f"/api/v1/applications/{request.name}/{self._name}"
        step = f"reading the {self._name} of {request.name}"
        call = Call(step, path, request.query, request.forwarded_token, key.own_token)
        if not _APP_NAME.fullmatch(request.name):
            raise InvalidSourceData(self._http.failure(call, "that is not the name of a Kubernetes object"))
        return await _read(self._http, call, self._decode)


class ArgoCdApi:
    """Use it as an async context manager. It checks no rights: `LiveLoaders` does, before it asks."""

    def __init__(self, options: ArgoCdOptions, mask: Mask) -> None:
        self.options = options
        self._http = http = ArgoCdHttp(options)
        tree, events = partial(decode_tree, mask=mask), partial(decode_events, mask=mask)
        self.trees = Endpoint(http, "resource-tree", lambda body: _decoded(tree, body), options)
        self.events = Endpoint(http, "events", lambda body: _decoded(events, body), options)
        self.drift = Endpoint(http, "managed-resources", lambda body: _decoded(decode_drift, body), options)
        self.manifests = Endpoint(http, "manifests", lambda body: _decoded(decode_manifests, body), options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for endpoint in (self.trees, self.events, self.drift, self.manifests):
            await endpoint.close()
        await self._http.close()

    async def version(self) -> str:
        """Return Argo CD's version, which it tells anyone."""
        call = Call("reading the version", "/api/version", own_token=self.options.read_token())
        answer = await _read(self._http, call, lambda body: _decoded(decode_version, body))
        return answer.value

    async def clusters(self) -> tuple[ClusterInfo, ...]:
        """Return the clusters on which the gateway's own account has `clusters, get`."""
        call = Call("listing the clusters", "/api/v1/clusters", own_token=self.options.read_token())
        answer = await _read(self._http, call, lambda body: _decoded(decode_clusters, body))
        return answer.value
