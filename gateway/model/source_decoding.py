"""Decodes the sources of an Application, and takes the credentials out of their URLs."""

import sys
from typing import Any

import msgspec

from gateway.formats.urls import without_credentials
from gateway.model import application_wire as wire
from gateway.model.hidden import Hidden
from gateway.model.metadata import intern_or_none
from gateway.model.sources import Source

NO_SOURCE = Source("")


class _KnownSource(wire.RawSource, forbid_unknown_fields=True):
    """A source with no other field. Nearly all are, so they are decoded only once."""


_KNOWN_SOURCE = msgspec.json.Decoder(_KnownSource | None)
_KNOWN_FIELDS = frozenset(field.encode_name for field in msgspec.structs.fields(wire.RawSource))
_SOURCE = msgspec.json.Decoder(wire.RawSource)
_SORTED = msgspec.json.Encoder(order="sorted")


class SourceDecoder:
    """Decodes each distinct source of one app once, so that its deploys share one record."""

    def __init__(self) -> None:
        self._seen: dict[bytes, Source | None] = {}

    def one(self, raw: msgspec.Raw) -> Source | None:
        text = bytes(raw)
        if text not in self._seen:
            self._seen[text] = decode_source(text)
        return self._seen[text]

    def of(self, holder: wire.RawSourced | None) -> list[Source]:
        """Return `sources` if it has any entries, and otherwise `source`, as Argo CD does."""
        if holder is None:
            return []
        if holder.sources:
            return [self.one(raw) or NO_SOURCE for raw in holder.sources]
        source = self.one(holder.source)
        return [source] if source and source.repo_url else []  # Go writes an empty source where there is none.


def decode_source(text: bytes) -> Source | None:
    try:
        known = _KNOWN_SOURCE.decode(text)
    except msgspec.ValidationError:
        source = read_source(_SOURCE.decode(text))  # This raises if the fault is not an unknown field.
        unknown = (name for name, value in msgspec.json.decode(text).items() if value and name not in _KNOWN_FIELDS)
        return msgspec.structs.replace(source, unknown_fields=tuple(sorted(unknown)))
    return None if known is None else read_source(known, may_hold_credentials=b"@" in text)


def read_source(raw: wire.RawSource, *, may_hold_credentials: bool = True) -> Source:
    clean = _without_credentials(raw) if may_hold_credentials else raw
    value_files = clean.helm and clean.helm.get("valueFiles")
    return Source(
        repo_url=sys.intern(clean.repo_url or ""),
        path=intern_or_none(clean.path),
        chart=intern_or_none(clean.chart),
        ref=intern_or_none(clean.ref),
        target_revision=intern_or_none(clean.target_revision),
        name=intern_or_none(clean.name),
        helm=_encode_unless_empty(clean.helm),
        kustomize=_encode_unless_empty(clean.kustomize),
        directory=_encode_unless_empty(clean.directory),
        plugin=None if clean.plugin is None else _SORTED.encode(clean.plugin),
        value_files=msgspec.convert(value_files, tuple[str, ...]) if value_files else (),
        written_url=None if clean is raw or clean == raw else Hidden.of(raw.repo_url or ""),
        tag_prefix=intern_or_none(clean.tag_prefix),
    )


def _encode_unless_empty(settings: dict[str, Any] | None) -> bytes | None:
    """Drop a tool's block that sets nothing, as Argo CD does, so that it does not choose the tool.

    Argo CD keeps an empty `plugin` block.
    """
    return _SORTED.encode(settings) if settings and _sets_something(settings) else None


def _sets_something(settings: dict[str, Any]) -> bool:
    if settings.get("valuesObject") is not None:  # Argo CD counts even an empty one.
        return True
    jsonnet = settings.get("jsonnet")
    if isinstance(jsonnet, dict):
        settings = settings | {"jsonnet": any(jsonnet.values())}
    return any(settings.values())


def _without_credentials(raw: wire.RawSource) -> wire.RawSource:
    """Clean the URLs that say where files are. Inline values stay as written, since they are what is rendered."""
    return msgspec.structs.replace(
        raw,
        repo_url=without_credentials_anywhere(raw.repo_url),
        helm=_clean_settings(raw.helm, "valueFiles", "fileParameters"),
        kustomize=_clean_settings(raw.kustomize, "components"),
    )


def _clean_settings(settings: dict[str, Any] | None, *keys: str) -> dict[str, Any] | None:
    if settings is None:
        return None
    return settings | {key: without_credentials_anywhere(settings[key]) for key in keys if key in settings}


def without_credentials_anywhere(value: Any) -> Any:
    """Return a copy of a JSON value in which no URL has credentials."""
    if isinstance(value, str):
        return without_credentials(value)
    if isinstance(value, list):
        return [without_credentials_anywhere(item) for item in value]
    if isinstance(value, dict):
        return {key: without_credentials_anywhere(item) for key, item in value.items()}
    return value
