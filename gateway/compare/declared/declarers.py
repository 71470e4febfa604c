"""Finds what declares an app, among what the caller may see."""

from gateway.compare.declared.parents import Child, Parent
from gateway.compare.declared.records import Declarer
from gateway.compare.declared.sets import GeneratingSet
from gateway.joins.joins import Joins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import ARGOCD_GROUPS
from gateway.runtime.batches import Batches

_OWN_CLUSTER = ("https://kubernetes.default.svc", "in-cluster")


class Declarers:
    def __init__(self, joins: Joins, batches: Batches) -> None:
        self.joins, self.batches = joins, batches
        self._managers: dict[str, Parent | None] = {}  # by set id

    def of(self, app: App) -> Declarer | None:
        if app_set := self.joins.view.owner(app):
            return GeneratingSet(self, app, app_set, self.manager(app_set))
        parent = self.joins.view.parent(app)
        return Parent(self, parent, Child("Application", app.namespace, app.name)) if parent else None

    def manager(self, app_set: AppSet) -> Parent | None:
        """Return the app that lists the set among its resources. One that deploys to Argo CD's own cluster wins."""
        if app_set.id not in self._managers:
            child = Child("ApplicationSet", app_set.namespace, app_set.name)
            listing = [app for app in self.joins.view.apps((app_set.plane,)).items if _lists(app, child)]
            listing.sort(key=lambda app: (app.destination.server or app.destination.name) not in _OWN_CLUSTER)
            self._managers[app_set.id] = Parent(self, listing[0], child) if listing else None
        return self._managers[app_set.id]


def _lists(app: App, child: Child) -> bool:
    return any(
        (resource.namespace, resource.name) == (child.namespace, child.name) and resource.group in ARGOCD_GROUPS
        for resource in app.resource_table.of_kind(child.kind)
    )
