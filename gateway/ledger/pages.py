"""The pages of the ledger's lists."""

from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeVar

from gateway.fleet.paging import Edge, PageInfo
from gateway.ledger.records import Coverage

T = TypeVar("T")
U = TypeVar("U")


class CoveredPage(Generic[T]):
    """A page that was cut elsewhere, with what is known of the time that it covers."""

    nodes: list[T]
    total_count: int
    coverage: Coverage
    stale: bool
    subscription_cursor: str | None  # for events: where the ledger stood just before they were read

    def __init__(
        self,
        nodes: list[T],
        cursor_at: Callable[[int], str],
        *,
        total_count: int,
        has_next: bool,
        has_previous: bool,
        coverage: Coverage,
        stale: bool,
        subscription_cursor: str | None = None,
    ) -> None:
        self.subscription_cursor = subscription_cursor
        self.nodes, self.total_count, self.coverage, self.stale = nodes, total_count, coverage, stale
        self._cursor_at, self._has_next, self._has_previous = cursor_at, has_next, has_previous

    def with_nodes(self, nodes: list[U], coverage: Coverage, *, stale: bool) -> "CoveredPage[U]":
        """Return the same page with another form of each node."""
        return CoveredPage(
            nodes,
            self._cursor_at,
            total_count=self.total_count,
            has_next=self._has_next,
            has_previous=self._has_previous,
            coverage=coverage,
            stale=stale,
        )

    @cached_property
    def edges(self) -> list[Edge[T]]:
        return [Edge(node, self._cursor_at(position)) for position, node in enumerate(self.nodes)]

    @cached_property
    def page_info(self) -> PageInfo:
        first, last = (self._cursor_at(end) if self.nodes else None for end in (0, len(self.nodes) - 1))
        return PageInfo(self._has_next, self._has_previous, first, last)
