"""Lists the Kubernetes objects that differ between two lists."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gateway.model.metadata import Record
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange, changed_leaves
from gateway.values.parsing import Values


class ObjectChange(Record, frozen=True):
    group: str | None
    kind: str
    namespace: str | None
    name: str
    difference: Difference
    fields: Sequence[ValueChange] = ()  # masked; empty unless it is MODIFIED


class _Identity(NamedTuple):
    """What makes two objects the same one. The API version is no part of it. A part that is absent is ""."""

    group: str
    kind: str
    namespace: str
    name: str
    occurrence: int  # tells apart the objects that share a `generateName`


class _Object(NamedTuple):
    unmasked: Values
    masked: Values


def object_changes(
    before: Sequence[Values], after: Sequence[Values], masked_before: Sequence[Values], masked_after: Sequence[Values]
) -> list[ObjectChange]:
    """List each object that differs, by group, kind, namespace and name.

    Each masked list is in the order of its unmasked one. The unmasked objects are compared and the masked ones are
    shown, so a changed secret is listed but not revealed.
    """
    earlier, later = _by_identity(before, masked_before), _by_identity(after, masked_after)
    changes = []
    for identity in sorted(earlier.keys() | later.keys()):
        old, new = earlier.get(identity), later.get(identity)
        fields: Sequence[ValueChange] = ()
        if old and new:
            difference = Difference.MODIFIED
            fields = changed_leaves(old.unmasked, new.unmasked, old.masked, new.masked)
            if not fields:
                continue
        else:
            difference = Difference.ADDED if new else Difference.REMOVED
        group, kind, namespace, name, _ = identity
        changes.append(ObjectChange(group or None, kind, namespace or None, name, difference, fields))
    return changes


def _by_identity(unmasked: Sequence[Values], masked: Sequence[Values]) -> dict[_Identity, _Object]:
    """Index objects. Of two with the same name the last counts, as in Argo CD."""
    found = {}
    generated = Counter[_Identity]()
    for each in map(_Object, unmasked, masked):
        metadata = each.unmasked.get("metadata")
        if not isinstance(metadata, dict):
            metadata = {}
        identity = _Identity(
            group=str(each.unmasked.get("apiVersion") or "").rpartition("/")[0],
            kind=str(each.unmasked.get("kind") or ""),
            namespace=str(metadata.get("namespace") or ""),
            name=str(metadata.get("name") or metadata.get("generateName") or ""),
            occurrence=0,
        )
        if not metadata.get("name"):
            generated[identity] += 1
        found[identity._replace(occurrence=generated[identity])] = each
    return found
