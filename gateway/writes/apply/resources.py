"""Sends the requests about one object, and finds its path by discovery."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from gateway.errors import SourceUnavailable
from gateway.sources.kubernetes.connection import Connection, Reply
from gateway.writes.apply.changes import Cause
from gateway.writes.apply.failures import Failure, failure_from_reply, malformed
from gateway.writes.apply.objects import Object, ObjectRef, maps_in

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# The server reads an apply's JSON as YAML, which refuses or folds these characters unless they are escaped.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class ApiResource(NamedTuple):
    plural: str
    namespaced: bool


class ResourcePath(NamedTuple):
    ref: ObjectRef
    plural: str

    @property
    def collection(self) -> str:
        scope = ("namespaces", self.ref.namespace) if self.ref.namespace else ()
        return "/".join((_version_path(self.ref), *map(_segment, (*scope, self.plural))))

    @property
    def path(self) -> str:
        return f"{self.collection}/{_segment(self.ref.name)}"


def _segment(text: str) -> str:
    return quote(text, safe="")


def _version_path(ref: ObjectRef) -> str:
    return ("/apis/" if "/" in ref.api_version else "/api/") + quote(ref.api_version)


class Resources:
    """Sends the requests of one diff, apply or delete. Each method raises Failure.

    It lives for that one call, so what it has discovered cannot go stale.
    """

    def __init__(self, connection: Connection, field_manager: str, concurrency: int) -> None:
        self._connection, self.field_manager = connection, field_manager
        self._slots = asyncio.Semaphore(concurrency)
        self._discovering = asyncio.Lock()
        self._served: dict[str, dict[str, ApiResource]] = {}

    async def each(self, work: Callable[[_Item], Awaitable[_Result]], items: Iterable[_Item]) -> list[_Result]:
        """Run `work` on each item, at most `concurrency` at a time, and return the results in order."""

        async def in_turn(item: _Item) -> _Result:
            async with self._slots:
                return await work(item)

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(in_turn(item)) for item in items]
        return [task.result() for task in tasks]

    async def locate(self, ref: ObjectRef, declared: ApiResource | None = None) -> ResourcePath:
        """Find an object's path, by discovery unless `declared` gives its kind. A cluster-scoped one loses its
        namespace.
        """
        served = declared or await self._discover(ref)
        if served is None:
            raise malformed(ref, f"has an unknown kind: the cluster does not serve {ref.kind} in {ref.api_version}")
        if served.namespaced and not ref.namespace:
            raise malformed(ref, "namespace not specified: set metadata.namespace")
        return ResourcePath(ref if served.namespaced else ref._replace(namespace=""), served.plural)

    async def _discover(self, ref: ObjectRef) -> ApiResource | None:
        async with self._discovering:
            if ref.kind not in self._served.get(ref.api_version, {}):
                listing = await self._read(ref, "discovery", _version_path(ref))
                self._served[ref.api_version] = {
                    found["kind"]: ApiResource(found["name"], found["namespaced"])
                    for found in maps_in(listing, "resources")
                    if "/" not in found["name"]
                }
        return self._served[ref.api_version].get(ref.kind)

    async def get(self, address: ResourcePath) -> Object | None:
        """Read the live object. Only a 404 gives None, as any other failure could hide a label that protects it."""
        return await self._read(address.ref, "read", address.path)

    async def pods(self, owner: ObjectRef, selector: str) -> list[Object]:
        path = ResourcePath(ObjectRef("v1", "Pod", owner.namespace, ""), "pods").collection
        return maps_in(await self._read(owner, "listing of pods", path, {"labelSelector": selector}), "items")

    async def apply(self, address: ResourcePath, item: Object, *, dry_run: bool = False) -> Object:
        text = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(item).decode())
        query = self._write_query(dry_run) | {"force": "true", "fieldValidation": "Strict"}
        step = "dry-run" if dry_run else "apply"
        reply = await self._send(
            address.ref, step, "PATCH", address.path, query, text.encode(), "application/apply-patch+yaml"
        )
        return _decode_reply(address.ref, step, reply)

    async def patch(self, address: ResourcePath, operations: list[Object], *, dry_run: bool = False) -> Object:
        body, query = msgspec.json.encode(operations), self._write_query(dry_run)
        reply = await self._send(
            address.ref, "clean-up", "PATCH", address.path, query, body, "application/json-patch+json"
        )
        return _decode_reply(address.ref, "clean-up", reply)

    async def check_creatable(self, address: ResourcePath, item: Object) -> None:
        """Raise if anything but its name being taken would stop this object from being created."""
        query = self._write_query(True) | {"fieldValidation": "Strict"}
        reply = await self._send(address.ref, "dry-run", "POST", address.collection, query, msgspec.json.encode(item))
        if not reply.ok and reply.failure.get("reason") != "AlreadyExists":
            raise failure_from_reply(address.ref, "dry-run", reply)

    async def delete(self, address: ResourcePath, uid: str, propagation: str, *, dry_run: bool = False) -> None:
        options: dict[str, object] = {"propagationPolicy": propagation, "preconditions": {"uid": uid}}
        if dry_run:
            # With a body, the server ignores dryRun in the query, and really deletes.
            options["dryRun"] = ["All"]
        reply = await self._send(address.ref, "delete", "DELETE", address.path, None, msgspec.json.encode(options))
        if not reply.ok and reply.status != 404:
            raise failure_from_reply(address.ref, "delete", reply)

    def _write_query(self, dry_run: bool) -> dict[str, str]:
        return {"fieldManager": self.field_manager} | ({"dryRun": "All"} if dry_run else {})

    async def _read(
        self, ref: ObjectRef, step: str, path: str, query: Mapping[str, str] | None = None
    ) -> Object | None:
        reply = await self._send(ref, step, "GET", path, query)
        return None if reply.status == 404 else _decode_reply(ref, step, reply)

    async def _send(
        self,
        ref: ObjectRef,
        step: str,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> Reply:
        try:
            return await self._connection.request(method, path, query=query, body=body, content_type=content_type)
        except SourceUnavailable as error:
            raise Failure(f"{ref.subject} {step} got no answer: {error}", Cause.UNAVAILABLE) from None


def _decode_reply(ref: ObjectRef, step: str, reply: Reply) -> Object:
    if not reply.ok:
        raise failure_from_reply(ref, step, reply)
    try:
        return msgspec.json.decode(reply.body, type=dict[str, Any])
    except msgspec.DecodeError:
        raise Failure(f"{ref.subject} {step} got an answer that is not Kubernetes'", Cause.UNAVAILABLE) from None
