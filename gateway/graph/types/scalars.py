"""DateTime and JSON."""

from datetime import timedelta
from typing import NewType

import graphql
import strawberry
from strawberry.types.scalar import ScalarDefinition

from gateway.formats.times import parse_time, to_timestamp

DateTime = NewType("DateTime", str)
JSON = NewType("JSON", object)


def _read_time(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a DateTime is text, such as 2026-12-01T10:00:00Z")
    moment = parse_time(value)
    # Recorded times are whole seconds, so rounding up keeps both `>=` and `<` exact.
    return to_timestamp(moment + timedelta(seconds=1) if moment.microsecond and moment.year < 9999 else moment)


def _read_time_literal(node: graphql.ValueNode, variables: object = None) -> str:
    """Read a DateTime written in the query. Its error names the argument, which graphql-core's would not."""
    try:
        return _read_time(graphql.value_from_ast_untyped(node))
    except ValueError as error:
        colon = node.loc.start_token.prev if node.loc else None
        if colon and colon.kind is graphql.TokenKind.COLON and colon.prev:
            raise graphql.GraphQLError(f"{colon.prev.value}: {error}", node) from None
        raise


SCALARS: dict[object, ScalarDefinition] = {
    DateTime: strawberry.scalar(
        name="DateTime",
        description="A time in RFC 3339 format and in UTC, such as 2026-12-01T10:00:00Z. Input may have any offset.",
        serialize=str,
        parse_value=_read_time,
        parse_literal=_read_time_literal,
    ),
    JSON: strawberry.scalar(name="JSON", description="Any JSON value.", serialize=lambda value: value),
}
