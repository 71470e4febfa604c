"""Holds generator parameters as Go does: every number is a float64, and some maps and lists are typed."""

import sys
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum
from typing import Any

from gateway.formats.json import json_equal

Parameters = dict[str, Any]


class Unknown(Enum):
    UNKNOWN = "unknown"


UNKNOWN = Unknown.UNKNOWN  # a parameter whose value only the controller has


class UnknownValueError(Exception):
    """A result depends on something only the controller has. `cause` is None for an unknown parameter."""

    def __init__(self, cause: str | None = None) -> None:
        self.cause = cause


class StringMap(dict[str, Any]):
    """Go's map[string]string: a missing key indexes to "", and Sprig's dict functions refuse it."""


class TypedList(list[Any]):
    """A list other than []any. Flattening prints it whole."""


class PartialMap(dict[str, Any]):
    """Parameters that may hold more keys than are known, all starting with `prefix`."""

    prefix = ""


def as_partial(known: Parameters, prefix: str = "") -> PartialMap:
    """Copy the parameters, and mark that there may be unknown keys that start with `prefix`."""
    parameters = PartialMap(known)
    parameters.prefix = prefix
    return parameters


def may_have_unknown_key(parameters: Parameters, key: str) -> bool:
    return type(parameters) is PartialMap and key.startswith(parameters.prefix)


def with_floats(value: Any) -> Any:
    """Return the value with each integer as a float, which is how Go decodes JSON."""
    kind = type(value)
    if kind is dict:
        return {key: with_floats(item) for key, item in value.items()}
    if kind is list:
        return [with_floats(item) for item in value]
    return float(value) if kind is int else value


def as_json(value: Any) -> Any:
    """Return the known part of a value, as Go encodes it. Short strings are interned, since rows repeat them."""
    if isinstance(value, str):
        return sys.intern(value) if len(value) < 100 else value
    if isinstance(value, dict):
        known = ((key, item, as_json(item)) for key, item in value.items() if item is not UNKNOWN)
        return {sys.intern(key): out for key, item, out in known if out is not UNKNOWN and (out != {} or not item)}
    if isinstance(value, list):
        items = [as_json(item) for item in value]
        return UNKNOWN if UNKNOWN in items else items
    if type(value) is float and value.is_integer() and abs(value) < 1e21:
        return int(Decimal(repr(value)))
    return value


def leaves(value: Any, prefix: str = "", *, enter_string_maps: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield each leaf with its dotted key. An empty map or list yields nothing."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        is_map = isinstance(item, dict) and (enter_string_maps or type(item) is not StringMap)
        if is_map or type(item) is list:
            yield from leaves(item, f"{prefix}{key}.", enter_string_maps=enter_string_maps)
        else:
            yield f"{prefix}{key}", item


def common_values(first: Parameters, second: Parameters) -> Parameters:
    """Return the parameters that have the same value in both, at any depth."""
    common = {}
    for key, item in first.items():
        other = second.get(key, UNKNOWN)
        if json_equal(item, other):
            common[key] = item
        elif isinstance(item, dict) and isinstance(other, dict) and (inner := common_values(item, other)):
            common[key] = inner
    return common
