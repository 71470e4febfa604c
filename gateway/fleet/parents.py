"""Finds the app that manages an Application object, and the Applications that an app manages."""

from collections.abc import Mapping

from gateway.fleet.index import SORT_KEY, Index
from gateway.model.application import App
from gateway.model.installation import ARGOCD_GROUPS
from gateway.model.kinds import Key
from gateway.model.notes import argocd_annotation

_MAX_LABEL_LENGTH = 63


def listed_app_keys(app: App) -> list[Key]:
    """List the Applications among the app's resources."""
    return [
        (resource.namespace or "", resource.name)
        for resource in app.resource_table.of_kind("Application")
        if resource.group in ARGOCD_GROUPS
    ]


def parents_of(app: App, app_index: Index[App], argocd_namespace: str) -> list[App]:
    """Return the app's parent. There are two only where long names give the same tracking label."""
    listing = app_index.find("lists_app", (app.namespace, app.name))
    parents = [parent for parent in listing if _is_tracked_by(app, parent, argocd_namespace)]
    return sorted(parents, key=SORT_KEY)


def children_of(app: App, apps: Mapping[Key, App], argocd_namespace: str) -> list[App]:
    listed = [apps[key] for key in set(listed_app_keys(app)) if key in apps]
    children = [child for child in listed if _is_tracked_by(child, app, argocd_namespace)]
    return sorted(children, key=SORT_KEY)


def _is_tracked_by(child: App, parent: App, argocd_namespace: str) -> bool:
    """Say whether the child bears the parent's mark. An app may also list one that is in another cluster."""
    instance = parent.instance_name(argocd_namespace)
    if tracking_id := argocd_annotation(child.annotations, "tracking-id"):
        return tracking_id.partition(":")[0] == instance
    # The key of the tracking label is a setting, so any label counts.
    return instance[:_MAX_LABEL_LENGTH].rstrip("-_.") in child.labels.values()
