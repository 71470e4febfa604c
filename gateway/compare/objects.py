"""Lists the Kubernetes objects that differ between two lists."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import NamedTuple

from gateway.compare.hooks import hook_type
from gateway.compare.yaml_lines import MaskedObject
from gateway.render.helm.generated import GENERATED
from gateway.render.manifests.keys import object_key
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange, changed_leaves
from gateway.values.parsing import Values

Sides = tuple[MaskedObject | None, MaskedObject | None]  # before and after

_GENERATED_KINDS = ("ConfigMap", "Secret")
_HASHED_NAME = re.compile(r"(.+)-[2456789bcdfghkmt]{10}")  # Kustomize writes its hashes with these characters.


class KeptBecause(Enum):
    PRUNE_OFF = "PRUNE_OFF"
    PRUNE_FALSE = "PRUNE_FALSE"
    PRUNE_CONFIRM = "PRUNE_CONFIRM"


@dataclass(frozen=True, slots=True)
class ObjectChange:
    group: str | None
    kind: str
    namespace: str | None
    name: str
    difference: Difference
    fields: Sequence[ValueChange] = ()  # masked; empty unless it is MODIFIED
    previous_name: str | None = None
    hook_type: str | None = None
    kept_because: KeptBecause | None = None  # set if it is KEPT
    # Gives what the diff is written from. It is a function, so that nothing is prepared unless a diff is asked for.
    sides: Callable[[], Sides] = field(default=lambda: (None, None), compare=False, repr=False)


class OwnNamespaces(NamedTuple):
    """The destination namespace of each side, where Argo CD puts the objects that name none."""

    earlier: str | None = None
    later: str | None = None
    are_paired: bool = True  # False if an object in the one is another object than its like in the other


_NO_NAMESPACES = OwnNamespaces()


class _Identity(NamedTuple):
    """What makes two objects the same one. The API version is no part of it. A part that is absent is ""."""

    group: str
    kind: str
    namespace: str  # "" for the app's own, too
    name: str
    occurrence: int  # tells apart the objects that share a `generateName`, or a name with a random part


def object_changes(
    before: Sequence[Values],
    after: Sequence[Values],
    masked_before: Sequence[Values],
    masked_after: Sequence[Values],
    own: OwnNamespaces = _NO_NAMESPACES,
    *,
    finds_renames: bool = True,
) -> list[ObjectChange]:
    """List each object that differs, by group, kind, namespace and name.

    Each masked list is in the order of its unmasked one. The unmasked objects are compared and the masked ones are
    shown, so a changed secret is listed but not revealed. Objects in each side's own namespace pair up.
    """
    earlier, later = _by_identity(before, masked_before, own.earlier), _by_identity(after, masked_after, own.later)
    if not own.are_paired:
        earlier, later = _placed(earlier, own.earlier), _placed(later, own.later)
    if finds_renames:
        for old_identity, new_identity in _renames(earlier.keys() - later.keys(), later.keys() - earlier.keys()):
            earlier[new_identity] = earlier.pop(old_identity)
    changes = []
    for identity in sorted(earlier.keys() | later.keys()):
        old, new = earlier.get(identity), later.get(identity)
        fields: Sequence[ValueChange] = ()
        previous_name = None
        if old and new:
            difference = Difference.MODIFIED
            fields = changed_leaves(old.unmasked, new.unmasked, old.masked, new.masked)
            fields = [each for each in fields if each.path != "metadata.namespace"]
            if not fields:
                continue
            if _identity(old.unmasked).name != identity.name:
                previous_name = _identity(old.masked).name
        else:
            difference = Difference.ADDED if new else Difference.REMOVED
        masked = (new or earlier[identity]).masked
        shown = _identity(masked)  # A secret may have been copied into a name.
        changes.append(
            ObjectChange(
                group=shown.group or None,
                kind=shown.kind,
                namespace=shown.namespace or identity.namespace or None,
                name=shown.name,
                difference=difference,
                fields=fields,
                previous_name=previous_name,
                hook_type=hook_type(masked),
                sides=partial(_sides, old, new),
            )
        )
    return changes


def _renames(removed: Iterable[_Identity], added: Iterable[_Identity]) -> list[tuple[_Identity, _Identity]]:
    """Pair the objects whose names differ only in a generator's hash, where there is just one on each side."""
    old, new = _by_name_without_hash(removed), _by_name_without_hash(added)
    return [(old[name][0], new[name][0]) for name in old.keys() & new.keys() if len(old[name]) == len(new[name]) == 1]


def _by_name_without_hash(identities: Iterable[_Identity]) -> dict[_Identity, list[_Identity]]:
    found = defaultdict(list)
    for identity in identities:
        if not identity.group and identity.kind in _GENERATED_KINDS and (name := _HASHED_NAME.fullmatch(identity.name)):
            found[identity._replace(name=name[1])].append(identity)
    return found


def _sides(old: MaskedObject | None, new: MaskedObject | None) -> Sides:
    """Leave the namespace out if it differs, as `fields` does: it is then the app's own on each side."""
    if old and new and _metadata(old.unmasked).get("namespace") != _metadata(new.unmasked).get("namespace"):
        return MaskedObject(*map(_without_namespace, old)), MaskedObject(*map(_without_namespace, new))
    return old, new


def _without_namespace(item: Values) -> Values:
    return item | {"metadata": {key: value for key, value in _metadata(item).items() if key != "namespace"}}


def _by_identity(
    unmasked: Sequence[Values], masked: Sequence[Values], own_namespace: str | None
) -> dict[_Identity, MaskedObject]:
    """Index objects. Of two with the same name the last counts, as in Argo CD."""
    found = {}
    generated = Counter[_Identity]()
    for item, masked_item in zip(unmasked, masked, strict=True):
        identity = _identity(item)
        if identity.namespace == own_namespace:
            identity = identity._replace(namespace="")
        if not _metadata(item).get("name") or GENERATED in identity.name:
            generated[identity] += 1
        found[identity._replace(occurrence=generated[identity])] = MaskedObject(item, masked_item)
    return found


def _placed(objects: dict[_Identity, MaskedObject], own_namespace: str | None) -> dict[_Identity, MaskedObject]:
    """Name the app's own namespace in the identity of each object that lies in it."""
    return {
        identity._replace(namespace=object_key(item.unmasked, own_namespace)[2]): item
        for identity, item in objects.items()
    }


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
