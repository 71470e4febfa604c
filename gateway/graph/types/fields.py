"""The three ways to declare a field: `attribute`, `sync_field` and `async_field`.

A bare annotation is an attribute too. tests/graph/test_fields.py checks each field against the annotations of its
record or resolver. `size` is the length that the cost estimate assumes for a list.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import strawberry

from gateway.fleet.view import FleetView

# The keys of a field's metadata, which the planner reads.
ATTRIBUTE = "attribute"  # The dotted path at which the parent holds the value, so that no resolver need run.
WAITS = "waits"  # Present if the resolver may return an awaitable.
SIZE = "size"


class PageSize(NamedTuple):
    """The `size` of a connection's list: `first`, or the number of items that the caller sees if that is smaller."""

    count_visible: Callable[[FleetView], int] | None  # None if the items cannot be counted in memory.


def attribute(description: str | None = None, *, of: str | None = None, size: int | PageSize | None = None) -> Any:
    """Declare a field that serves the parent record's attribute of the same name, or the one at the path `of`."""
    if of is None:
        return strawberry.field(description=description, metadata={SIZE: size})
    read = attrgetter(of)

    def resolve(root: object) -> Any:
        return read(root)

    return strawberry.field(resolver=resolve, description=description, metadata={ATTRIBUTE: of, SIZE: size})


def sync_field(resolver: Callable[..., Any], description: str | None = None, *, size: int | None = None) -> Any:
    """Declare a field whose resolver returns its value at once, from what is in memory."""
    return strawberry.field(resolver=resolver, description=description, metadata={SIZE: size})


def async_field(resolver: Callable[..., Any], description: str | None = None, *, size: int | None = None) -> Any:
    """Declare a field whose resolver is a coroutine, or may return an awaitable as the loaders do."""
    return strawberry.field(resolver=resolver, description=description, metadata={WAITS: True, SIZE: size})


def input_field(description: str) -> Any:
    """Declare a field of an input type, with its description."""
    return strawberry.field(description=description)
