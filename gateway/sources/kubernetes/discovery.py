"""Which version of a kind a cluster serves, if any."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from gateway.errors import SourceUnavailable
from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.connection import Reply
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


class Discovery:
    """Shared by a plane's watches, which mostly ask the same things at the same time."""

    def __init__(self, client: Client, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self._answers: dict[str, tuple[float, Any]] = {}
        self._locks: dict[str, asyncio.Lock] = {}

    async def find(self, group: str, plural: str, max_age: float) -> Resource | None:
        """None only on the word of a ready server's own list. A 404 proves nothing: any proxy can send one."""
        if not group:
            return Resource("/api/v1", plural)
        since = time.monotonic() - max_age
        ready, groups = await self._shared("/apis", _Groups, since)
        for version in (version for each in groups.groups if each.name == group for version in each.versions):
            root = f"/apis/{quote(group, safe='')}/{quote(version.version, safe='')}"
            _, listed = await self._shared(root, _Resources, since)
            for resource in listed.resources:
                if resource.name == plural:
                    return Resource(root, plural, resource.namespaced)
        if not ready:
            raise SourceUnavailable(f"Plane {self._client.name}: looking for {plural}.{group}: the server is not ready")
        return None

    async def _shared(self, path: str, shape: type[T], since: float) -> tuple[bool, T]:
        called = time.monotonic()
        async with self._locks.setdefault(path, asyncio.Lock()):
            dated, answer = self._answers.get(path, (-math.inf, None))
            if dated < (called if isinstance(answer, SourceUnavailable) else since):
                dated = time.monotonic()
                try:
                    answer = await self._fetch(path, shape)
                except SourceUnavailable as error:
                    dated, answer = time.monotonic(), error  # shared only with those already waiting
                self._answers[path] = dated, answer
        if isinstance(answer, SourceUnavailable):
            raise answer
        found: tuple[bool, T] = answer
        return found

    async def _fetch(self, path: str, shape: type[T]) -> tuple[bool, T]:
        # A starting server lists its groups before it knows its custom ones.
        ready = path != "/apis" or (await self._client.request("GET", "/readyz", timeout=self._timeout)).status < 500
        step = f"Plane {self._client.name}: discovering {path}"
        async with self._client.stream(path, {}, timeout=self._timeout) as response, asyncio.timeout(self._timeout):
            await require_json(response, step)
            body = await response.read()
        try:
            return ready, msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError:
            raise ApiStatusError(step, Reply(response.status, body)) from None
