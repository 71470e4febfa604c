"""Tells which names, projects, sets, services and environments the apps that a caller sees have."""

from collections.abc import Callable, Collection
from operator import attrgetter

from gateway.errors import Forbidden, SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.model.application import App
from gateway.runtime.yielding import in_chunks

_INDEXED = {"name": "name", "project": "effective_project", "app_set": "app_set_name"}  # each facet's attribute
_FEW_VALUES = 100  # For more, one pass over the apps is quicker than a look-up for each.
_MAX_EXAMPLES = 2_000


class Examples:
    """Remembers one app that had each service or environment, since no index has them. It is checked at each use."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], tuple[str, str, str]] = {}

    def remember(self, facet: str, value: str, app: App) -> None:
        if len(self._places) >= _MAX_EXAMPLES:
            self._places.clear()
        self._places[facet, value] = (app.plane, app.namespace, app.name)

    def find(self, view: FleetView, facet: str, value: str) -> App | None:
        place = self._places.get((facet, value))
        return view.current_at(*place) if place else None


class KnownNames:
    """Its methods raise a GatewayError if they cannot tell, as when a plane is stale."""

    def __init__(self, view: FleetView, examples: Examples) -> None:
        """Give it a view of its own, since it takes any warning there to mean that apps are missing."""
        self._view, self._examples = view, examples
        self._values: dict[str, dict[str, App]] = {}

    async def unknown(self, facet: str, values: Collection[str]) -> list[str]:
        """Return the values that no visible app has. If each has an app, that takes no pass over the fleet."""
        if len(values) <= _FEW_VALUES:
            values = [value for value in values if not self._is_known_at_once(facet, value)]
        known = await self.values(facet) if values else {}
        if facet not in _INDEXED and len(values) <= _FEW_VALUES:
            for value in known.keys() & values:
                self._examples.remember(facet, value, known[value])
        return [value for value in values if value not in known]

    async def values(self, facet: str) -> dict[str, App]:
        """Return each value that a visible app has, with one such app."""
        if facet not in self._values:
            await self._view.warm_visibility_cache()
            apps = self._view.apps(marks_stale=False).items
            for warning in self._view.warnings.values():
                if not isinstance(warning, Forbidden):  # The caller sees no app of a plane that denies them.
                    raise warning
            if stale := self._view.stale_planes():
                raise SourceUnavailable(f"plane {stale[0]} is stale, and may have other apps")
            read = self._reader(facet)
            found: dict[str, App] = {}
            async for chunk in in_chunks(apps):
                found |= {value: app for app in chunk if (value := read(app))}
            self._values[facet] = found
        return self._values[facet]

    def _is_known_at_once(self, facet: str, value: str) -> bool:
        if facet in _INDEXED:
            return self._view.sees_app_with(facet, value)
        example = self._examples.find(self._view, facet, value)
        return example is not None and self._reader(facet)(example) == value

    def _reader(self, facet: str) -> Callable[[App], str | None]:
        if facet in _INDEXED:
            return attrgetter(_INDEXED[facet])
        return self._view.naming.service if facet == "service" else self._view.environment
