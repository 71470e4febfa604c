"""Compares states that Argo CD may have rendered, and says what its objects cannot tell.

Objects are compared only with those of the same renderer. Argo CD rewrites Secrets and keeps random values, so a
comparison of its objects with the gateway's would list changes that nobody made.
"""

from dataclasses import replace

from gateway.compare.images import ImageChange, image_changes
from gateway.compare.objects import ObjectChange, OwnNamespaces
from gateway.compare.rendered import rendered_changes
from gateway.compare.results import Compared, Doubts
from gateway.joins.manifests import Renderings
from gateway.render.manifests.records import Manifests

_HIDDEN_SECRETS = "Argo CD rendered the objects and hides the values of Secrets, so a change to one is not listed"
_RANDOM_VALUES = "Argo CD rendered the objects, so a value that is made anew at each render may be listed as a change"


def object_changes_of(
    earlier: Renderings, later: Renderings, namespaces: OwnNamespaces
) -> Compared[list[ObjectChange]]:
    """Compare Argo CD's objects if it rendered both states, and else the gateway's."""
    old, new = earlier.argocd, later.argocd
    if old is None or new is None:
        own = rendered_changes(earlier.own, later.own, namespaces)
        failures = filter(None, (later.failure, earlier.failure))
        return Doubts([*own.reasons[:1], *failures, *own.reasons[1:]], own.error).about(own.value)
    # No object is missing from either side, so one that only one side has was added or removed.
    changes = rendered_changes(replace(old, reasons=()), replace(new, reasons=()), namespaces).value or []
    doubts = Doubts([*new.reasons, *old.reasons])
    if _has_secret_data(old) and _has_secret_data(new):
        doubts.reasons.append(_HIDDEN_SECRETS)
    if changes:
        doubts.reasons.append(_RANDOM_VALUES)
    return doubts.about_list(changes)


def argocd_image_changes(earlier: Renderings, later: Renderings) -> Compared[list[ImageChange]] | None:
    """Compare the images where Argo CD rendered what the gateway could not. Return None if a side is still unknown.

    The renderers may be mixed here, since both give the same images for a state that both render in full.
    """
    old, new = _with_all_objects(earlier), _with_all_objects(later)
    if old is None or new is None:
        return None
    return Doubts([*new.reasons, *old.reasons]).about_list(image_changes(old.images, new.images))


def _with_all_objects(renderings: Renderings) -> Manifests | None:
    own = renderings.own
    return renderings.argocd or (own if isinstance(own, Manifests) and own.complete else None)


def _has_secret_data(manifests: Manifests) -> bool:
    return any(item.get("kind") == "Secret" and item.get("data") for item in manifests.objects)
