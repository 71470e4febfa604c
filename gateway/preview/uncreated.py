"""Finds the apps that the base declares and the fleet lacks, as while a parent waits for a sync by hand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gateway.fleet.view import FleetView
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import ARGOCD_GROUPS
from gateway.preview.children import Children, children_of_apps, children_of_set, record_in_fleet, would_see
from gateway.preview.declarations import APP_SET, APPLICATION, Change, Declaration, Key
from gateway.preview.revisions import Revisions, edited_sources, written_urls
from gateway.preview.sides import SideMaker
from gateway.preview.touched import may_change
from gateway.preview.walk import MAX_DEPTH
from gateway.render.inputs.paths import ChangedPaths
from gateway.runtime.yielding import in_chunks

_KINDS = frozenset((APPLICATION, APP_SET))


class Uncreated(NamedTuple):
    changes: list[Change]  # of the apps whose inputs may change, and of the sets
    reasons: list[str]  # why there may be more


async def uncreated(
    maker: SideMaker, apps: Sequence[App], app_sets: Sequence[AppSet], changed: ChangedPaths
) -> Uncreated:
    """Return further roots for the walk. `maker` must have the base on both sides."""
    view, base = maker.joins.view, maker.before
    owners: list[App | AppSet] = [each for each in app_sets if view.may_get(each) and _may_deploy_from(base, each)]
    homes = {plane: each.namespace for plane, each in view.installations().items() if not each.in_cluster}
    async for chunk in in_chunks(apps):
        for app in chunk:
            if app.resource_table.states:
                if not _KINDS.isdisjoint(app.resource_table.kinds) and _awaits_children(view, app):
                    owners.append(app)
            elif app.plane in homes and app.destination.namespace == homes[app.plane]:
                owners.append(app)  # Files have no status that could tell.

    found: dict[Key, Change] = {}
    reasons: list[str] = []
    level = [Change(None, Declaration(owner), in_use=owner) for owner in owners]
    for _ in range(MAX_DEPTH):
        declared = await _declared(maker, level)
        reasons += (reason for each in declared for reason in each.reasons)
        children = (child for each in declared for child in each.changes)
        new = {child.key: child for child in children if child.key not in found and _is_lacking(view, child)}
        if not new:
            break
        found |= new
        level = list(new.values())

    waiting = [replace(change, before=change.after, is_automatic=False) for change in found.values()]
    following = [change for change in waiting if _follows(base, change.newest.record)]
    inputs = await maker.joins.inputs([sides.after.state for sides in await maker.sides(following)])
    touched = [change for change, own in zip(following, inputs, strict=True) if may_change(own, base, changed)]
    return Uncreated([*touched, *(change for change in waiting if change.key.kind == APP_SET)], reasons)


def _may_deploy_from(base: Revisions, app_set: AppSet) -> bool:
    return any("{{" in url or base.is_repository(url) for url in written_urls(app_set))


def _follows(base: Revisions, record: App | AppSet) -> bool:
    return isinstance(record, App) and any(map(base.follows, edited_sources(record)))


def _awaits_children(view: FleetView, app: App) -> bool:
    return any(
        record_in_fleet(view, Key(each.kind, app.plane, each.namespace or "", each.name)) is None
        for each in app.managed_resources
        if each.sync == "OutOfSync" and each.kind in _KINDS and each.group in ARGOCD_GROUPS
    )


async def _declared(maker: SideMaker, owners: Sequence[Change]) -> list[Children]:
    found = await children_of_apps(maker, [owner for owner in owners if owner.key.kind == APPLICATION])
    for owner in owners:
        if isinstance(app_set := owner.newest.record, AppSet):
            children = await children_of_set(maker, owner, only_missing=True)
            if owner.in_use and maker.joins.view.installation_for(app_set).in_cluster:
                children.reasons.clear()  # Its controller runs what the gateway cannot, and the fleet has those apps.
            found.append(children)
    return found


def _is_lacking(view: FleetView, change: Change) -> bool:
    """Tell whether Argo CD would create the object, has not yet, and the caller could then see it."""
    return not change.refusal and record_in_fleet(view, change.key) is None and would_see(view, change.newest)
