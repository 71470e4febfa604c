"""Finds which of the ledger's clusters a plane is. Gateways that share a ledger may give one name to several."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

from gateway.errors import SourceUnavailable
from gateway.model.kinds import FeedState
from gateway.sources.kubernetes.identity import read_anchors, read_app_uids
from gateway.sources.kubernetes.source import ClusterHandle

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.ledger.sql.clusters import Evidence
    from gateway.sources.kubernetes.list_watch import Collection

log = logging.getLogger(__name__)
T = TypeVar("T")

_ANSWER_SECONDS = 3  # A query waits this long for a cluster to say which it is.


class Transactions(Protocol):
    def __call__(self, work: Callable[["Connection"], T]) -> Awaitable[T]: ...


class ClusterIdentity:
    """One plane's identity, which all its recorders share."""

    def __init__(self, plane: str, cluster: ClusterHandle) -> None:
        self.number: int | None = None  # among the clusters of that name; None until the cluster has been recognized
        self._plane, self._cluster = plane, cluster
        self._registering = asyncio.Lock()

    async def register(self, write: Transactions) -> int:
        """Ask the cluster which it is, and add it to the ledger if it is new there."""
        from gateway.ledger.sql import clusters

        async with self._registering:
            evidence = await self._read_evidence(write)
            address = await self._cluster.client.address()
            found = await write(partial(clusters.register, evidence=evidence, address=address, current=self.number))
            self.number = found.number
        if found.is_new and found.number:
            log.warning(
                "Plane %s: the ledger has another cluster of that name. Their history is kept apart", self._plane
            )
        return found.number

    async def find(self, read: Transactions) -> int | None:
        """Return the cluster's number without writing, or None if the ledger does not have it.

        A cluster that cannot be asked is taken to be the only one that was last seen at its address.
        """
        from gateway.ledger.sql import clusters

        if self.number is not None:
            return self.number
        if any(watcher.state is FeedState.LIVE for watcher in self._cluster.source.application_watchers):
            with suppress(SourceUnavailable, TimeoutError):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    evidence = await self._read_evidence(read)
                number = await read(partial(clusters.recognize, evidence=evidence))
                if self.number is None:  # A recorder may have registered it meanwhile.
                    self.number = number
                return self.number
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                address = await self._cluster.client.address()
        except (SourceUnavailable, TimeoutError):
            return None
        return await read(partial(clusters.find_by_address, plane=self._plane, address=address))

    async def _read_evidence(self, read: Transactions) -> "Evidence":
        """Read from the server, since the fleet may still hold another cluster's apps. List apps only if needed."""
        from gateway.ledger.sql import clusters

        watchers = [watcher for watcher in self._cluster.source.application_watchers if watcher.collection]
        one_for_each_group = {watcher.target.group: watcher.collection for watcher in watchers}
        anchors = await _from_each(read_anchors, list(one_for_each_group.values()))
        evidence = clusters.Evidence(self._plane, anchors, [])
        if await read(partial(clusters.recognize, evidence=evidence)) is not None:
            return evidence
        return evidence._replace(app_uids=await _from_each(read_app_uids, [each.collection for each in watchers]))


async def _from_each(
    read: Callable[["Collection"], Awaitable[list[str]]], collections: Sequence["Collection | None"]
) -> list[str]:
    return [uid for collection in collections if collection for uid in await read(collection)]
