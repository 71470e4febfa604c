"""The kinds of field, and what the executor may assume of each."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import strawberry

ATTRIBUTE = "attribute"  # the field is this attribute of its parent, so no resolver need run
WAITS = "waits"  # the resolver may return an awaitable
SIZE = "size"  # how long the list is taken to be when cost is estimated
PAGE = "page"  # as a size: the `first` of the connection


def attribute(description: str | None = None, *, of: str | None = None, size: int | str | None = None) -> Any:
    """The parent's attribute of the same name, or the dotted path `of`."""
    if of is None:
        return strawberry.field(description=description, metadata={SIZE: size})
    read = attrgetter(of)

    def resolve(root: object) -> Any:
        return read(root)

    return strawberry.field(resolver=resolve, description=description, metadata={ATTRIBUTE: of, SIZE: size})


def sync_field(resolver: Callable[..., Any], description: str | None = None, *, size: int | None = None) -> Any:
    """Worked out from what is in memory."""
    return strawberry.field(resolver=resolver, description=description, metadata={SIZE: size})


def async_field(resolver: Callable[..., Any], description: str | None = None, *, size: int | None = None) -> Any:
    """May have to wait for a source."""
    return strawberry.field(resolver=resolver, description=description, metadata={WAITS: True, SIZE: size})


def input_field(description: str) -> Any:
    """A field of an input."""
    return strawberry.field(description=description)
