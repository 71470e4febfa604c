"""Cleans up live objects: drops labels and annotations, takes over other managers' fields, migrates API versions.

A field set is a trie keyed `f:<field>`, `k:<JSON key>`, `v:<JSON value>` or `i:<index>`. A node is a member if it
is empty or has the key `.`.
"""

from collections.abc import Collection
from functools import reduce
from typing import Any

from gateway.formats.managed_fields import picks
from gateway.writes.apply.objects import Object, dig, is_marked, maps_in
from gateway.writes.apply.options import ApplyOptions, Cleanup, FieldManager

FieldSet = dict[str, Any]


def cleanup_patch(desired: Object, live: Object, manager: str, options: ApplyOptions) -> list[Object]:
    """Build the clean-up as a JSON Patch, which is empty when there is nothing to do.

    It names the resourceVersion, so it fails with 409 if the object has changed since it was read.
    """
    cleanup = _in_force(options.cleanup, desired, live)
    operations: list[Object] = [
        {"op": "remove", "path": f"/metadata/{section}/{key.replace('~', '~0').replace('/', '~1')}"}
        for section, key in _unwanted_metadata(cleanup, desired, live)
    ]
    entries = found = maps_in(live, "metadata", "managedFields")
    if options.migrate_api_version:
        entries = [entry | {"apiVersion": desired["apiVersion"]} for entry in entries]
    entries = take_over(entries, cleanup.field_managers, manager)
    if entries != found:
        operations.append({"op": "replace", "path": "/metadata/managedFields", "value": entries})
    guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}
    return [guard, *operations] if operations else []


def needs_migration(desired: Object, live: Object) -> bool:
    return any(entry.get("apiVersion") != desired["apiVersion"] for entry in maps_in(live, "metadata", "managedFields"))


def after_cleanup(desired: Object, live: Object, merged: Object, manager: str, cleanup: Cleanup) -> Object:
    """Remove from a dry run's result what the clean-up and the next apply will delete, which no dry run can show."""
    cleanup = _in_force(cleanup, desired, live)
    taken: FieldSet = {}
    kept: FieldSet = {}
    for entry in maps_in(merged, "metadata", "managedFields"):
        if _is_taken(entry, cleanup.field_managers, manager):
            taken = union(taken, entry.get("fieldsV1") or {})
        else:
            kept = union(kept, entry.get("fieldsV1") or {})
    result = {**_pruned(merged, taken, kept)}
    metadata = result["metadata"] = dict(result["metadata"])
    for section, unwanted in _unwanted_metadata(cleanup, desired, live):
        metadata[section] = {key: value for key, value in metadata.get(section, {}).items() if key != unwanted}
    return result


def take_over(entries: list[Object], rules: Collection[FieldManager], manager: str) -> list[Object]:
    """Fold the managedFields entries that the rules pick into the manager's own Apply entry."""
    taken = [entry for entry in entries if _is_taken(entry, rules, manager)]
    if not taken:
        return entries
    joined = [entry for entry in entries if _is_own(entry, manager)] + taken
    fields = reduce(union, filter(None, (entry.get("fieldsV1") for entry in joined)), FieldSet())
    own = joined[0] | {"manager": manager, "operation": "Apply", "fieldsV1": fields}
    return [*(entry for entry in entries if entry not in joined), own]


def union(left: FieldSet, right: FieldSet) -> FieldSet:
    merged = left | right
    for key in left.keys() & right.keys():
        merged[key] = union(left[key], right[key])
        if merged[key] and not (left[key] and right[key]):
            merged[key] = merged[key] | {".": {}}  # it was a member by being empty, and is empty no more
    return merged


def _in_force(cleanup: Cleanup, desired: Object, live: Object) -> Cleanup:
    return Cleanup() if is_marked(cleanup.exclusions, desired, live) else cleanup


def _unwanted_metadata(cleanup: Cleanup, desired: Object, live: Object) -> list[tuple[str, str]]:
    # A key that the manifest sets would come straight back, and the object would never be unchanged.
    return [
        (section, key)
        for section, keys in (("annotations", cleanup.annotations), ("labels", cleanup.labels))
        for key in sorted(set(keys))
        if dig(live, "metadata", section, key) is not None and dig(desired, "metadata", section, key) is None
    ]


def _is_own(entry: Object, manager: str) -> bool:
    return entry.get("manager") == manager and entry.get("operation") == "Apply" and not entry.get("subresource")


def _is_taken(entry: Object, rules: Collection[FieldManager], manager: str) -> bool:
    if entry.get("subresource") or _is_own(entry, manager):
        return False
    name = entry.get("manager", "")
    return any(
        entry.get("operation") == rule.operation
        and (name == rule.name if rule.exact_match else name.startswith(rule.name))
        for rule in rules
    )


def _pruned(value: Any, taken: FieldSet, kept: FieldSet) -> Any:
    """Remove from the value the members of `taken`, unless a manager in `kept` also owns them."""
    if not taken or not isinstance(value, dict | list):
        return value
    left = {}
    for place, child in value.items() if isinstance(value, dict) else enumerate(value):
        key = f"f:{place}" if isinstance(value, dict) else next((k for k in taken if picks(k, place, child)), None)
        if key is None or key not in taken:
            left[place] = child
        elif key in kept or (taken[key] and "." not in taken[key]):
            left[place] = _pruned(child, taken[key], kept.get(key, {}))
    return left if isinstance(value, dict) else list(left.values())
