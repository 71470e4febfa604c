"""What the ledger is given: one state of one Application, and when and how it was seen."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import msgspec

from gateway.formats.managed_fields import ManagedFields, managed_fields_of
from gateway.formats.times import read_timestamp
from gateway.ledger.records import to_seconds
from gateway.model.application import App
from gateway.model.application_decoding import decode_application
from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.objects import decode_envelope


class Arrival(Enum):
    LIVE = "live"  # a change, seen as it happened
    LATE = "late"  # a change from a resumed watch: none is missing, but its time must come from the object
    LISTED = "listed"  # a state from a list: any number of changes may lie between it and the last observation


@dataclass(frozen=True, slots=True)
class Observation:
    app: App
    seen_at: int
    arrival: Arrival = Arrival.LIVE
    deleted: bool = False  # `app` is then its last state
    version: int = 0  # its resourceVersion, or 0 if it has none
    spec: dict[str, Any] | None = None  # as written; None if only the record is at hand
    created_at: int | None = None
    written_at: int | None = None  # the newest time in its managedFields
    is_malformed: bool = False  # `app` then has only its name, uid and project
    spec_writers: tuple["_ManagedFields", ...] = ()  # the entries of its managedFields that own part of the spec

    def managed_fields(self) -> list[ManagedFields]:
        """Decode `spec_writers`, which is needed only after an edit of the spec."""
        return managed_fields_of(
            {"metadata": {"managedFields": msgspec.json.decode(msgspec.json.encode(self.spec_writers))}}
        )


class _ManagedFields(WireStruct):
    time: str | None = None
    manager: str | None = None
    fields_v1: msgspec.Raw = msgspec.Raw(b"null")


class _Metadata(WireStruct):
    resource_version: str = ""
    creation_timestamp: str | None = None
    managed_fields: list[_ManagedFields] | None = None


class _Application(WireStruct):
    metadata: _Metadata
    spec: dict[str, Any] | None = None


class _Identity(_Metadata):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Project(WireStruct):
    project: str | None = None


class _WithMetadata(WireStruct):
    metadata: _Identity


class _Identified(_WithMetadata):
    spec: _Project | None = None


_APPLICATION = msgspec.json.Decoder(_Application)
_IDENTIFIED, _METADATA = msgspec.json.Decoder(_Identified), msgspec.json.Decoder(_WithMetadata)


def _seconds(text: str | None) -> int | None:
    time = read_timestamp(text)
    return to_seconds(time) if time else None


def _spec_writers(metadata: _Metadata) -> tuple[_ManagedFields, ...]:
    """Copy the entries that own part of the spec, so that they do not keep the whole object's JSON in memory."""
    owning = (entry for entry in metadata.managed_fields or () if b'"f:spec"' in bytes(entry.fields_v1))
    return tuple(_ManagedFields(entry.time, entry.manager, entry.fields_v1.copy()) for entry in owning)


def observe_any(data: bytes, plane: str, seen_at: int, arrival: Arrival, *, deleted: bool = False) -> Observation:
    """Read an Application that an API server sent. If it is malformed, read only which app it is."""
    try:
        return observe(data, plane, seen_at, arrival, deleted=deleted)
    except (ValueError, RecursionError):
        pass
    try:
        raw = decode_envelope(_IDENTIFIED, data)
    except msgspec.ValidationError:  # The server checks the metadata of every object, but not always the spec.
        raw = _Identified(metadata=decode_envelope(_METADATA, data).metadata)
    metadata = raw.metadata
    names = {"name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid}
    return Observation(
        app=decode_application(msgspec.json.encode({"metadata": names, "spec": raw.spec}), plane),
        seen_at=seen_at,
        arrival=arrival,
        deleted=deleted,
        version=int(metadata.resource_version or 0),
        created_at=_seconds(metadata.creation_timestamp),
        is_malformed=True,
    )


def observe(
    data: bytes, plane: str, seen_at: int, arrival: Arrival = Arrival.LIVE, *, deleted: bool = False
) -> Observation:
    """Read an Application's JSON. Raises ValueError or RecursionError if it is malformed."""
    app = decode_application(data, plane)
    raw = _APPLICATION.decode(data)
    metadata = raw.metadata
    return Observation(
        app=app,
        seen_at=seen_at,
        arrival=arrival,
        deleted=deleted,
        version=int(metadata.resource_version or 0),
        spec=raw.spec or {},
        created_at=_seconds(metadata.creation_timestamp),
        written_at=_seconds(max((entry.time or "" for entry in metadata.managed_fields or ()), default=None)),
        spec_writers=_spec_writers(metadata),
    )
