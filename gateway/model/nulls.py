"""Finds the nulls of `valuesObject` and puts them back. They delete a chart's defaults, and only the spec has them."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from gateway.model.sources import PinnedSource, PinnedSources

Nulls = tuple[tuple[int, tuple[str, ...]], ...]  # each as its source's position, and its keys in the Helm settings


def nulls_in(sources: PinnedSources) -> Nulls:
    return tuple(
        (position, path)
        for position, pinned in enumerate(sources)
        if pinned.source.helm and b":null" in pinned.source.helm
        for path in _null_paths(msgspec.json.decode(pinned.source.helm).get("valuesObject"), ("valuesObject",))
    )


def nulls_given(spec: PinnedSources, synced: PinnedSources) -> Nulls | None:
    """Return the nulls that a sync had under this spec, or None if it had other settings than the spec's."""
    nulls = nulls_in(spec)
    for position in {position for position, _ in nulls}:
        if position >= len(synced) or not spec[position].source.as_recorded().is_same_as(synced[position].source):
            return None
    return nulls


def with_nulls(sources: PinnedSources, nulls: Nulls | None) -> PinnedSources:
    """Return recorded sources as they were written."""
    if not nulls:
        return sources
    return tuple(
        _with_null_paths(pinned, [path for position, path in nulls if position == index])
        for index, pinned in enumerate(sources)
    )


def _null_paths(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for key, item in value.items() if type(value) is dict else ():
        if item is None:
            yield (*path, key)
        else:
            yield from _null_paths(item, (*path, key))


def _with_null_paths(pinned: PinnedSource, paths: list[tuple[str, ...]]) -> PinnedSource:
    if not (paths and pinned.source.helm):
        return pinned
    settings = msgspec.json.decode(pinned.source.helm)
    for *parents, key in paths:
        holder = settings
        for parent in parents:
            holder = holder.get(parent) if type(holder) is dict else None
        if type(holder) is dict:
            holder.setdefault(key, None)
    return PinnedSource(replace(pinned.source, helm=msgspec.json.encode(settings, order="sorted")), pinned.revision)
