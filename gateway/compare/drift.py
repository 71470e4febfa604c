"""Turns the objects that Argo CD has compared into the changes that a sync would make."""

import asyncio
from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial

import msgspec

from gateway.compare.hooks import hook_type
from gateway.compare.objects import ObjectChange, Sides
from gateway.compare.yaml_lines import MaskedObject
from gateway.errors import InvalidSourceData
from gateway.formats.json import json_equal
from gateway.formats.managed_fields import managed_fields_of
from gateway.joins.argocd_objects import secrets_given_to
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.render.manifests.annotations import mask_annotations
from gateway.render.manifests.objects import manifests_of
from gateway.render.manifests.records import Manifests
from gateway.render.state import AppState
from gateway.runtime.budget import Budget, OverBudget
from gateway.runtime.cache import MISS
from gateway.sources.argocd_api import DriftedObject
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange, changed_leaves, with_writers
from gateway.values.masking import Masker
from gateway.values.masking.known_secrets import KnownSecrets
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, nested_value_at

# These hold managedFields and kubectl's copy of the object. They seldom differ, and do not decide what else is masked.
_LARGE_PARTS = ("metadata", "status")
# What the cluster and kubectl add to an object. A diff leaves each out, unless it is what differs.
_BOOKKEEPING: tuple[ValuePath, ...] = (
    ("status",),
    ("metadata", "managedFields"),
    ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"),
)

_Mask = Callable[[Values], MaskedObject]


async def describe_drift(joins: Joins, app: App, objects: Sequence[DriftedObject]) -> list[ObjectChange]:
    """Describe what a sync would change, and mask the copies of what `manifests` knows to be secret."""
    objects = _compared(app, objects)
    if not objects:
        return []
    state, budget = AppState.compared(app), Budget()
    annotations = joins.view.installation_for(app).sensitive_annotations
    values, (rendered,) = await asyncio.gather(joins.values_to_mask(state), joins.manifests([state]))

    def describe() -> list[ObjectChange]:
        sides = [side for item in objects for side in (item.live, item.desired) if side]
        drifted = partial(manifests_of, sides, joins.masker, budget)
        own = rendered if isinstance(rendered, Manifests) else None
        secrets = secrets_given_to(app, values, drifted, joins.masker, budget, own)
        return drift_changes(budget.timed(objects), joins.masker, secrets, annotations)

    try:
        return await budget.run_in_thread(describe)
    except OverBudget as over:
        cause = str(over.error)
    except RecursionError:
        cause = "an object is nested too deeply"
    raise InvalidSourceData(f"masking the drift of {app.name} failed: {cause}")


def _compared(app: App, objects: Sequence[DriftedObject]) -> list[DriftedObject]:
    """Leave out what Argo CD lists with no sync status, since a sync neither applies nor prunes it.

    That is an object with `hook: Skip`, or one to which a controller has copied another object's tracking id.
    """
    ignored = {(each.group, each.kind, each.namespace, each.name) for each in app.managed_resources if not each.sync}
    return [item for item in objects if (item.group, item.kind, item.namespace, item.name) not in ignored]


def drift_changes(
    objects: Iterable[DriftedObject],
    masker: Masker,
    secrets: KnownSecrets | None = None,
    sensitive_annotations: Set[str] = frozenset(),
) -> list[ObjectChange]:
    """Describe each object, with `before` as it is live and `after` as it is desired. Both are masked."""

    def mask(manifest: Values) -> MaskedObject:
        masked = mask_annotations(masker.mask(manifest), sensitive_annotations)
        if secrets is None:
            return MaskedObject(manifest, masked)
        unmasked, masked = secrets.hide_keys(manifest, masked)
        return MaskedObject(unmasked, secrets.mask(masked))

    return [_change(item, mask) for item in objects]


def _change(item: DriftedObject, mask: _Mask) -> ObjectChange:
    fields: list[ValueChange] = []
    if item.live is None:
        difference = Difference.ADDED
    elif item.desired is None:
        difference = Difference.REMOVED
    else:
        difference = Difference.MODIFIED
        same = [key for key in _LARGE_PARTS if _is_same(item.live.get(key), item.desired.get(key))]
        live, desired = mask(_without(item.live, same)), mask(_without(item.desired, same))
        fields = changed_leaves(live.unmasked, desired.unmasked, live.masked, desired.masked)
        fields = with_writers(fields, managed_fields_of(item.live), item.live)
    return ObjectChange(
        group=item.group,
        kind=item.kind,
        namespace=item.namespace,
        name=item.name,
        difference=difference,
        fields=fields,
        hook_type=hook_type(item.desired or item.live or {}),
        sides=partial(_sides, item, mask),
    )


def _sides(item: DriftedObject, mask: _Mask) -> Sides:
    left_out = [path for path in _BOOKKEEPING if not _differs_at(item, path)]

    def side(manifest: Values | None) -> MaskedObject | None:
        if manifest is None:
            return None
        for path in left_out:
            manifest = _without_path(manifest, path)
        return mask(manifest)

    return side(item.live), side(item.desired)


def _differs_at(item: DriftedObject, path: ValuePath) -> bool:
    if item.live is None or item.desired is None:
        return False
    return not json_equal(nested_value_at(item.live, path), nested_value_at(item.desired, path))


def _without_path(manifest: Values, path: ValuePath) -> Values:
    if nested_value_at(manifest, path) is MISS:
        return manifest
    key = str(path[0])
    return manifest | {key: _without_path(manifest[key], path[1:])} if path[1:] else _without(manifest, [key])


def _is_same(live: object, desired: object) -> bool:
    """Compare as JSON text, since in Python 1 equals true."""
    return msgspec.json.encode(live) == msgspec.json.encode(desired)


def _without(manifest: Values, keys: list[str]) -> Values:
    return {key: value for key, value in manifest.items() if key not in keys}
