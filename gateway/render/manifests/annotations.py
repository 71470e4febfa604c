"""Masks the annotations of Secrets that argocd-cm's `resource.sensitive.mask.annotations` names.

Planes share rendered objects and may name different annotations, so this is done after the cache.
"""

from collections.abc import Set
from dataclasses import replace

from gateway.render.manifests.records import Manifests, PackedObject
from gateway.values.masking import MASK
from gateway.values.packing import unpack
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at


def with_annotations_masked(manifests: Manifests, names: Set[str]) -> Manifests:
    def masked(item: PackedObject) -> PackedObject:
        if item.key[1] != "Secret":
            return item
        unmasked, shown = unpack(item.pair)
        hidden = mask_annotations(shown, names)
        return item if hidden is shown else PackedObject.of(unmasked, hidden)

    return replace(manifests, packed=tuple(map(masked, manifests.packed))) if names else manifests


def mask_annotations(item: Values, names: Set[str]) -> Values:
    """Return a copy of a Secret with these annotations masked. Any other object is returned as it is."""
    annotations = nested_value_at(item, ("metadata", "annotations"))
    if item.get("kind") != "Secret" or type(annotations) is not dict or names.isdisjoint(annotations):
        return item
    hidden = {name: MASK if name in names else value for name, value in annotations.items()}
    return item | {"metadata": item["metadata"] | {"annotations": hidden}}
