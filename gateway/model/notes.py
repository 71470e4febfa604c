"""The free text on an Application: its annotations, `spec.info` and external URLs."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from gateway.model import application_wire as wire
from gateway.model.hidden import Hidden
from gateway.model.metadata import Record

# Copies of the whole object, and what Argo CD writes for its own use at each refresh or notification.
_DROPPED_KEYS = frozenset(
    {
        "kubectl.kubernetes.io/last-applied-configuration",
        "kapp.k14s.io/original",
        "notified.notifications.argoproj.io",
        *(
            f"{prefix}/{name}"
            for prefix in ("argocd.argoproj.io", "apps.hanzo.ai")
            for name in ("refresh", "refresh-timestamp", "hydrate", "hydrate-timestamp")
        ),
    }
)


class Notes(Record, frozen=True, array_like=True):
    """Text as its author wrote it. It may hold credentials, so it must be masked before it is served or stored."""

    annotations: dict[str, str]
    info: list[tuple[str, str]]  # the entries of spec.info that may be links, as name and value
    external_urls: list[str]


class _OnlyAnnotations(Record, frozen=True, array_like=True):
    annotations: dict[str, str]


_ENCODER = msgspec.msgpack.Encoder(order="deterministic")
_DECODER = msgspec.msgpack.Decoder(Notes)
_ANNOTATIONS_DECODER = msgspec.msgpack.Decoder(_OnlyAnnotations)
_shared = lru_cache(maxsize=256)(Hidden[bytes].of)  # The apps of one set often have the same annotations.


def pack_notes(app: wire.RawApplication) -> Hidden[bytes] | None:
    """Return the notes as one string of bytes, which takes far less memory than a dictionary."""
    written = app.metadata.annotations
    info = app.spec.info if app.spec else None
    urls = app.status.summary.external_urls if app.status and app.status.summary else None
    if not (written or info or urls):
        return None
    notes = Notes(
        {key: value for key, value in (written or {}).items() if key not in _DROPPED_KEYS},
        [(entry.name, entry.value) for entry in info or () if "://" in entry.value],
        urls or [],
    )
    return _shared(_ENCODER.encode(notes)) if notes.annotations or notes.info or urls else None


def unpack_notes(packed: Hidden[bytes] | None) -> Notes:
    data = packed.reveal() if packed else None
    return _DECODER.decode(data) if data else Notes({}, [], [])


def unpack_annotations(packed: Hidden[bytes] | None) -> dict[str, str]:
    """Return the annotations without decoding the other notes, since a filter reads the annotations of every app."""
    data = packed.reveal() if packed else None
    return _ANNOTATIONS_DECODER.decode(data).annotations if data else {}


def argocd_annotation(annotations: Mapping[str, str], name: str) -> str | None:
    """Return one of Argo CD's own annotations, under its prefix or Hanzo CD's."""
    return annotations.get(f"argocd.argoproj.io/{name}") or annotations.get(f"apps.hanzo.ai/{name}")
