"""Finds what could go wrong for one app, from what it renders before and after."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from gateway.compare.hooks import hook_type
from gateway.errors import GatewayError, InvalidSourceData
from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.preview.declarations import SET_FAILS, Change
from gateway.preview.deletions import CRD, is_deleted_with_app, is_pruned, sync_options
from gateway.preview.immutable import has_immutable_fields, immutable_edits
from gateway.preview.permissions import PlacedObject, refusals
from gateway.preview.sides import Sides
from gateway.render.helm.generated import GENERATED
from gateway.render.manifests.keys import ObjectKey, is_cluster_scoped
from gateway.render.manifests.records import Manifests, PackedObject
from gateway.sources.git.records import RevisionNotFound
from gateway.values.packing import unpack
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

_HOLD_DATA = {("", "Namespace"), ("", "PersistentVolumeClaim"), CRD}
# In these groups, every kind that is not known to be cluster-scoped is namespaced.
_BUILT_IN_GROUPS = ("", "apps", "autoscaling", "batch", "policy", "networking.k8s.io", "rbac.authorization.k8s.io")

Rendered = Manifests | GatewayError | None
_Objects = dict[ObjectKey, PackedObject]


class RiskKind(Enum):
    DOES_NOT_RENDER = "does not render"
    DELETES = "deletes"
    IMMUTABLE_FIELD = "immutable field"
    NOT_PERMITTED = "not permitted"


class Risk(NamedTuple):
    kind: RiskKind
    message: str


def find_risks(
    change: Change, sides: Sides, before: Rendered, after: Rendered, installation: Installation
) -> list[Risk] | None:
    """List the risks. Return None if none is found although the objects are not all known."""
    old_app, new_app = sides.before.state.app, sides.after.state.app
    old, new = _objects(before, old_app), _objects(after, new_app)
    risks = []
    failure = _failure(after, sides.after.error)
    if failure and not _failure(before, sides.before.error):
        risks.append(Risk(RiskKind.DOES_NOT_RENDER, str(failure)))
    if _has_all_objects(after) and _is_same_cluster(old_app, new_app):
        risks += (Risk(RiskKind.DELETES, message) for message in _deletions(change, new_app, old, new, installation))
    if _is_same_cluster(old_app, new_app):
        risks += (Risk(RiskKind.IMMUTABLE_FIELD, message) for message in _immutable_edits(old, new))
    if change.refusal == SET_FAILS:
        risks.append(Risk(RiskKind.DOES_NOT_RENDER, SET_FAILS))
    elif change.after:
        refused = list(dict.fromkeys(refusals(installation, new_app, _placed(change, new))))
        if change.refusal and not refused and "does not exist" not in change.refusal:
            refused = [f"its ApplicationSet would not write it: {change.refusal}"]
        risks += (Risk(RiskKind.NOT_PERMITTED, message) for message in refused)
    is_judged = _has_all_objects(after) and (_has_all_objects(before) or isinstance(before, InvalidSourceData))
    return risks if risks or is_judged else None


def _failure(rendered: Rendered, unresolved: GatewayError | None) -> GatewayError | None:
    """Return the error with which Argo CD would fail too. An outage, or a limit of the gateway's, is none."""
    if isinstance(unresolved, RevisionNotFound):
        return unresolved
    if rendered is None:
        return InvalidSourceData("it has no source")
    return rendered if isinstance(rendered, InvalidSourceData) else None


def _has_all_objects(rendered: Rendered) -> bool:
    return isinstance(rendered, Manifests) and not rendered.lacks_objects


def _is_same_cluster(one: App, other: App) -> bool:
    return (one.destination.server, one.destination.name) == (other.destination.server, other.destination.name)


def _objects(rendered: Rendered, app: App) -> _Objects:
    objects = {}
    for item in rendered.packed if isinstance(rendered, Manifests) else ():
        group, kind, namespace, name = item.key
        if not is_cluster_scoped(group, kind):
            namespace = namespace or app.destination.namespace or ""
        objects[group, kind, namespace, name] = item
    return objects


def _unmasked(item: PackedObject) -> Values:
    unmasked: Values = unpack(item.pair)[0]
    return unmasked


def _deletions(change: Change, app: App, old: _Objects, new: _Objects, installation: Installation) -> Iterator[str]:
    if change.after is None and not change.is_automatic:
        return
    is_emptied = not any(hook_type(_unmasked(item)) is None for item in new.values())
    deleted = {}
    for key in sorted(old.keys() - new.keys()):
        item = _unmasked(old[key])
        if change.after:
            goes = is_pruned(app, item, installation, is_emptied=is_emptied)
        else:
            goes = is_deleted_with_app(change, item, installation)
        if goes and hook_type(item) is None and GENERATED not in key[3]:
            deleted[key] = old[key]
    if deleted and is_emptied:
        cause = "it would render nothing" if change.after else "it would be deleted"
        yield f"{cause}, and Argo CD would delete {len(deleted):,} of its objects"
    for key, packed in deleted.items():
        if key[:2] in _HOLD_DATA:
            yield f"{packed.kind} {packed.name} would be deleted"


def _immutable_edits(old: _Objects, new: _Objects) -> Iterator[str]:
    for key in sorted(old.keys() & new.keys()):
        group, kind, _, name = key
        if not has_immutable_fields(group, kind) or old[key].pair == new[key].pair or not name or GENERATED in name:
            continue
        before, after = _unmasked(old[key]), _unmasked(new[key])
        if hook_type(after) or "Force=true" in sync_options(after):
            continue  # Argo CD deletes it and creates it again.
        for path in immutable_edits(group, kind, before, after):
            yield f"{new[key].kind} {new[key].name}: Kubernetes does not let {path} change"


def _placed(change: Change, objects: _Objects) -> Iterator[PlacedObject]:
    scopes = _known_scopes(change, objects)
    for (group, kind, namespace, name), item in objects.items():
        if hook_type(_unmasked(item)) == "Skip":
            continue
        if is_cluster_scoped(group, kind) or group in _BUILT_IN_GROUPS:
            is_namespaced: bool | None = not is_cluster_scoped(group, kind)
        else:
            is_namespaced = scopes.get((group, kind), True if item.key[2] else None)
        yield PlacedObject(group, kind, name, namespace, is_namespaced)


def _known_scopes(change: Change, objects: _Objects) -> dict[tuple[object, object], bool]:
    """Tell which kinds are namespaced, by the objects that the app has today and by the CRDs that it renders."""
    managed = change.in_use.managed_resources if isinstance(change.in_use, App) else []
    scopes: dict[tuple[object, object], bool] = {
        (each.group or "", each.kind): bool(each.namespace) for each in managed
    }
    for definition in (_unmasked(item) for key, item in objects.items() if key[:2] == CRD):
        group, kind, scope = (
            nested_value_at(definition, ("spec", *path)) for path in (("group",), ("names", "kind"), ("scope",))
        )
        scopes[str(group), str(kind)] = scope != "Cluster"
    return scopes
