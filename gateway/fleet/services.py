"""Groups the apps that a caller sees into services, and each service's apps into environments."""

import asyncio

from gateway.errors import GatewayError
from gateway.fleet.versions import versions_of
from gateway.fleet.view import FleetView
from gateway.model.application import App
from gateway.model.metadata import Record
from gateway.model.statuses import HEALTH_STATUSES
from gateway.runtime.yielding import in_chunks


class Service(Record, frozen=True):
    name: str
    apps: list[App]

    @property
    def sort_key(self) -> str:
        return self.name


class Environment(Record, frozen=True):
    """One service's apps in one environment."""

    name: str | None
    apps: list[App]
    service: str

    @property
    def health(self) -> str | None:
        """The worst health. An app that has none yet counts as Unknown, unless no app has any."""
        if not any(app.health for app in self.apps):
            return None
        return max((app.health or "Unknown" for app in self.apps), key=_severity)

    @property
    def versions(self) -> list[str]:
        return list(dict.fromkeys(version for app in self.apps for version in versions_of(app, self.service)))


def _severity(health: str) -> int:
    return HEALTH_STATUSES.index(health) if health in HEALTH_STATUSES else len(HEALTH_STATUSES)


def environment_or_warning(view: FleetView, app: App) -> str | None:
    """Return the app's environment. If that is unknown, return None and have the reply say why."""
    try:
        return view.environment(app)
    except GatewayError as error:
        view.add_warning(error.with_traceback(None))
        return None


def environments_of(view: FleetView, service: Service) -> list[Environment]:
    groups: dict[str | None, list[App]] = {}
    for app in service.apps:
        groups.setdefault(environment_or_warning(view, app), []).append(app)
    names = sorted(groups, key=view.naming.environment_order)
    return [Environment(name, groups[name], service.name) for name in names]


def environment_names(view: FleetView, apps: list[App]) -> list[str]:
    names = {environment_or_warning(view, app) for app in apps}
    return sorted(filter(None, names), key=view.naming.environment_order)


class ServiceCatalog:
    """The services of one operation. The fleet is grouped once, however many of them the operation looks up."""

    def __init__(self, view: FleetView) -> None:
        self._view = view
        self._apps_by_service: dict[str, list[App]] | None = None
        self._grouping = asyncio.Lock()

    async def _group(self, apps: list[App]) -> dict[str, list[App]]:
        groups: dict[str, list[App]] = {}
        service_of = self._view.naming.service
        async for chunk in in_chunks(apps):
            for app in chunk:
                groups.setdefault(service_of(app), []).append(app)
        return groups

    async def find(self, name: str) -> Service | None:
        async with self._grouping:
            if self._apps_by_service is None:
                await self._view.warm_visibility_cache()
                self._apps_by_service = await self._group(self._view.apps(marks_stale=False).items)
        apps = self._apps_by_service.get(name)
        return Service(name, apps) if apps else None

    async def with_any_of(self, matching: list[App], visible: list[App]) -> list[Service]:
        """List, by name, the services that have one of the `matching` apps, each with all its `visible` apps."""
        groups = await self._group(visible)
        names = groups.keys() if matching is visible else groups.keys() & await self._group(matching)
        return [Service(name, groups[name]) for name in sorted(names)]
