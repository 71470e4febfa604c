"""The base classes of records, and the metadata, conditions and ids that all kinds share."""

import sys
from collections.abc import Iterable

import msgspec

from gateway.formats.times import Timestamp, read_timestamp
from gateway.formats.urls import without_credentials


class Record(msgspec.Struct, frozen=True, gc=False):
    """The base of every record. Records hold no cycles, so the garbage collector is told not to track them."""


class WireStruct(msgspec.Struct, rename="camel", gc=False):
    """A shape as Kubernetes sends it. Fields that are not declared are never decoded."""


class RawOwner(WireStruct):
    kind: str = ""
    name: str = ""
    uid: str | None = None
    controller: bool | None = None


class RawMetadata(WireStruct):
    name: str
    namespace: str | None = None
    uid: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[RawOwner] | None = None
    deletion_timestamp: str | None = None
    finalizers: list[str] | None = None

    @property
    def controller(self) -> RawOwner | None:
        return next((owner for owner in self.owner_references or () if owner.controller), None)


class RawCondition(WireStruct):
    type: str
    status: str | None = None
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class Condition(Record, frozen=True):
    type: str
    status: str | None
    reason: str | None
    message: str | None
    changed_at: Timestamp | None


def intern_or_none(text: str | None) -> str | None:
    """Return the shared copy of a string that many records repeat. Empty, which is Go's unset, gives None."""
    return sys.intern(text) if text else None


def read_message(text: str | None) -> str | None:
    """Return a controller's message without credentials, since messages quote repository URLs in full."""
    return without_credentials(text) if text else None


def read_conditions(conditions: Iterable[RawCondition] | None) -> tuple[Condition, ...]:
    return tuple(
        Condition(
            raw.type,
            intern_or_none(raw.status),
            intern_or_none(raw.reason),
            read_message(raw.message),
            read_timestamp(raw.last_transition_time),
        )
        for raw in conditions or ()
    )


def object_id(type_name: str, plane: str, namespace: str | None, name: str) -> str:
    return f"{type_name}:{plane}/{namespace or ''}/{name}"


def split_id(id: str) -> tuple[str, str, str, str] | None:
    """Return an id's type, plane, namespace and name, or None if it is not an id.

    It is split from the right, since a plane named after a kubeconfig context may hold `/` and `:`.
    """
    type_name, _, place = id.partition(":")
    parts = place.rsplit("/", 2)
    return (type_name, parts[0], parts[1], parts[2]) if len(parts) == 3 else None
