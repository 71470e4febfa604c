"""Objects off the wire, decoded one at a time so that a malformed one costs only itself."""

import logging
import sys
from typing import Any, TypeVar

import msgspec

from gateway.model.kinds import Key, Kind
from gateway.model.metadata import WireStruct

log = logging.getLogger(__name__)

_KUBERNETES_DEPTH = 10_000  # the deepest JSON that the API server stores
T = TypeVar("T")


class ObjectVersion(WireStruct):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""

    @property
    def key(self) -> Key:
        return sys.intern(self.namespace), self.name


class _Identified(WireStruct):
    metadata: ObjectVersion


_IDENTIFIED = msgspec.json.Decoder(_Identified)


def decode_envelope(decoder: msgspec.json.Decoder[T], data: bytes | bytearray | msgspec.Raw) -> T:
    """Even skipping a value recurses, and one tenant's deeply nested object must not cost the list that holds it."""
    try:
        return decoder.decode(data)
    except RecursionError:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _KUBERNETES_DEPTH)
        try:
            return decoder.decode(data)
        finally:
            sys.setrecursionlimit(limit)


def identify(data: msgspec.Raw) -> ObjectVersion:
    return decode_envelope(_IDENTIFIED, data).metadata


def decode_object(kind: Kind, key: Key, data: bytes | msgspec.Raw, plane: str, place: str = "") -> Any | None:
    """The record. For a malformed object it is None, and the cause is logged: a field and a type, never a value."""
    try:
        return kind.value.decode(data, plane)
    except Exception as error:
        explained = isinstance(error, msgspec.DecodeError) or (
            isinstance(error, ValueError) and kind is not Kind.SECRET
        )
        cause = "nested too deeply" if isinstance(error, RecursionError) else type(error).__name__
        where, name = place or f"Plane {plane}", "/".join(filter(None, key))
        log.warning("%s: %s %s is left out: %s", where, kind.value.kind, name, error if explained else cause)
        return None
