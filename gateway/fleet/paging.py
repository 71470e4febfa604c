"""Pages by sort key, so that adding or deleting one item never makes another skip or repeat."""

import base64
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import msgspec

from gateway.errors import BadUserInput, LimitExceeded
from gateway.fleet.index import SORT_KEY

T = TypeVar("T")
MAX_PAGE = 10_000


@dataclass(frozen=True)
class Order(Generic[T]):
    """Orders items by `value`, with nulls last in both directions, and then by their unique `sort_key`."""

    name: str
    value: Callable[[T], str | None] = lambda item: None
    descending: bool = False
    by_value: bool = True

    def sort(self, items: list[T]) -> list[T]:
        """Sort items that are already in `sort_key` order. The sort is stable, so ties keep that order."""
        if not self.by_value:
            return items
        valued = [item for item in items if self.value(item) is not None]
        valued.sort(key=self.value, reverse=self.descending)  # type: ignore[arg-type]
        return valued if len(valued) == len(items) else valued + [item for item in items if self.value(item) is None]

    def cursor(self, item: T) -> str:
        position = (self.name, self.descending, self.value(item), SORT_KEY(item))
        return base64.urlsafe_b64encode(msgspec.json.encode(position)).decode()

    def read_cursor(self, cursor: str) -> tuple[str | None, str]:
        """Return the value and the sort key of the item that `cursor` was made for."""
        try:
            position = base64.b64decode(cursor, altchars=b"-_", validate=True)
            name, descending, value, key = msgspec.json.decode(position, type=tuple[str, bool, str | None, str])
        except ValueError:
            raise BadUserInput("after: not a cursor; pass a pageInfo.endCursor as it came") from None
        if (name, descending) != (self.name, self.descending):
            raise BadUserInput("after: this cursor belongs to another list or another order")
        return value, key

    def start(self, items: list[T], cursor: str) -> int:
        """Return the index of the first item after `cursor`, in a list that `sort` gave."""
        value, key = self.read_cursor(cursor)

        def is_after(item: T) -> bool:
            own = self.value(item)
            if own == value:
                return bool(SORT_KEY(item) > key)
            if own is None or value is None:
                return own is None
            return bool(own < value if self.descending else own > value)

        return bisect_left(items, True, key=is_after)


class Edge(NamedTuple, Generic[T]):
    node: T
    cursor: str


class PageInfo(NamedTuple):
    has_next_page: bool
    has_previous_page: bool
    start_cursor: str | None
    end_cursor: str | None


def check_page_size(first: int) -> None:
    if first < 0:
        raise BadUserInput(f"first: {first} is negative")
    if first > MAX_PAGE:
        raise LimitExceeded(f"first: {first:,} is over the page limit of {MAX_PAGE:,}; page with `after`")


class Page(Generic[T]):
    nodes: list[T]
    total_count: int
    stale: bool

    def __init__(self, items: list[T], order: Order[T], first: int, after: str | None, *, stale: bool) -> None:
        check_page_size(first)
        items = order.sort(items)
        self._order = order
        self._start = 0 if after is None else order.start(items, after)
        self.nodes = items[self._start : self._start + first]
        self.total_count = len(items)
        self.stale = stale

    @cached_property
    def edges(self) -> list[Edge[T]]:
        return [Edge(node, self._order.cursor(node)) for node in self.nodes]

    @cached_property
    def page_info(self) -> PageInfo:
        first, last = (self._order.cursor(self.nodes[end]) if self.nodes else None for end in (0, -1))
        return PageInfo(self._start + len(self.nodes) < self.total_count, self._start > 0, first, last)
