"""The objects that Argo CD manages for an app. A fleet has a dozen for each app, so they are held compactly."""

import sys
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from gateway.model.application_wire import RawResource
from gateway.model.metadata import Record, intern_or_none, read_message

ObjectKey = tuple[str, str]  # kind and name

_PLACES = msgspec.msgpack.Decoder(list[tuple[str | None, str]])


class ManagedResource(Record, frozen=True):
    group: str | None
    kind: str
    namespace: str | None
    name: str
    sync: str | None
    health: str | None
    message: str | None
    requires_pruning: bool = False  # It is in the cluster, and no longer in the sources.
    requires_confirmation: bool = False  # before it is deleted


class ResourceState(Record, frozen=True, cache_hash=True):
    """All that is known of an object but its namespace and name. Most of a fleet's objects share a few of these."""

    group: str | None
    kind: str
    sync: str | None
    health: str | None
    message: str | None
    requires_pruning: bool
    requires_confirmation: bool


class ResourceTable(Record, frozen=True):
    """One app's objects, in the order of `status.resources`."""

    states: tuple[ResourceState, ...]
    kinds: frozenset[str]
    packed_places: bytes  # the namespace and name for each of `states`

    def unpack(self) -> list[ManagedResource]:
        places = _PLACES.decode(self.packed_places)
        return [
            ManagedResource(
                state.group,
                state.kind,
                namespace,
                name,
                state.sync,
                state.health,
                state.message,
                state.requires_pruning,
                state.requires_confirmation,
            )
            for state, (namespace, name) in zip(self.states, places, strict=True)
        ]

    def of_kind(self, kind: str) -> list[ManagedResource]:
        return [resource for resource in self.unpack() if resource.kind == kind] if kind in self.kinds else []

    def may_name(self, text: str) -> bool:
        """Tell without unpacking whether `text` may be an object's name or namespace. False is certain."""
        return text.encode(errors="replace") in self.packed_places


@lru_cache(maxsize=1024)
def _shared_state(
    group: str | None,
    kind: str,
    sync: str | None,
    is_extra: bool | None,
    needs_confirmation: bool | None,
    health: str | None = None,
    message: str | None = None,
) -> ResourceState:
    return ResourceState(
        intern_or_none(group),
        sys.intern(kind),
        intern_or_none(sync),
        intern_or_none(health),
        message,
        bool(is_extra),
        bool(needs_confirmation),
    )


@lru_cache(maxsize=1024)
def _shared_kinds(kinds: frozenset[str]) -> frozenset[str]:
    return kinds


@lru_cache(maxsize=1024)
def _shared_states(states: tuple[ResourceState, ...]) -> tuple[ResourceState, ...]:
    """Share a whole list, since the apps of one chart mostly have the same kinds of objects in the same states."""
    return states


def read_resources(resources: Sequence[RawResource]) -> ResourceTable:
    states = [
        _shared_state(
            raw.group,
            raw.kind,
            raw.status,
            raw.requires_pruning,
            raw.requires_deletion_confirmation,
            raw.health.status,
            read_message(raw.health.message),
        )
        if raw.health
        else _shared_state(raw.group, raw.kind, raw.status, raw.requires_pruning, raw.requires_deletion_confirmation)
        for raw in resources
    ]
    kinds = _shared_kinds(frozenset([state.kind for state in states]))
    places = [(raw.namespace or None, raw.name) for raw in resources]
    return ResourceTable(_shared_states(tuple(states)), kinds, msgspec.msgpack.encode(places))
