"""Looks up, once for each project, what a search would otherwise look up for every app."""

from typing import NamedTuple

from gateway.joins.gate import is_gated
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.search.index import KnownApps


class Scope(NamedTuple):
    known: KnownApps
    is_gated: bool  # whether each app's repositories have to be checked


class Scopes:
    """The scopes by plane, namespace and project, which together decide an app's installation. Keep it for one pass."""

    def __init__(self, joins: Joins) -> None:
        self._view, self._memory = joins.view, joins.external.search
        self._scopes: dict[tuple[str, str, str | None], Scope] = {}

    def of(self, app: App) -> Scope:
        key = (app.plane, app.namespace, app.project)
        scope = self._scopes.get(key)
        if scope is None:
            known = self._memory.of(self._view.installation_for(app))
            scope = self._scopes[key] = Scope(known, is_gated(self._view, app.plane))
        return scope
