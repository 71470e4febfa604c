"""Parses a YAML file into values with Helm's types, and estimates the memory that values take."""

import sys
from decimal import Decimal
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_first_document
from gateway.model.metadata import Record
from gateway.sources.git import MAX_FILE_BYTES

Values = dict[str, Any]


class Parsed(Record, frozen=True):
    values: Values
    size: int  # approximate bytes


def parse_values(data: bytes, name: str) -> Parsed:
    """Parse the first document of a file, which must be a map or empty. `name` is used in error messages."""
    if len(data) > MAX_FILE_BYTES:
        raise InvalidSourceData(f"{name}: larger than {MAX_FILE_BYTES // 2**20} MB")
    line, values = read_first_document(data, name)
    if values is None:
        values = {}
    if type(values) is not dict:
        raise InvalidSourceData(
            f"{name}, line {line}: holds a {'list' if type(values) is list else 'scalar'}, not a map"
        )
    return from_json(values)


def from_json(values: Values) -> Parsed:
    values = _as_helm_holds(values)
    return Parsed(values, size_of(values))


def _as_helm_holds(value: Any) -> Any:
    """Round numbers to 64-bit floats, as Helm does. Keys are interned, because a fleet's files repeat them."""
    kind = type(value)
    if kind is dict:
        return {sys.intern(key): _as_helm_holds(item) for key, item in value.items()}
    if kind is list:
        return list(map(_as_helm_holds, value))
    if kind is float or (kind is int and abs(value) > 2**53):
        number = float(value)
        return int(Decimal(repr(number))) if number.is_integer() and abs(number) < 1e21 else number
    return value


def size_of(value: Any, *shared_with: Any) -> int:
    """Estimate the bytes of a value, less the parts that it shares, at the same path, with any of `shared_with`."""
    for other in shared_with:
        if other is value:
            return 0
    kind = type(value)
    if kind is dict:
        maps = [other for other in shared_with if type(other) is dict]
        inner = (size_of(item, *[other.get(key) for other in maps]) for key, item in value.items())
        return sys.getsizeof(value) + sum(inner) + (0 if maps else sum(map(len, value)))
    if kind is list:
        return sys.getsizeof(value) + sum(map(size_of, value))
    return 0 if value is None or kind is bool else sys.getsizeof(value)
