"""Resolves a Palette Application's references by Crossplane's rules."""

from operator import attrgetter

from gateway.errors import Ambiguous
from gateway.fleet.index import SORT_KEY
from gateway.fleet.plane import Plane
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp, PaletteTarget, Reference

_UID_AND_REFERENCE = {
    Kind.PALETTE_PROFILE: attrgetter("profile_uid", "profile_ref"),
    Kind.PALETTE_GROUP: attrgetter("cluster_group_uid", "cluster_group_ref"),
    Kind.PALETTE_CLUSTER: attrgetter("cluster_uid", "cluster_ref"),
}


def _written(item: PaletteApp, kind: Kind) -> tuple[str | None, Reference | None]:
    """Return the UID and reference from the first of forProvider, initProvider and atProvider that has either.

    Crossplane resolves each block separately, so a UID in one never overrules a Ref in another.
    """
    read = _UID_AND_REFERENCE[kind]
    for settings in (item.declared, item.initial, item.observed):
        uid, reference = read(settings) if settings else (None, None)
        if uid or reference:
            return uid, reference
    return None, None


def written_uid(item: PaletteApp, kind: Kind) -> str | None:
    """Return the UID by which the item names its target, whether or not a resource has that UID."""
    return _written(item, kind)[0]


def _selects(reference: Reference, item: PaletteApp, target: PaletteTarget) -> bool:
    if reference.match_controller_ref and not (item.controller_uid and item.controller_uid == target.controller_uid):
        return False
    return (reference.match_labels or {}).items() <= target.labels.items()


def resolve_target(plane: Plane, item: PaletteApp, kind: Kind) -> PaletteTarget | None:
    if kind is not Kind.PALETTE_PROFILE:
        return _resolve(plane, item, kind)
    cached = plane.cached_profiles.get(item.id)  # Filters and findings read every Application's profile.
    if cached is None or cached[0] is not item:
        cached = plane.cached_profiles[item.id] = item, _resolve(plane, item, kind)
    return cached[1]


def _resolve(plane: Plane, item: PaletteApp, kind: Kind) -> PaletteTarget | None:
    uid, reference = _written(item, kind)
    if not uid and not reference:
        return None
    plane.require(kind)
    index = plane.target_indexes[kind]
    named: PaletteTarget | None = None
    if reference and reference.name:
        namespace = (reference.namespace or item.namespace) if item.namespace else ""
        named = plane.tables[kind].get((namespace, reference.name))

    if reference is None or item.deleting or (uid and not reference.always):
        # The UID counts, and a Ref beside it may be out of date. Namespaced objects never point at legacy ones.
        holders = [t for t in index.find("uid", uid) if bool(t.namespace) == bool(item.namespace)] if uid else []
        holders.sort(key=lambda t: (t is not named, t.namespace != item.namespace, SORT_KEY(t)))
        return holders[0] if holders else None
    if reference.name and not (reference.always and reference.has_selector):
        return named

    searched = item.namespace and (reference.selector_namespace or item.namespace)
    selected = [target for target in index.find("namespace", searched) if _selects(reference, item, target)]
    if len(selected) < 2:
        return selected[0] if selected else None
    if chosen := next((target for target in selected if uid and target.external_name == uid), None):
        return chosen
    raise Ambiguous(
        f"{item.id}: its selector fits {len(selected)} {kind.value.plural}, and Crossplane has not yet chosen one"
    )
