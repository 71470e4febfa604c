"""Reads a Helm repository's index.yaml as a stream, and keeps only where each version's archive is.

An index can reach a gigabyte, nearly all of it descriptions. It is read as YAML events, which cover JSON too.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple, TypeAlias

import msgspec
import yaml

from gateway.errors import InvalidSourceData

MAX_INDEX_BYTES = 1 << 30  # as in Argo CD
MAX_VERSIONS = 50_000  # of one chart
_MAX_VALUE_BYTES = 4 << 20
_MAX_CHART_BYTES = 16 << 20
_MAX_DEPTH = 64
_CHUNK_BYTES = 16 << 10
_CHART_OVERHEAD_BYTES = 200
_NODE_OVERHEAD_BYTES = 100
_KEPT_FIELDS = ("version", "urls", "digest", "<<")
_NULLS = ("", "~", "null", "Null", "NULL")
_CUT_ESCAPE = re.compile(rb"\\(u[dD]?)?\Z")
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")

_Node: TypeAlias = "str | list[_Node] | dict[str, _Node] | None"


class IndexEntry(NamedTuple):
    version: str
    url: str  # as written, so it may be relative
    digest: str  # SHA-256 in hexadecimal, or empty


@dataclass(frozen=True, repr=False)
class Index:
    _charts: dict[str, bytes]  # each chart's entries, compressed
    size: int  # approximate bytes in memory

    def entries(self, chart: str) -> list[IndexEntry]:
        """List a chart's versions in the order of the file. An unknown chart has none."""
        packed = self._charts.get(chart)
        return msgspec.msgpack.decode(zlib.decompress(packed), type=list[IndexEntry]) if packed else []


def read_index(file: IO[bytes], name: str, max_kept_bytes: int) -> Index:
    """Read an index from the start of `file`. `name` is used in error messages, which quote none of the content."""
    try:
        return _IndexParser(file, name, max_kept_bytes).read()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InvalidSourceData(f"{name}{f', line {mark.line + 1}' if mark else ''}: not YAML or JSON") from None


