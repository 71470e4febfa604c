"""Turns the objects that Argo CD has compared into the changes that a sync would make."""

from collections.abc import Iterable

from gateway.sources.argocd_api import DriftedObject
from gateway.sources.git import Difference
from gateway.values.changes.objects import ObjectChange
from gateway.values.diff import ValueChange, changed_leaves
from gateway.values.masking import Masker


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
        fields = changed_leaves(item.live, item.desired, masker.mask(item.live), masker.mask(item.desired))
    return ObjectChange(item.group, item.kind, item.namespace, item.name, difference, fields)
