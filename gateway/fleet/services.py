"""Groups the apps that a caller sees into services, and each service's apps into environments."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.fleet.view import FleetView
from gateway.model.application import App
from gateway.runtime.yielding import in_chunks


class Service(NamedTuple):
    name: str
    apps: list[App]

    @property
    def sort_key(self) -> str:
        return self.name


class Environment(NamedTuple):
    """One service's apps in one environment."""

    name: str | None
    apps: list[App]


def environment_or_warning(view: FleetView, app: App) -> str | None:
    """Return the app's environment. If that is unknown, return None and have the reply say why."""
    try:
        return view.environment(app)
    except GatewayError as error:
        view.add_warning(error.with_traceback(None))
        return None


def environments_of(view: FleetView, service: Service) -> list[Environment]:
    groups: defaultdict[str | None, list[App]] = defaultdict(list)
    for app in service.apps:
        groups[environment_or_warning(view, app)].append(app)
    return [Environment(name, groups[name]) for name in sorted(groups, key=view.naming.environment_order)]


class ServiceCatalog:
    """The services of one operation. The fleet is grouped once, however many of them the operation looks up."""

    def __init__(self, view: FleetView) -> None:
        self._view = view

    @cached_property
    def _apps_by_service(self) -> dict[str, list[App]]:
        groups: dict[str, list[App]] = {}
        self._add(groups, self._view.apps(marks_stale=False).items)
        return groups

    def _add(self, groups: dict[str, list[App]], apps: Iterable[App]) -> None:
        service_of = self._view.naming.service
        for app in apps:
            groups.setdefault(service_of(app), []).append(app)

    def find(self, name: str) -> Service | None:
        apps = self._apps_by_service.get(name)
        return Service(name, apps) if apps else None

    async def with_any_of(self, matching: list[App], visible: list[App]) -> list[Service]:
        """List, by name, the services that have one of the `matching` apps, each with all its `visible` apps."""
        groups: dict[str, list[App]] = {}
        async for chunk in in_chunks(visible):
            self._add(groups, chunk)
        names = set(groups)
        if matching is not visible:
            wanted: set[str] = set()
            async for chunk in in_chunks(matching):
                wanted.update(map(self._view.naming.service, chunk))
            names &= wanted
        return [Service(name, groups[name]) for name in sorted(names)]
