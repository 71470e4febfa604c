"""Asks a gateway, and keeps what its replies say about their own limits, so that no command can drop that."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, Self, TypeVar

import click
import msgspec

from gateway.cli.terminal.failures import CommandError
from gateway.cli.terminal.output import Text, join, print_lines, warn
from gateway.cli.terminal.times import ago

Json = dict[str, Any]
Data = TypeVar("Data")

_PAGE_SIZE = 1000
_MOST_ERRORS_SHOWN = 10
# Every document selects this, since a router between the command and the gateway may drop `extensions`.
PLANES = "gitOpsPlanes { name stale installed reason lastContactAt }"
PAGE = "totalCount pageInfo { hasNextPage endCursor }"


class Connection(Protocol):
    """A gateway in this process or at a URL."""

    is_snapshot: bool  # it serves files, so its answers never change

    def execute(self, document: str, variables: Mapping[str, object], seconds: float | None) -> Json:
        """Return the reply. Raises Unavailable if there is none, or none within `seconds`."""

    def pause(self, seconds: float) -> None: ...


class Record(msgspec.Struct, rename="camel", frozen=True):
    """An object of a reply."""


class _ErrorDetails(Record, frozen=True):
    code: str | None = None


class ReplyError(Record, frozen=True):
    message: str
    path: list[str | int] | None = None
    extensions: _ErrorDetails = msgspec.field(default_factory=_ErrorDetails)

    @property
    def is_about_withheld_values(self) -> bool:
        """Whether the caller only lacks the right to values, which a command can do without."""
        field = self.path[-1] if self.path else self.message.partition(":")[0]
        return field in ("values", "findings") and "`p, ROLE, repositories, get," in self.message


class ReplyWarning(Record, frozen=True):
    message: str
    path: list[str] | None = None  # of a look-up by name that gave null
    nearest: list[str] = msgspec.field(default_factory=list)


class Plane(Record, frozen=True):
    name: str
    stale: bool
    installed: bool | None
    reason: str | None
    last_contact_at: datetime | None

    @property
    def warning(self) -> str | None:
        if self.stale and self.last_contact_at:
            return f"plane {self.name} is stale, last heard from {ago(self.last_contact_at)}: {self.reason}"
        if self.stale or not self.installed:
            return f"plane {self.name} is {'stale' if self.stale else 'missing from the answer'}: {self.reason}"
        return None


def read(value: object, kind: type[Data]) -> Data:
    """Turn part of a reply into its record. Raises CommandError if it has another shape."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise CommandError(f"the reply is not what this release of the gateway sends: {error}") from None


def errors_of(reply: Json) -> list[ReplyError]:
    return read(reply.get("errors") or [], list[ReplyError])


def warnings_of(reply: Json) -> list[ReplyWarning]:
    return read((reply.get("extensions") or {}).get("warnings") or [], list[ReplyWarning])


def field_of(reply: Json, name: str) -> Any:
    """Return one of a reply's root fields, or None if that or the whole request failed."""
    return (reply.get("data") or {}).get(name)


def planes_of(reply: Json) -> list[Plane]:
    return read(field_of(reply, "gitOpsPlanes") or [], list[Plane])


class Client:
    """As a context manager, it ends by printing each warning and error once, and exits with 1 after an error."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._warnings: dict[str, str] = {}  # by subject
        self._errors: dict[str, None] = {}  # a set that keeps its order

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        for warning in self._warnings.values():
            warn(warning)
        errors = list(self._errors)
        if (omitted := len(errors) - _MOST_ERRORS_SHOWN) > 1:
            errors[_MOST_ERRORS_SHOWN:] = [f"and {omitted:,} more, which -o json lists"]
        print_lines((join([Text("Error:", "red"), error]) for error in errors), err=True)
        if errors and exception_type is None:
            raise click.exceptions.Exit(1)

    @property
    def has_errors(self) -> bool:
        return bool(self._errors)

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings.values())

    def add_warning(self, message: str) -> None:
        self._warnings[message] = message

    def ask(self, document: str, **variables: object) -> Json:
        """Return the reply, having noted its errors, warnings and stale planes."""
        reply = self.connection.execute(document, variables, None)
        self.take_notes(reply, errors_of(reply))
        return reply

    def take_notes(self, reply: Json, errors: Sequence[ReplyError]) -> None:
        """Note a reply's warnings and stale planes, and those of its errors that fail the command."""
        for error in errors:
            if error.is_about_withheld_values:
                self.add_warning(error.message)
            else:
                self._errors[error.message] = None
        # Each command says for itself what a look-up that found nothing means.
        warnings = [warning for warning in warnings_of(reply) if not warning.path]
        for warning in warnings:
            self.add_warning(warning.message)
        for plane in planes_of(reply):
            is_explained = any(warning.message.endswith(f": {plane.reason}") for warning in warnings)
            if plane.warning and not is_explained:
                self._warnings[plane.name] = plane.warning

    def ask_pages(
        self, document: str, field: str, *, limit: int | None = None, page_size: int = _PAGE_SIZE, **variables: object
    ) -> Json:
        """Follow a connection's pages up to `limit` nodes, and return them as one reply.

        The document takes `$first` and `$after`, and selects PAGE. If a later page fails, the reply holds the earlier
        ones, the error, and `hasNextPage`. Other fields are kept from the first page, so `$isLaterPage` may skip them.
        """
        merged = self.ask(document, **variables, first=min(page_size, limit or page_size))
        connection = field_of(merged, field)
        while connection and connection["pageInfo"]["hasNextPage"] and len(connection["nodes"]) != limit:
            first = min(page_size, limit - len(connection["nodes"])) if limit else page_size
            after = connection["pageInfo"]["endCursor"]
            reply = self.ask(document, **variables, first=first, after=after, isLaterPage=True)
            _merge_errors(merged, reply, field, len(connection["nodes"]))
            if not (page := field_of(reply, field)):
                self.add_warning(f"the list stops at {len(connection['nodes']):,} of {connection['totalCount']:,}")
                break
            connection["nodes"] += page["nodes"]
            connection["pageInfo"] = page["pageInfo"]
            connection["stale"] |= page["stale"]
        return merged


def _merge_errors(merged: Json, page_reply: Json, field: str, offset: int) -> None:
    """Add a later page's errors and extensions to the first reply. A node's index then counts from the first page."""
    for error in page_reply.get("errors") or ():
        path = error.get("path") or []
        if path[:2] == [field, "nodes"] and len(path) > 2:
            path[2] += offset
        merged.setdefault("errors", []).append(error)
    if page_reply.get("extensions"):
        merged["extensions"] = merged.get("extensions", {}) | page_reply["extensions"]
