"""Turns the objects that Argo CD has compared into the changes that a sync would make."""

from collections.abc import Iterable
from functools import partial

import msgspec

from gateway.compare.hooks import hook_type
from gateway.compare.objects import ObjectChange, Sides
from gateway.compare.yaml_lines import MaskedObject
from gateway.formats.json import json_equal
from gateway.formats.managed_fields import managed_fields_of
from gateway.runtime.cache import MISS
from gateway.sources.argocd_api import DriftedObject
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange, changed_leaves, with_writers
from gateway.values.masking import Masker
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, nested_value_at

# These hold managedFields and kubectl's copy of the object. They seldom differ, and do not decide what else is masked.
_LARGE_PARTS = ("metadata", "status")
# What the cluster and kubectl add to an object. A diff leaves each out, unless it is what differs.
_BOOKKEEPING: tuple[ValuePath, ...] = (
    ("status",),
    ("metadata", "managedFields"),
    ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"),
)


def drift_changes(objects: Iterable[DriftedObject], masker: Masker) -> list[ObjectChange]:
    """Describe each object, with `before` as it is live and `after` as it is desired. Both are masked."""
    return [_change(item, masker) for item in objects]


def _change(item: DriftedObject, masker: Masker) -> ObjectChange:
    fields: list[ValueChange] = []
    if item.live is None:
        difference = Difference.ADDED
    elif item.desired is None:
        difference = Difference.REMOVED
    else:
        difference = Difference.MODIFIED
        same = [key for key in _LARGE_PARTS if _is_same(item.live.get(key), item.desired.get(key))]
        live, desired = _without(item.live, same), _without(item.desired, same)
        fields = changed_leaves(live, desired, masker.mask(live), masker.mask(desired))
        fields = with_writers(fields, managed_fields_of(item.live), item.live)
    return ObjectChange(
        group=item.group,
        kind=item.kind,
        namespace=item.namespace,
        name=item.name,
        difference=difference,
        fields=fields,
        hook_type=hook_type(item.desired or item.live or {}),
        sides=partial(_sides, item, masker),
    )


def _sides(item: DriftedObject, masker: Masker) -> Sides:
    left_out = [path for path in _BOOKKEEPING if not _differs_at(item, path)]

    def side(manifest: Values | None) -> MaskedObject | None:
        if manifest is None:
            return None
        for path in left_out:
            manifest = _without_path(manifest, path)
        return MaskedObject(manifest, masker.mask(manifest))

    return side(item.live), side(item.desired)


def _differs_at(item: DriftedObject, path: ValuePath) -> bool:
    if item.live is None or item.desired is None:
        return False
    return not json_equal(nested_value_at(item.live, path), nested_value_at(item.desired, path))


def _without_path(manifest: Values, path: ValuePath) -> Values:
    if nested_value_at(manifest, path) is MISS:
        return manifest
    key = str(path[0])
    return manifest | {key: _without_path(manifest[key], path[1:])} if path[1:] else _without(manifest, [key])


def _is_same(live: object, desired: object) -> bool:
    """Compare as JSON text, since in Python 1 equals true."""
    return msgspec.json.encode(live) == msgspec.json.encode(desired)


def _without(manifest: Values, keys: list[str]) -> Values:
    return {key: value for key, value in manifest.items() if key not in keys}
