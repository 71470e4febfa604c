"""Drops each object that a later one of the same name overrides, since Argo CD applies only the last."""

from dataclasses import replace

from gateway.render.helm.generated import GENERATED
from gateway.render.manifests.keys import ObjectKey
from gateway.render.manifests.records import Manifests


def without_overridden(manifests: Manifests, own_namespace: str | None) -> Manifests:
    """Keep the last object of each name. Objects with a `generateName`, or a random part in their name, all stay."""
    last: dict[ObjectKey | int, int] = {}
    for position, item in enumerate(manifests.packed):
        group, kind, namespace, name = item.key
        has_fixed_name = name and GENERATED not in name
        last[(group, kind, namespace or own_namespace or "", name) if has_fixed_name else position] = position
    if len(last) == len(manifests.packed):
        return manifests
    return replace(manifests, packed=tuple(manifests.packed[position] for position in sorted(last.values())))
