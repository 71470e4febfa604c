"""Decodes Kubernetes objects one at a time, so that a malformed one does not fail the others."""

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
        return sys.intern(self.namespace), sys.intern(self.name)  # The record has both too.


class _Identified(WireStruct):
    metadata: ObjectVersion


_IDENTIFIED = msgspec.json.Decoder(_Identified)


def decode_envelope(decoder: msgspec.json.Decoder[T], data: bytes | bytearray | msgspec.Raw) -> T:
    """Decode the JSON around objects, such as a list or an event, however deeply the objects are nested.

    Even skipping a value recurses, and one tenant's deep object must not fail the list that holds it.
    """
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
    """Return the record, or None for a malformed object. The log then names a field and a type, never a value."""
    try:
        return kind.value.decode(data, plane)
    except Exception as error:
        is_safe_to_log = isinstance(error, msgspec.DecodeError) or (
            isinstance(error, ValueError) and kind is not Kind.SECRET
        )
        cause = "nested too deeply" if isinstance(error, RecursionError) else type(error).__name__
        where, name = place or f"Plane {plane}", "/".join(filter(None, key))
        log.warning("%s: %s %s is left out: %s", where, kind.value.kind, name, error if is_safe_to_log else cause)
        return None
