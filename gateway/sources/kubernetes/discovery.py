"""Finds which version of a kind a cluster serves, if any."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import msgspec

from gateway.errors import SourceUnavailable
from gateway.model.metadata import WireStruct
from gateway.runtime.http_client import read_body
from gateway.runtime.single_flight import SingleFlight
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.connection import MAX_REPLY_BYTES, Reply
from gateway.sources.kubernetes.errors import ApiStatusError, require_json

T = TypeVar("T")


class _Version(WireStruct):
    version: str


class _Group(WireStruct):
    name: str
    versions: list[_Version]  # the preferred one first


class _Groups(WireStruct):
    groups: list[_Group]


class _Resource(WireStruct):
    name: str
    namespaced: bool


class _Resources(WireStruct):
    resources: list[_Resource]


@dataclass(frozen=True)
class Resource:
    root: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str | None, name: str | None = None) -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        return f"{self.root}{scope}/{self.plural}" + (f"/{quote(name, safe='')}" if name else "")


@dataclass(frozen=True)
class _Answer(Generic[T]):
    content: T
    asked_at: float
    server_was_ready: bool


async def is_ready(client: Client, timeout: float) -> bool:
    """Tell whether the server has started. Until then it lists its groups without the custom ones."""
    return (await client.request("GET", "/readyz", timeout=timeout)).status < 500


async def get_document(
    client: Client, path: str, shape: type[T], timeout: float, headers: Mapping[str, str] | None = None
) -> T:
    """Return one of the documents in which the server describes itself."""
    step = f"Plane {client.name}: discovering {path}"
    async with client.stream(path, {}, headers, timeout=timeout) as response, asyncio.timeout(timeout):
        if response.status != 200:  # The type of a 200 is not checked, since OpenAPI's JSON comes as text/plain.
            await require_json(response, step)
        body = await read_body(response, MAX_REPLY_BYTES)
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        raise ApiStatusError(step, Reply(response.status, body)) from None


class Discovery:
    """Reads the discovery API once for all of a plane's watchers, which mostly ask the same at the same time."""

    def __init__(self, client: Client, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self._answers: dict[str, _Answer[Any]] = {}
        self._refreshes = SingleFlight[str, SourceUnavailable | None]()

    async def find(self, group: str, plural: str, max_age: float) -> Resource | None:
        """Return the resource, or None if a ready server's own list omits it. A 404 could come from any proxy."""
        if not group:
            return Resource("/api/v1", plural)
        since = time.monotonic() - max_age
        groups = await self._get("/apis", _Groups, since)
        versions = [version for each in groups.content.groups if each.name == group for version in each.versions]
        for version in versions:
            root = f"/apis/{quote(group, safe='')}/{quote(version.version, safe='')}"
            listed = await self._get(root, _Resources, since)
            for resource in listed.content.resources:
                if resource.name == plural:
                    return Resource(root, plural, resource.namespaced)
        if not groups.server_was_ready:
            raise SourceUnavailable(f"Plane {self._client.name}: looking for {plural}.{group}: the server is not ready")
        return None

    async def aclose(self) -> None:
        await self._refreshes.close()

    async def _get(self, path: str, shape: type[T], since: float) -> _Answer[T]:
        """Return an answer that was asked for no earlier than `since`. A request in flight may be older than that."""
        while path not in self._answers or self._answers[path].asked_at < since:
            if error := await self._refreshes.run(path, lambda: self._refresh(path, shape)):
                raise error
        return self._answers[path]

    async def _refresh(self, path: str, shape: type[T]) -> SourceUnavailable | None:
        """Store a new answer. An error is returned, since nobody may be left waiting to catch it."""
        try:
            self._answers[path] = await self._fetch(path, shape)
        except SourceUnavailable as error:
            self._answers.pop(path, None)
            return error
        return None

    async def _fetch(self, path: str, shape: type[T]) -> _Answer[T]:
        asked_at = time.monotonic()
        ready = path != "/apis" or await is_ready(self._client, self._timeout)
        return _Answer(await get_document(self._client, path, shape, self._timeout), asked_at, ready)
