"""Formats the errors of a reply. This is the one place where an unexpected error is logged and its text hidden."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import graphql

from gateway.errors import BadUserInput, GatewayError, LimitExceeded

log = logging.getLogger(__name__)

MAX_ERRORS = 100
_MAX_MESSAGE = 2_000  # In characters. graphql-core's messages quote the bad value, however long it is.

Path = tuple[str | int, ...]
Reply = dict[str, Any]


class RequestError(Exception):
    """The request was refused before execution, so its reply has no `data`."""

    def __init__(self, *errors: Exception) -> None:
        self.errors = errors


def format_error(error: BaseException, nodes: Sequence[graphql.Node] = (), path: Path = ()) -> dict[str, Any]:
    locations = graphql.GraphQLError("", nodes).locations
    if isinstance(error, GatewayError):
        message, code = str(error), error.code
    elif isinstance(error, graphql.GraphQLError) and not nodes:  # It is about the document or its variables.
        message, code, locations = error.message, BadUserInput.code, error.locations
    else:
        log.error("unexpected error at %s", ".".join(map(str, path)) or "the request", exc_info=error)
        message, code = "internal error; the gateway's log has the details", GatewayError.code
    if len(message) > _MAX_MESSAGE:
        message = f"{message[: _MAX_MESSAGE // 2]} … {message[-_MAX_MESSAGE // 2 :]}"
    formatted: dict[str, Any] = {"message": message}
    if locations:
        formatted["locations"] = [location.formatted for location in locations]
    if path:
        formatted["path"] = list(path)
    extensions: dict[str, Any] = {"code": code}
    if isinstance(error, GatewayError) and error.apps_in_doubt:
        extensions["appsInDoubt"] = list(error.apps_in_doubt)
    return formatted | {"extensions": extensions}


class Errors:
    """Collects an execution's errors. It keeps the first MAX_ERRORS and only counts the rest."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[dict[str, Any]] = []

    def add(self, error: BaseException, nodes: Sequence[graphql.Node] = (), path: Callable[[], Path] = tuple) -> None:
        self.count += 1
        if self.count <= MAX_ERRORS:
            self._first.append(format_error(error, nodes, path()))

    def formatted(self) -> list[dict[str, Any]]:
        if self.count <= MAX_ERRORS:
            return self._first
        # The count goes in an error, because federation routers drop a subgraph's top-level extensions.
        omitted = self.count - MAX_ERRORS + 1
        summary = {
            "message": f"{omitted:,} more errors are left out",
            "extensions": {"code": LimitExceeded.code, "omittedErrors": omitted},
        }
        return [*self._first[:-1], summary]


def error_reply(error: BaseException) -> Reply:
    errors = error.errors if isinstance(error, RequestError) else [error]
    return {"errors": [format_error(each) for each in errors]}
