"""Tells whether Argo CD would really delete an object, by pruning it or together with its Application."""

from gateway.compare.pruning import prunes_by_itself
from gateway.model.application import App
from gateway.model.auto_sync import sync_option
from gateway.model.installation import Installation
from gateway.model.notes import argocd_annotation
from gateway.model.releases import APP_PRUNE_OPTION
from gateway.preview.declarations import Change
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")


def is_pruned(app: App, item: Values, installation: Installation, *, is_emptied: bool) -> bool:
    """Tell whether an automated sync deletes an object that has left git. `is_emptied` says that all of them have."""
    facts = app.auto_sync
    if not prunes_by_itself(app) or (is_emptied and not facts.allow_empty):
        return False
    default = facts.prune_option if installation.has(APP_PRUNE_OPTION) else None
    return (sync_option(sync_options(item), "Prune") or default) not in ("false", "confirm")


def is_deleted_with_app(change: Change, item: Values, installation: Installation) -> bool:
    """Tell whether an object goes when the Application of this change is deleted."""
    # A finalizer may have been added or removed in the cluster alone.
    app = change.in_use or change.newest.record
    assert isinstance(app, App)
    rules = app.deletion_rules
    if not rules.cascades or item.get("kind") == CRD[1] or _annotations(item).get("helm.sh/resource-policy") == "keep":
        return False
    default = rules.delete_option if installation.has(APP_PRUNE_OPTION) else None
    return (sync_option(sync_options(item), "Delete") or default) not in ("false", "confirm")


def sync_options(item: Values) -> list[str]:
    written = argocd_annotation(_annotations(item), "sync-options") or ""
    return [option.strip() for option in written.split(",")]


def _annotations(item: Values) -> dict[str, str]:
    written = nested_value_at(item, ("metadata", "annotations"))
    return {key: value for key, value in written.items() if type(value) is str} if type(written) is dict else {}
