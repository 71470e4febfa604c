"""Reads which Kubernetes field manager owns a field, from an object's `managedFields`.

A field set is a trie keyed `f:<field>`, `k:<JSON key>`, `v:<JSON value>` or `i:<index>`. An empty node owns its value
whole, as it does an atomic list. Only present fields are owned, so nothing tells who removed one.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class ManagedFields(NamedTuple):
    manager: str
    time: str
    fields: dict[str, Any]


def managed_fields_of(manifest: dict[str, Any]) -> list[ManagedFields]:
    metadata = manifest.get("metadata")
    entries = metadata.get("managedFields") if isinstance(metadata, dict) else None
    return [
        ManagedFields(str(entry["manager"]), str(entry.get("time") or ""), entry["fieldsV1"])
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and entry.get("manager") and isinstance(entry.get("fieldsV1"), dict)
    ]


def last_writer(entries: Iterable[ManagedFields], manifest: Any, path: Sequence[str | int]) -> str | None:
    """Return the manager that owns the field most closely. Of several that applied the same value, take the newest."""
    owners = ((_owned_depth(entry.fields, manifest, path), entry.time, entry.manager) for entry in entries)
    depth, _, manager = max(owners, default=(0, "", ""))
    return manager if depth else None


def picks(key: str, index: int, element: Any) -> bool:
    """Tell whether a key of a field set stands for this element of a list."""
    form, _, text = key.partition(":")
    if form not in ("k", "v", "i"):
        return False
    try:
        wanted = json.loads(text)
    except ValueError:
        return False
    if form == "k":
        return isinstance(wanted, dict) and isinstance(element, dict) and wanted.items() <= element.items()
    return bool(wanted == (element if form == "v" else index))


def _owned_depth(node: Any, value: Any, path: Sequence[str | int]) -> int:
    """Return the length of the path at which a field set owns the field, or 0 if it does not."""
    for depth, step in enumerate(path):
        if not isinstance(node, dict):
            return 0
        if not node:
            # A map's node is also left empty when another manager removes its last key.
            is_atomic_list = isinstance(value, list) and bool(value)
            return depth if is_atomic_list or _holds(value, path[depth:]) else 0
        if not _holds(value, [step]):
            return 0
        value = value[step]
        key = f"f:{step}" if isinstance(step, str) else next((each for each in node if picks(each, step, value)), None)
        node = node.get(key)
    return len(path) if isinstance(node, dict) else 0


def _holds(value: Any, path: Sequence[str | int]) -> bool:
    for step in path:
        is_in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if not (is_in_list or (isinstance(value, dict) and step in value)):
            return False
        value = value[step]
    return True
