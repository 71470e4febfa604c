"""Builds values from the events of a YAML parser, within bounds on depth and on what aliases expand to."""

import json
from collections.abc import Iterator
from sys import intern
from typing import Any, NamedTuple

from yaml import (
    DocumentEndEvent,
    MappingEndEvent,
    MappingStartEvent,
    MarkedYAMLError,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from gateway.formats.yaml_scalars import NUMBER_STARTS, WORDS, plain_scalar, tagged_scalar
from gateway.runtime.budget import ALIASED_VALUE_COST, Budget

MAX_DEPTH = 100
MAX_ALIASED_NODES = 200_000  # in one file; far above real anchors, far below an alias bomb
MAX_ALIASED_CHARACTERS = 16_000_000

# Where the next value goes, when that is not under a key: it is a key itself, a list's item, or is merged by `<<`.
_KEY, _ITEM, _MERGE = object(), object(), object()


class TopLevelEntry(NamedTuple):
    line: int
    key: str
    value: Any


class Builder:
    """Builds the documents of one file, which share the bounds on aliases."""

    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget
        self._aliased_nodes = self._aliased_characters = 0

    def build(self, events: Iterator[Any]) -> tuple[Any, list[TopLevelEntry]]:
        """Read one document. Return its value, and its root map's entries as written, repeated keys included.

        This is one loop with few calls, because it runs for every scalar of every file and decides how long a first
        search by value takes. It does not recurse, so depth is bounded as it comes. Raises MarkedYAMLError.
        """
        anchors: dict[str, Any] = {}
        top_level: list[TopLevelEntry] = []
        outer: list[tuple[Any, Any, str | None]] = []  # for each open map or list: its holder, place and anchor
        holder: Any = []
        place: Any = _ITEM
        key_line = 0
        try:
            for event in events:
                kind = type(event)
                if kind is ScalarEvent:
                    value, anchor = event.value, event.anchor
                    if event.tag:
                        value = tagged_scalar(value, event.tag)
                    elif event.style:
                        pass
                    elif value in WORDS or value[0] in NUMBER_STARTS:
                        value = plain_scalar(value)
                    elif value == "<<" and place is _KEY:
                        place = _MERGE
                        continue
                elif kind is MappingStartEvent or kind is SequenceStartEvent:
                    outer.append((holder, place, event.anchor))
                    _check_depth(len(outer))
                    holder, place = ({}, _KEY) if kind is MappingStartEvent else ([], _ITEM)
                    continue
                elif kind is MappingEndEvent or kind is SequenceEndEvent:
                    value = holder
                    holder, place, anchor = outer.pop()
                elif kind is DocumentEndEvent:
                    break
                elif event.anchor in anchors:
                    value, anchor = self._copy(anchors[event.anchor], len(outer)), None
                else:
                    raise ValueError("an alias names no earlier anchor; quote a value that starts with *")

                if anchor:
                    anchors[anchor] = value
                if place is _KEY:
                    # Keys are interned, because a fleet's files repeat them.
                    place = intern(value if type(value) is str else _key_text(value))
                    if len(outer) == 1:
                        key_line = event.start_mark.line + 1
                elif place is _ITEM:
                    holder.append(value)
                elif place is _MERGE:
                    _merge(holder, value)
                    place = _KEY
                else:
                    holder[place] = value
                    if len(outer) == 1:
                        top_level.append(TopLevelEntry(key_line, place, value))
                    place = _KEY
        except UnicodeError:
            raise
        except ValueError as error:
            raise MarkedYAMLError(problem=str(error), problem_mark=event.start_mark) from None
        return holder[0], top_level

    def _copy(self, value: Any, depth: int) -> Any:
        """Copy an alias's maps and lists. Its scalars stay the anchor's own objects, by which masking finds them."""
        kind = type(value)
        nodes = 1 + (len(value) if kind is dict else 0)
        characters = sum(map(len, value)) if kind is dict else len(value) if kind is str else 0
        self._aliased_nodes += nodes
        self._aliased_characters += characters
        if self._aliased_nodes > MAX_ALIASED_NODES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            raise ValueError(f"aliases expand past {MAX_ALIASED_NODES:,} values or {MAX_ALIASED_CHARACTERS:,} bytes")
        if self._budget:
            self._budget.spend(nodes * ALIASED_VALUE_COST + characters)
        if kind is not dict and kind is not list:
            return value
        _check_depth(depth + 1)
        if kind is list:
            return [self._copy(item, depth + 1) for item in value]
        return {key: self._copy(item, depth + 1) for key, item in value.items()}


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep")


def _key_text(key: Any) -> str:
    if key is None or isinstance(key, dict | list):
        raise ValueError("a key must be text, a number or a boolean; quote a value that starts with {")
    return json.dumps(key)


def _merge(target: dict[str, Any], merged: Any) -> None:
    # Go's reader lets a merge override the keys before it, and the first map of a list win.
    for source in reversed(merged) if type(merged) is list else [merged]:
        if type(source) is not dict:
            raise ValueError("<< takes a map or a list of maps")
        target.update(source)
