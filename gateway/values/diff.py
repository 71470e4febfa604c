"""Lists the leaves that differ between two JSON values."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from gateway.errors import BadUserInput
from gateway.formats.json import json_equal
from gateway.formats.managed_fields import ManagedFields, last_writer
from gateway.model.metadata import Record
from gateway.runtime.cache import MISS
from gateway.values.paths import ValuePath, format_path, nested_value_at, parse_path

Difference = tuple[ValuePath, Any, Any]  # with the unmasked leaf, or MISS, before and after


class ValueChange(Record, frozen=True):
    path: str
    before: Any
    after: Any
    changed_by: str | None = None  # the Kubernetes field manager, for a change to an object in a cluster


def changed_leaves(before: Any, after: Any, masked_before: Any, masked_after: Any) -> list[ValueChange]:
    """List each leaf that differs, in order of path. A side that lacks the leaf is None.

    The unmasked values are compared and the masked ones are shown, so a changed secret is listed but not revealed.
    """
    return masked_changes(list(differences(before, after)), masked_before, masked_after)


def with_writers(changes: list[ValueChange], entries: Sequence[ManagedFields], manifest: Any) -> list[ValueChange]:
    """Name the field manager that last wrote each changed field of an object."""

    def writer(change: ValueChange) -> str | None:
        try:
            return last_writer(entries, manifest, parse_path(change.path))
        except BadUserInput:  # Its path is too long, or has an empty key.
            return None

    return [replace(change, changed_by=writer(change)) for change in changes] if entries else changes


def masked_changes(found: list[Difference], masked_before: Any, masked_after: Any) -> list[ValueChange]:
    return [
        ValueChange(format_path(path), _shown(masked_before, path, old), _shown(masked_after, path, new))
        for path, old, new in sorted(found, key=lambda each: [(type(step) is str, step) for step in each[0]])
    ]


def _shown(masked: Any, path: ValuePath, leaf: Any) -> Any:
    found = MISS if leaf is MISS else nested_value_at(masked, path)
    return None if found is MISS else found


def _children(value: Any) -> dict[Any, Any]:
    return value if type(value) is dict else dict(enumerate(value)) if type(value) is list else {}


def differences(old: Any, new: Any, path: ValuePath = ()) -> Iterator[Difference]:
    if old is new or (type(old) is str and old == new):
        return
    old_children, new_children = _children(old), _children(new)
    for step in old_children.keys() | new_children.keys():
        yield from differences(old_children.get(step, MISS), new_children.get(step, MISS), (*path, step))
    if type(old) is not type(new) or type(old) not in (dict, list):
        old_leaf, new_leaf = MISS if old_children else old, MISS if new_children else new
        if not json_equal(old_leaf, new_leaf):
            yield path, old_leaf, new_leaf
