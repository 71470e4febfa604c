"""Compares JSON values."""

from typing import Any


def json_equal(left: Any, right: Any) -> bool:
    """Compare as JSON does: 1 equals 1.0, but unlike in Python it does not equal true."""
    if left is right:
        return True
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(json_equal(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def as_go_writes(value: Any) -> Any:
    """Drop the empty values, as Argo CD does from its copy of a spec."""
    if isinstance(value, dict):
        value = {key: kept for key, child in value.items() if (kept := as_go_writes(child))}
    elif isinstance(value, list):
        value = list(map(as_go_writes, value))
    return value or None
