"""Indexes a set's rows by the name that each renders."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.app_sets.rows import Row
from gateway.app_sets.templates import PartialText, cause_of, match_partial_text
from gateway.errors import GatewayError
from gateway.model.metadata import Record
from gateway.values.packing import PackedValues


class AppSetValues(Record, frozen=True):
    packed: PackedValues | None  # masked; None when nothing is known
    generator: str | None
    complete: bool
    reason: str | None

    @property
    def values(self) -> dict[str, Any] | None:
        return self.packed.unpack() if self.packed else None


class NamedRow(msgspec.Struct, gc=False):
    """A row with its rendered name. Later runs reuse it, and its masked answer, while the row is unchanged."""

    row: Row
    generator: int
    name: PartialText
    answer: AppSetValues | None = None

    @property
    def incomplete_reason(self) -> str | None:
        cause = cause_of(self.name) if isinstance(self.name, tuple) else None
        return self.row.incomplete_reason or (cause and f"the name cannot be reproduced: {cause}")


class RowIndex:
    def __init__(self) -> None:
        self.certain: dict[str, NamedRow] = {}  # the one fully known row for a name
        self.duplicated: dict[str, list[NamedRow]] = {}
        self.first_failure: Row | None = None
        self.first_incomplete_reason: str | None = None
        # Rows that are partly unknown, by the text that their names begin and end with.
        self._uncertain: defaultdict[tuple[str, str], list[NamedRow]] = defaultdict(list)
        self._lengths: set[tuple[int, int]] = set()

    def add(self, entry: NamedRow) -> None:
        name = entry.name
        if isinstance(name, str) and not entry.row.partial:
            if name in self.duplicated:
                self.duplicated[name].append(entry)
            elif name in self.certain:
                self.duplicated[name] = [self.certain.pop(name), entry]
            else:
                self.certain[sys.intern(name)] = entry
            return
        start, end = (name, "") if isinstance(name, str) else (str(name[0]), str(name[-1]))
        self._uncertain[start, end].append(entry)
        self._lengths.add((len(start), len(end)))
        self.first_incomplete_reason = self.first_incomplete_reason or entry.incomplete_reason
        if entry.row.error and not self.first_failure:
            self.first_failure = entry.row

    def candidates(self, name: str, limit: int) -> list[NamedRow] | None:
        """List the partly unknown rows that could make `name`, the closest fit first. None if there are too many."""
        entries: list[NamedRow] = []
        for start, end in sorted(self._lengths, key=sum, reverse=True):
            if start + end <= len(name):
                entries += self._uncertain.get((name[:start], name[len(name) - end :]), [])[: limit + 1]
        fitting = [entry for entry in entries[:limit] if match_partial_text(entry.name, name) is not None]
        named = [entry for entry in fitting if entry.name == name]
        return named or (fitting if len(entries) <= limit else None)

    def uncertain(self) -> Iterator[NamedRow]:
        """Yield the rows that failed or are partly unknown."""
        for entries in self._uncertain.values():
            yield from entries

    @property
    def error(self) -> GatewayError | None:
        return self.first_failure.error if self.first_failure else None
