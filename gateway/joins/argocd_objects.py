"""Turns the objects that Argo CD's API rendered into the record that is served: untracked and masked."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.render.helm.results import HelmValues
from gateway.render.manifests.annotations import with_annotations_masked
from gateway.render.manifests.objects import manifests_of, secrets_in, with_secrets_masked
from gateway.render.manifests.overrides import without_overridden
from gateway.render.manifests.records import Manifests, Renderer
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker
from gateway.values.masking.known_secrets import KnownSecrets, leaf_texts
from gateway.values.parsing import Values, size_of
from gateway.values.paths import nested_value_at

_TRACKING_ID = "argocd.argoproj.io/tracking-id"
_INSTALLATION_ID = "argocd.argoproj.io/installation-id"
_DEFAULT_LABEL = "app.kubernetes.io/instance"
_LIKE_A_TOKEN = re.compile(r"\b(?:(?=[a-zA-Z]*+\d)[a-zA-Z\d]{8,}|[a-zA-Z]{16,})")
_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


def argocd_manifests(
    objects: Sequence[Values],
    app: App,
    installation: Installation,
    values: Sequence[HelmValues],
    masker: Masker,
    budget: Budget,
) -> Manifests:
    """Build the record. A credential in the app's settings or `values` is masked wherever the objects repeat it."""
    budget.spend(sum(map(size_of, objects)))
    instance = app.instance_name(installation.namespace)
    manifests = manifests_of([_untracked(item, instance, installation) for item in objects], masker, budget)
    secrets = secrets_given_to(app, values, lambda: manifests, masker, budget)
    masked = with_secrets_masked(*manifests.unpack(), secrets, budget)
    masked = with_annotations_masked(masked, installation.sensitive_annotations)
    return replace(without_overridden(masked, app.destination.namespace), rendered_by=Renderer.ARGO_CD)


def secrets_given_to(
    app: App,
    values: Sequence[HelmValues],
    get_manifests: Callable[[], Manifests],
    masker: Masker,
    budget: Budget,
    own: Manifests | None = None,
) -> KnownSecrets:
    """Learn the credentials in the app's settings and `values`, to mask their copies in the manifests.

    Argo CD hides the data of Secrets, so only the gateway's `own` rendering tells what is a copy of that.
    The manifests and their plain texts are read only if there is a credential.
    """
    given = [*_settings(app), *(each.trees.all_unmasked() for each in values)]
    if own:
        given += own.of_kind("Secret").unmasked

    def plain_texts() -> Iterator[str]:
        yield from _identifying_texts(get_manifests())
        if own:
            yield from leaf_texts(list(own.objects))

    return secrets_in(given, masker, budget, plain_texts())


def _settings(app: App) -> list[Any]:
    sources = (pinned.source for pinned in app.sources)
    tools = (tool for source in sources for tool in (source.helm, source.kustomize, source.directory, source.plugin))
    return [msgspec.json.decode(tool) for tool in tools if tool]


def _identifying_texts(manifests: Manifests) -> Iterator[str]:
    """Yield the names of objects and images, which a password such as `postgres` must not mask.

    A word that looks like a token is left out, since a plugin may have put a secret into a name.
    """
    names = (
        name for item in manifests.objects for path in _IDENTITY for name in leaf_texts(nested_value_at(item, path))
    )
    yield from (_LIKE_A_TOKEN.sub(" ", text) for text in (*manifests.images, *names))


def _untracked(item: Values, instance: str, installation: Installation) -> Values:
    """Return a copy without the annotations and the label by which Argo CD tracks the object. A CRD gets neither."""
    metadata = item.get("metadata")
    if type(metadata) is not dict or item.get("kind") == "CustomResourceDefinition":
        return item
    settings = installation.settings
    label = settings.get("application.instanceLabelKey") or _DEFAULT_LABEL
    # An object shows whether the label alone tracks it, also where argocd-cm is not known.
    has_annotation = type(nested_value_at(metadata, ("annotations", _TRACKING_ID))) is str
    is_tracked_by_label = not has_annotation and nested_value_at(metadata, ("labels", label)) == instance
    if is_tracked_by_label or settings.get("application.resourceTrackingMethod") == "annotation+label":
        metadata = _without(metadata, "labels", label)
    return item | {"metadata": _without(metadata, "annotations", _TRACKING_ID, _INSTALLATION_ID)}


def _without(metadata: Values, part: str, *keys: str) -> Values:
    """Return a copy without these labels or annotations, and without their map if it is then empty."""
    entries = metadata.get(part)
    if type(entries) is not dict:
        return metadata
    kept = {key: value for key, value in entries.items() if key not in keys}
    return metadata | {part: kept} if kept else {name: value for name, value in metadata.items() if name != part}
