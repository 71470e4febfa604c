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


class OwnNamespaces(NamedTuple):
    """The destination namespace of each side, where Argo CD puts the objects that name none."""

    earlier: str | None = None
    later: str | None = None


_NO_NAMESPACES = OwnNamespaces()


class _Identity(NamedTuple):
    """What makes two objects the same one. The API version is no part of it. A part that is absent is ""."""

    group: str
    kind: str
    namespace: str  # "" for the app's own, too
    name: str
    occurrence: int  # tells apart the objects that share a `generateName`


class _Object(NamedTuple):
    unmasked: Values
    masked: Values


def object_changes(
    before: Sequence[Values],
    after: Sequence[Values],
    masked_before: Sequence[Values],
    masked_after: Sequence[Values],
    own: OwnNamespaces = _NO_NAMESPACES,
) -> list[ObjectChange]:
    """List each object that differs, by group, kind, namespace and name.

    Each masked list is in the order of its unmasked one. The unmasked objects are compared and the masked ones are
    shown, so a changed secret is listed but not revealed. Objects in each side's own namespace pair up.
    """
    earlier, later = _by_identity(before, masked_before, own.earlier), _by_identity(after, masked_after, own.later)
    changes = []
    for identity in sorted(earlier.keys() | later.keys()):
        old, new = earlier.get(identity), later.get(identity)
        fields: Sequence[ValueChange] = ()
        if old and new:
            difference = Difference.MODIFIED
            fields = changed_leaves(old.unmasked, new.unmasked, old.masked, new.masked)
            fields = [field for field in fields if field.path != "metadata.namespace"]
            if not fields:
                continue
        else:
            difference = Difference.ADDED if new else Difference.REMOVED
        shown = _identity((new or earlier[identity]).masked)  # A secret may have been copied into a name.
        changes.append(
            ObjectChange(shown.group or None, shown.kind, shown.namespace or None, shown.name, difference, fields)
        )
    return changes


def _by_identity(
    unmasked: Sequence[Values], masked: Sequence[Values], own_namespace: str | None
) -> dict[_Identity, _Object]:
    """Index objects. Of two with the same name the last counts, as in Argo CD."""
    found = {}
    generated = Counter[_Identity]()
    for item, masked_item in zip(unmasked, masked, strict=True):
        identity = _identity(item)
        if identity.namespace == own_namespace:
            identity = identity._replace(namespace="")
        if not _metadata(item).get("name"):
            generated[identity] += 1
        found[identity._replace(occurrence=generated[identity])] = _Object(item, masked_item)
    return found


def _identity(item: Values) -> _Identity:
    metadata = _metadata(item)
    return _Identity(
        group=str(item.get("apiVersion") or "").rpartition("/")[0],
        kind=str(item.get("kind") or ""),
        namespace=str(metadata.get("namespace") or ""),
        name=str(metadata.get("name") or metadata.get("generateName") or ""),
        occurrence=0,
    )


def _metadata(item: Values) -> Values:
    metadata = item.get("metadata")
    return metadata if isinstance(metadata, dict) else {}
