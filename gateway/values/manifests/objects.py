"""Turns rendered documents into the record that is served: lists opened, credentials masked and images found."""

from collections.abc import Iterable, Iterator
from typing import Any

from gateway.values.manifests.records import Manifests
from gateway.values.masking import MASK, Masker
from gateway.values.parsing import Values, size_of

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def manifests_of(documents: Iterable[Values], masker: Masker) -> Manifests:
    unmasked = tuple(item for document in documents for item in _items(document))
    masked = tuple(masker.mask(_without_secret_data(item)) for item in unmasked)
    size = sum(size_of(item) + size_of(shown, item) for item, shown in zip(unmasked, masked, strict=True))
    return Manifests(masked, unmasked, tuple(sorted(set(_images(list(masked))))), size=size)


def _items(document: Values) -> list[Values]:
    """Open a list of objects. As in Argo CD, that is any object whose `items` is a list, or is null and all it has."""
    items = document.get("items", False)
    if type(items) is list:
        return [item for item in items if type(item) is dict]
    return [] if items is None and not document.keys() & {"spec", "status"} else [document]


def _without_secret_data(item: Values) -> Values:
    """Hide a Secret's data, whatever it looks like and however masking is set up."""
    if item.get("kind") != "Secret":
        return item
    hidden = dict(item)
    for name in ("data", "stringData"):
        if data := item.get(name):
            hidden[name] = dict.fromkeys(data, MASK) if type(data) is dict else MASK
    metadata = item.get("metadata")
    annotations = metadata.get("annotations") if type(metadata) is dict else None
    if type(annotations) is dict and _LAST_APPLIED in annotations:
        hidden["metadata"] = item["metadata"] | {"annotations": annotations | {_LAST_APPLIED: MASK}}
    return hidden


def _images(value: Any, key: str = "") -> Iterator[str]:
    """Yield the image of every container at any depth, so that custom resources with pod templates count too."""
    if type(value) is list:
        for item in value:
            yield from _images(item, key)
    elif type(value) is dict:
        if key in _CONTAINER_LISTS and type(value.get("image")) is str:
            yield value["image"]
        for name, item in value.items():
            yield from _images(item, name)
