"""Finds the app that manages an Application object, and the Applications that an app manages."""

from typing import TYPE_CHECKING

from gateway.fleet.index import SORT_KEY
from gateway.model.application import App
from gateway.model.installation import ARGOCD_GROUPS
from gateway.model.kinds import Key
from gateway.model.notes import argocd_annotation

if TYPE_CHECKING:
    from gateway.fleet.plane import Plane

_MAX_LABEL_LENGTH = 63


def listed_app_keys(app: App) -> list[Key]:
    """List the Applications among the app's resources."""
    return [
        (resource.namespace or "", resource.name)
        for resource in app.resource_table.of_kind("Application")
        if resource.group in ARGOCD_GROUPS
    ]


def parents_of(plane: "Plane", app: App) -> list[App]:
    """Return the app's parent. There are two only where long names give the same tracking label."""
    listing = plane.app_index.find("lists_app", (app.namespace, app.name))
    return sorted((parent for parent in listing if _is_tracked_by(plane, app, parent)), key=SORT_KEY)


def children_of(plane: "Plane", app: App) -> list[App]:
    listed = filter(None, map(plane.apps.get, set(listed_app_keys(app))))
    return sorted((child for child in listed if _is_tracked_by(plane, child, app)), key=SORT_KEY)


def _is_tracked_by(plane: "Plane", child: App, parent: App) -> bool:
    """Say whether the child bears the parent's mark. An app may also list one that is in another cluster."""
    instance = parent.instance_name(plane.options.argocd_namespace)
    if tracking_id := argocd_annotation(child.annotations, "tracking-id"):
        return tracking_id.partition(":")[0] == instance
    # The key of the tracking label is a setting, so any label counts.
    return instance[:_MAX_LABEL_LENGTH].rstrip("-_.") in child.labels.values()