class _Input:
    """Feeds the YAML parser, and stops it before it holds one endless value in memory."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self.bytes_since_event = 0

    def read(self, size: int = _CHUNK_BYTES) -> bytes:
        chunk = self._file.read(size)
        while _CUT_ESCAPE.search(chunk[-3:]) and len(chunk) < 2 * size and (following := self._file.read(1)):
            chunk += following
        self.bytes_since_event += len(chunk)
        if self.bytes_since_event > _MAX_VALUE_BYTES:
            raise InvalidSourceData(f"{self._name}: holds a value of over {_MAX_VALUE_BYTES >> 20} MB")
        # JSON writes an emoji as two escaped surrogates, which YAML refuses. No field that is kept holds one.
        return _ESCAPED_SURROGATE.sub(rb"\\ufd", chunk)


class _IndexParser:
    def __init__(self, file: IO[bytes], name: str, max_kept_bytes: int) -> None:
        self._name, self._max_kept_bytes = name, max_kept_bytes
        self._input = _Input(file, name)
        self._events = yaml.parse(self._input, yaml.CBaseLoader)
        self._anchors: dict[str, _Node] = {}
        self._anchored_bytes = 0
        self._field_bytes = 0

    def read(self) -> Index:
        top = next((event for event in self._events if isinstance(event, yaml.NodeEvent)), None)
        index = None
        if isinstance(top, yaml.MappingStartEvent):
            for key, event in self._pairs(0):
                if key == "entries":
                    index = self._charts(event)
                else:
                    self._skip(event, 1)
        if index is None:
            raise InvalidSourceData(f"{self._name}: not the index of a Helm repository, since it has no `entries`")
        return index

    def _charts(self, start: yaml.Event) -> Index:
        charts, size = {}, _CHART_OVERHEAD_BYTES
        if not isinstance(start, yaml.MappingStartEvent):
            self._skip(start, 1)
            return Index({}, size)
        for chart, event in self._pairs(1):
            charts[chart] = zlib.compress(msgspec.msgpack.encode(self._versions(event)))
            size += _CHART_OVERHEAD_BYTES + len(chart) + len(charts[chart])
            if size > self._max_kept_bytes:
                raise InvalidSourceData(f"{self._name}: its list of versions does not fit in --chart-memory-bytes")
        return Index(charts, size)

    def _versions(self, start: yaml.Event) -> list[IndexEntry]:
        """Read one chart's entries. Like Helm, this passes over those that name no version or archive."""
        nodes: Iterable[_Node]
        if isinstance(start, yaml.SequenceStartEvent) and not start.anchor:
            nodes = map(self._kept_fields, self._items())
        else:
            node = self._field(start, 2)
            nodes = node if isinstance(node, list) else ()
        entries, size = [], 0
        for entry in filter(None, map(_entry, nodes)):
            entries.append(entry)
            size += sum(map(len, entry))
            if len(entries) > MAX_VERSIONS or size > _MAX_CHART_BYTES:
                limits = f"over {MAX_VERSIONS:,} versions, or over {_MAX_CHART_BYTES >> 20} MB of URLs"
                raise InvalidSourceData(f"{self._name}: one chart has {limits}")
        return entries

    def _kept_fields(self, start: yaml.Event) -> _Node:
        if not isinstance(start, yaml.MappingStartEvent) or start.anchor:
            return self._field(start, 3)
        fields = {}
        for key, event in self._pairs(3):
            if key in _KEPT_FIELDS:
                fields[key] = self._field(event, 4)
            else:
                self._skip(event, 4)
        return fields

    def _items(self) -> Iterator[yaml.Event]:
        """Yield the first event of each item of the open list or map. The caller must consume the rest of the item."""
        for event in self._events:
            self._input.bytes_since_event = 0
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _pairs(self, depth: int) -> Iterator[tuple[str, yaml.Event]]:
        """Yield each key of the open map, with the first event of its value."""
        for event in self._items():
            if isinstance(event, yaml.ScalarEvent) and not event.anchor:
                yield event.value, next(self._events)
            else:
                key = self._build(event, depth + 1, is_anchored=False)
                yield key if isinstance(key, str) else "", next(self._events)

    def _skip(self, start: yaml.Event, depth: int) -> None:
        """Consume a node. Only its anchored parts are kept, since a later alias may need them."""
        if isinstance(start, yaml.AliasEvent):
            return
        if getattr(start, "anchor", None):
            self._field(start, depth)
        elif isinstance(start, yaml.CollectionStartEvent):
            self._check_depth(depth)
            for event in self._items():
                self._skip(event, depth + 1)

    def _field(self, start: yaml.Event, depth: int) -> _Node:
        self._field_bytes = 0
        return self._build(start, depth, is_anchored=False)

    def _build(self, start: yaml.Event, depth: int, *, is_anchored: bool) -> _Node:
        """Build a node. An alias shares its anchor's node, so aliases cannot multiply the memory that is used."""
        self._check_depth(depth)
        anchor = getattr(start, "anchor", None)
        is_alias = isinstance(start, yaml.AliasEvent)
        is_anchored = is_anchored or bool(anchor and not is_alias)
        self._charge(len(getattr(start, "value", "")), is_anchored=is_anchored)
        if is_alias:
            return self._anchors.get(anchor or "")
        node: _Node
        if isinstance(start, yaml.ScalarEvent):
            node = None if not start.style and start.value in _NULLS else start.value
        elif isinstance(start, yaml.SequenceStartEvent):
            node = [self._build(event, depth + 1, is_anchored=is_anchored) for event in self._items()]
        else:
            node = {}
            for key, event in self._pairs(depth):
                self._charge(len(key), is_anchored=is_anchored)
                node[key] = self._build(event, depth + 1, is_anchored=is_anchored)
        if anchor:
            self._charge(len(anchor), is_anchored=True)
            self._anchors[anchor] = node
        return node

    def _charge(self, text_bytes: int, *, is_anchored: bool) -> None:
        size = _NODE_OVERHEAD_BYTES + text_bytes
        self._field_bytes += size
        self._anchored_bytes += size if is_anchored else 0
        if max(self._field_bytes, self._anchored_bytes) > _MAX_CHART_BYTES:
            raise InvalidSourceData(f"{self._name}: a field, or its anchors, take over {_MAX_CHART_BYTES >> 20} MB")

    def _check_depth(self, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise InvalidSourceData(f"{self._name}: nested more than {_MAX_DEPTH} levels deep")


def _entry(node: _Node) -> IndexEntry | None:
    version, urls, digest = (_member(node, key) for key in ("version", "urls", "digest"))
    url = urls[0] if isinstance(urls, list) and urls else None
    if not isinstance(version, str) or not isinstance(url, str):
        return None
    return IndexEntry(version, url, digest.lower().removeprefix("sha256:") if isinstance(digest, str) else "")


def _member(node: _Node, key: str) -> _Node:
    """Look a key up in a map, and then in the maps that it merges with `<<`."""
    pending = [node]
    for _ in range(_MAX_DEPTH):
        current = pending.pop(0) if pending else None
        if isinstance(current, list) and current is not node:
            pending[:0] = current[:_MAX_DEPTH]
        elif isinstance(current, dict):
            if key in current:
                return current[key]
            pending.insert(0, current.get("<<"))
    return None
