"""Turns rendered documents into the record that is served: lists opened, credentials masked and images found."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from gateway.render.manifests.images import images_in
from gateway.render.manifests.records import Manifests, PackedObject
from gateway.runtime.budget import Budget
from gateway.values.masking import MASK, Masker
from gateway.values.masking.known_secrets import (
    KnownSecrets,
    decoded_base64,
    hidden_leaves,
    leaf_texts,
    searchable_text,
)
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

_CRD = "CustomResourceDefinition"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class SharedObject:
    """A large object that many apps render, such as a CRD. It is masked, searched and packed once for them all."""

    def __init__(self, unmasked: Values, masker: Masker, budget: Budget) -> None:
        self.unmasked = unmasked
        (self.masked,) = _masked([unmasked], masker, budget)
        self.packed = PackedObject.of(unmasked, self.masked)
        self.searchable = searchable_text([unmasked, self.masked])
        self.names = "\n".join(dict.fromkeys(_names([self.masked])))

    @property
    def size(self) -> int:
        return self.packed.size + self.packed.packed_size + len(self.searchable) + len(self.names)


SharedObjects = Mapping[int, SharedObject]  # by the id of the unmasked object
_NONE_SHARED: SharedObjects = {}


def manifests_of(
    documents: Iterable[Values],
    masker: Masker,
    budget: Budget,
    given: list[Any] | None = None,
    plain: Iterable[str] = (),
    shared: SharedObjects = _NONE_SHARED,
) -> Manifests:
    """Build the record. If the renderer may have copied values, pass the documents that it was `given`.

    `plain` holds any other texts that the objects' words come from, such as templates.
    """
    unmasked = [item for document in documents for item in list_items(document)]
    masked = _masked(unmasked, masker, budget, shared)
    if given is None:
        secrets = _known_secrets(unmasked, masked, masked, masker, budget)
    else:
        shown = _masked(given, masker, budget, shared)
        secrets = _known_secrets([*given, *unmasked], [*shown, *masked], shown, masker, budget, plain, shared)
    return with_secrets_masked(unmasked, masked, secrets, budget, shared)


def with_secrets_masked(
    unmasked: Sequence[Values],
    masked: Sequence[Values],
    secrets: KnownSecrets,
    budget: Budget,
    shared: SharedObjects = _NONE_SHARED,
) -> Manifests:
    """Build the record from objects that are masked by their keys and forms, masking each copy of a secret too."""
    packed = []
    for item, masked_item in budget.timed(zip(unmasked, masked, strict=True)):
        known = shared.get(id(item))
        if known and not secrets.may_be_in(known.searchable):
            packed.append(known.packed)
        else:
            compared, with_keys_hidden = secrets.hide_keys(item, masked_item)
            shown = secrets.mask(with_keys_hidden)
            packed.append(PackedObject.of(compared, shown))
    return Manifests(tuple(packed))


def secrets_in(documents: list[Any], masker: Masker, budget: Budget, plain: Iterable[str] = ()) -> KnownSecrets:
    """Learn the secrets of the documents that a renderer is given."""
    masked = _masked(documents, masker, budget)
    return _known_secrets(documents, masked, masked, masker, budget, plain)


def _masked(documents: list[Any], masker: Masker, budget: Budget, shared: SharedObjects = _NONE_SHARED) -> list[Any]:
    masked = []
    for document in budget.timed(documents):
        known = shared.get(id(document))
        masked.append(known.masked if known else masker.mask(_without_secret_data(document)))
    return masked


def _known_secrets(
    documents: list[Any],
    masked: list[Any],
    shown: list[Any],
    masker: Masker,
    budget: Budget,
    plain: Iterable[str] = (),
    shared: SharedObjects = _NONE_SHARED,
) -> KnownSecrets:
    """Take as secret what `masked` hides of `documents`, unless it is also written in the `shown` ones."""
    # What is masked in a CRD describes a credential's field, in words that other fields' descriptions share.
    pairs = (pair for pair in zip(documents, masked, strict=True) if nested_value_at(pair[0], ("kind",)) != _CRD)
    hidden = {text for pair in pairs for text in hidden_leaves(*pair)}
    # A Secret also holds user names and hosts. Only what its key calls a credential is masked where it is repeated.
    credentials = (
        each
        for secret in _secrets(documents)
        for data in (secret.get("data"), secret.get("stringData"))
        for text in hidden_leaves(data, masker.mask(data))
        for each in (text, *decoded_base64(text))
    )
    # A list is a JSON patch. Nothing in it tells whether it fills a Secret, so what was hidden is not shown by it.
    shown_texts = (
        text for document in shown for text in leaf_texts(document) if type(document) is not list or text not in hidden
    )
    names = (
        name
        for document, masked_document in zip(documents, masked, strict=True)
        for name in ([shared[id(document)].names] if id(document) in shared else _names([masked_document]))
    )
    return KnownSecrets(hidden, chain(shown_texts, plain), credentials, names, budget)


def _secrets(value: Any) -> Iterator[Values]:
    """Yield the Secrets among documents, and within lists of objects."""
    if type(value) is list:
        for item in value:
            yield from _secrets(item)
    elif type(value) is dict:
        yield from [value] if value.get("kind") == "Secret" else _secrets(value.get("items"))


def _names(documents: list[Any]) -> Iterator[str]:
    """Yield the texts that identify objects, fields and images, which a password such as `postgres` must not mask."""
    yield from images_in(documents)
    yield from map(str.lower, _keys(documents))
    for document in documents:
        for name in ("name", "namespace", "labels"):
            yield from leaf_texts(nested_value_at(document, ("metadata", name)))


def _keys(value: Any) -> Iterator[str]:
    if type(value) is dict:
        yield from value
        yield from _keys(list(value.values()))
    elif type(value) is list:
        for item in value:
            yield from _keys(item)


def list_items(document: Values) -> list[Values]:
    """Open a list of objects. As in Argo CD, that is any object whose `items` is a list, or is null and all it has."""
    items = document.get("items", False)
    if type(items) is list:
        return [item for item in items if type(item) is dict]
    return [] if items is None and not document.keys() & {"spec", "status"} else [document]


def _without_secret_data(item: Any) -> Any:
    """Hide a Secret's data, whatever it looks like and however masking is set up."""
    if type(item) is not dict or item.get("kind") != "Secret":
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
