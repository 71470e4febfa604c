"""Compares and patches JSON values."""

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


def merge_patch(target: Any, patch: Any) -> Any:
    """Apply an RFC 7386 patch. Like Argo CD's library, this also drops the null members of maps within lists."""
    if type(patch) is list:
        return [merge_patch(None, item) for item in patch]
    if type(patch) is not dict:
        return patch
    merged = dict(target) if type(target) is dict else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def merge_patch_between(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Return the RFC 7386 patch that turns one map into the other."""
    patch: dict[str, Any] = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if key not in before or not json_equal(before[key], value):
            are_maps = type(before.get(key)) is dict and type(value) is dict
            patch[key] = merge_patch_between(before[key], value) if are_maps else value
    return patch


def as_go_writes(value: Any) -> Any:
    """Drop the empty values, as Argo CD does from its copy of a spec."""
    if isinstance(value, dict):
        value = {key: kept for key, child in value.items() if (kept := as_go_writes(child))}
    elif isinstance(value, list):
        value = list(map(as_go_writes, value))
    return value or None
