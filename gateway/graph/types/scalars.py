"""DateTime and JSON."""

from datetime import timedelta
from typing import NewType

import strawberry
from strawberry.types.scalar import ScalarDefinition

from gateway.model.times import parse_time, to_timestamp

DateTime = NewType("DateTime", str)
JSON = NewType("JSON", object)


def _read_time(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a DateTime is text, such as 2026-12-01T10:00:00Z")
    moment = parse_time(value)
    # Recorded times are whole seconds, so rounding up keeps both `>=` and `<` exact.
    return to_timestamp(moment + timedelta(seconds=1) if moment.microsecond and moment.year < 9999 else moment)


SCALARS: dict[object, ScalarDefinition] = {
    DateTime: strawberry.scalar(
        name="DateTime",
        description="RFC 3339 in UTC: 2026-12-01T10:00:00Z. As input, any offset is accepted.",
        serialize=str,
        parse_value=_read_time,
    ),
    JSON: strawberry.scalar(name="JSON", description="Any JSON value.", serialize=lambda value: value),
}
