"""Parses a YAML file into values with Helm's types, and estimates the memory that values take."""

import sys
from decimal import Decimal
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_first_document
from gateway.model.metadata import Record
from gateway.runtime.budget import Budget
from gateway.sources.git import MAX_FILE_BYTES

Values = dict[str, Any]

_TEXT_BYTES = sys.getsizeof("")


class Parsed(Record, frozen=True):
    values: Values
    size: int  # approximate bytes
    content_id: str = ""  # equal for files that are parsed alike, such as one blob at two commits
    cost: int = 0  # what reading it takes from an app's budget


def parse_values(data: bytes, name: str, budget: Budget | None = None) -> Parsed:
    """Parse the first document of a file, which must be a map or empty. `name` is used in error messages."""
    if len(data) > MAX_FILE_BYTES:
        raise InvalidSourceData(f"{name}: larger than {MAX_FILE_BYTES // 2**20} MB")
    line, values = read_first_document(data, name, budget)
    if values is None:
        values = {}
    if type(values) is not dict:
        raise InvalidSourceData(
            f"{name}, line {line}: holds a {'list' if type(values) is list else 'scalar'}, not a map"
        )
    return from_json(values)


def from_json(values: Values) -> Parsed:
    """Copy values into Helm's types, and estimate their size in the same walk."""
    size = 0
    rounded: dict[int, float] = {}  # by identity, so that an anchor and its aliases stay one object for masking

    def convert(value: Any) -> Any:
        nonlocal size
        kind = type(value)
        if kind is str:
            size += _TEXT_BYTES + len(value) if value.isascii() else sys.getsizeof(value)
            return value
        if kind is dict:
            size += sum(map(len, value))
            # Keys are interned, because a fleet's files repeat them.
            value = {sys.intern(key): convert(item) for key, item in value.items()}
        elif kind is list:
            value = list(map(convert, value))
        elif value is None or kind is bool:
            return value
        elif kind is float or (kind is int and abs(value) > 2**53):
            value = rounded.setdefault(id(value), _as_float64(value))
        size += sys.getsizeof(value)
        return value

    return Parsed(convert(values), size)


def _as_float64(value: float) -> float:
    """Round a number as Helm does, which holds every number as a 64-bit float."""
    number = float(value)
    return int(Decimal(repr(number))) if number.is_integer() and abs(number) < 1e21 else number


def size_of(value: Any, *shared_with: Any) -> int:
    """Estimate the bytes of a value, less the parts that it shares, at the same path, with any of `shared_with`."""
    for other in shared_with:
        if other is value:
            return 0
    kind = type(value)
    if kind is dict:
        maps = [other for other in shared_with if type(other) is dict]
        size = sys.getsizeof(value) + (0 if maps else sum(map(len, value)))
        for key, item in value.items():
            for other in maps:
                if other.get(key) is item:
                    break
            else:
                size += size_of(item, *[other.get(key) for other in maps]) if maps else size_of(item)
        return size
    if kind is list:
        return sys.getsizeof(value) + sum(map(size_of, value))
    return 0 if value is None or kind is bool else sys.getsizeof(value)
