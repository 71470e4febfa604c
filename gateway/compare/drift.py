"""Turns the objects that Argo CD has compared into the changes that a sync would make."""

from collections.abc import Iterable

import msgspec

from gateway.compare.objects import ObjectChange
from gateway.sources.argocd_api import DriftedObject
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange, changed_leaves
from gateway.values.masking import Masker
from gateway.values.parsing import Values

# These hold managedFields and kubectl's copy of the object. They seldom differ, and do not decide what else is masked.
_LARGE_PARTS = ("metadata", "status")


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
    return ObjectChange(item.group, item.kind, item.namespace, item.name, difference, fields)


def _is_same(live: object, desired: object) -> bool:
    """Compare as JSON text, since in Python 1 equals true."""
    return msgspec.json.encode(live) == msgspec.json.encode(desired)


def _without(manifest: Values, keys: list[str]) -> Values:
    return {key: value for key, value in manifest.items() if key not in keys}
