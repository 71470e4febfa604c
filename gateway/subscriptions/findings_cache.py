"""Computes each app's findings once for all the subscribers who may get every repository."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachetools import FIFOCache

from gateway.errors import GatewayError
from gateway.findings import Finding, findings_of
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.joins.joins import Joins, OpenJoins
from gateway.model.application import App
from gateway.runtime.cache import BatchCache

_MAX_ENTRIES = 200_000

# None when they cannot be read. Every error counts as one state, so that a reworded error brings no event.
Findings = tuple[Finding, ...] | None


async def read_findings(joins: Joins, apps: Sequence[App]) -> list[Findings]:
    results = await findings_of(joins, apps)
    return [None if isinstance(result, GatewayError) else tuple(result) for result in results]


class _AppVersion(NamedTuple):
    id: str
    version: int


class FindingsCache:
    def __init__(self, fleet: Fleet, open_joins: OpenJoins) -> None:
        self._fleet = fleet
        self._open_joins = open_joins
        self._versions: Counter[str] = Counter()  # by app id
        self._apps: dict[str, App] = {}  # by id: the record that was last asked about
        self._cache: BatchCache[_AppVersion, Findings] = BatchCache(self._compute, FIFOCache(_MAX_ENTRIES))

    def invalidate(self, ids: Iterable[str]) -> None:
        self._versions.update(ids)

    async def get(self, apps: Sequence[App]) -> list[Findings]:
        self._apps.update((app.id, app) for app in apps)
        keys = [_AppVersion(app.id, self._versions[app.id]) for app in apps]
        results = await self._cache.get_many(keys)
        return [None if isinstance(result, GatewayError) else result for result in results]

    async def _compute(self, keys: list[_AppVersion]) -> list[Findings]:
        view = FleetView(self._fleet)
        asked = (self._apps[key.id] for key in keys)
        apps = [view.current(app) or app for app in asked]
        return await read_findings(self._open_joins(view), apps)
