"""Tells which of the objects that have left an app's sources stay in the cluster, and why."""

from dataclasses import replace

from gateway.compare.comparison import Comparison
from gateway.compare.images import ImageChange, image_changes
from gateway.compare.objects import KeptBecause, ObjectChange
from gateway.model.application import App
from gateway.model.auto_sync import sync_option
from gateway.model.installation import Installation
from gateway.model.notes import argocd_annotation
from gateway.model.releases import APP_PRUNE_OPTION
from gateway.model.resources import ManagedResource
from gateway.model.sources import is_same_state
from gateway.render.manifests.images import images_in
from gateway.sources.git import Difference
from gateway.values.paths import nested_value_at


def with_kept_objects(
    changes: list[ObjectChange], comparison: Comparison, installation: Installation, prune: bool | None = None
) -> list[ObjectChange]:
    """Turn REMOVED into KEPT where Argo CD did not delete the object, or will not. Two apps are left as they differ.

    `prune` says whether a sync that is yet to be asked for prunes. By default, the app's automation decides.
    """
    app = comparison.later.app
    if app.id != comparison.earlier.app.id or all(each.difference is not Difference.REMOVED for each in changes):
        return changes
    if comparison.later.is_absent:  # Nothing prunes an app that is removed.
        return changes
    default_option = app.auto_sync.prune_option if installation.has(APP_PRUNE_OPTION) else None
    is_yet_to_apply = prune is not None or _is_yet_to_apply(comparison)
    left_over = {_key(each, each.namespace): each for each in _left_over(app)}

    def marked(change: ObjectChange) -> ObjectChange:
        if change.difference is not Difference.REMOVED or change.hook_type:
            return change
        option = _own_option(change) or default_option
        namespace = change.namespace or comparison.earlier.app.destination.namespace
        live = left_over.get(_key(change, namespace)) or left_over.get(_key(change, None))
        cause = _why_it_would_stay(app, option, live, prune) if is_yet_to_apply else _why_it_stayed(app, option, live)
        return replace(change, difference=Difference.KEPT, kept_because=cause) if cause else change

    return list(map(marked, changes))


def with_kept_images(changes: list[ImageChange], objects: list[ObjectChange]) -> list[ImageChange]:
    """List no image as gone or replaced that a KEPT object still has."""
    sides = (each.sides()[0] for each in objects if each.difference is Difference.KEPT)
    kept = set(images_in([side.masked for side in sides if side]))
    gone = [each.before for each in changes if each.before and each.before not in kept]
    return image_changes(gone, [each.after for each in changes if each.after])


def _left_over(app: App) -> list[ManagedResource]:
    """List the objects that are only in the cluster. The status also lists a pruned one until its finalizers end."""
    results = app.operation.resources if app.operation else ()
    pruned = {(each.group, each.kind, each.name) for each in results if each.message == "pruned"}
    extra = (each for each in app.managed_resources if each.requires_pruning)
    return [each for each in extra if (each.group, each.kind, each.name) not in pruned]


def _key(item: ObjectChange | ManagedResource, namespace: str | None) -> tuple[str | None, ...]:
    return item.group, item.kind, namespace, item.name


def _is_yet_to_apply(comparison: Comparison) -> bool:
    """Tell whether the comparison leads away from what is applied, as a sync or a rollback would."""
    applied = comparison.later.app.applied
    if is_same_state(comparison.later.sources, applied.sources):
        return False
    earlier, later = comparison.earlier.deploy, comparison.later.deploy
    if earlier and later:
        return later.deploy_id < earlier.deploy_id
    return not comparison.later.is_past or is_same_state(comparison.earlier.sources, applied.sources)


def _own_option(change: ObjectChange) -> str | None:
    earlier, _ = change.sides()
    annotations = nested_value_at(earlier.unmasked, ("metadata", "annotations")) if earlier else None
    options = argocd_annotation(annotations, "sync-options") if type(annotations) is dict else None
    return sync_option(options.split(","), "Prune") if type(options) is str else None


def _why_it_would_stay(
    app: App, option: str | None, live: ManagedResource | None, prune: bool | None
) -> KeptBecause | None:
    if option == "false" or (live and app.auto_sync.pruning_was_refused):
        return KeptBecause.PRUNE_FALSE
    if prune is False:
        return KeptBecause.PRUNE_OFF
    if option == "confirm" or (live and live.requires_confirmation):
        return KeptBecause.PRUNE_CONFIRM
    return None if prune or prunes_by_itself(app) else KeptBecause.PRUNE_OFF


def _why_it_stayed(app: App, option: str | None, live: ManagedResource | None) -> KeptBecause | None:
    if option == "false":
        return KeptBecause.PRUNE_FALSE
    if live is None:
        return None
    if live.requires_confirmation:
        return KeptBecause.PRUNE_CONFIRM
    # Argo CD writes a sync's history before its results, and clears those when the next sync begins.
    may_have_pruned = option != "confirm" and (app.operation is None or app.operation.is_running)
    return None if may_have_pruned and prunes_by_itself(app) else KeptBecause.PRUNE_OFF


def prunes_by_itself(app: App) -> bool:
    """Tell whether the syncs that nobody starts by hand delete the objects that have left the sources."""
    facts = app.auto_sync
    if app.automated:
        return facts.prune
    # A RollingSync switches its apps' auto-sync off, and prunes as their template says.
    return app.app_set_name is not None and facts.automated_sync_pruned
