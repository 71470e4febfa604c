"""Reads each app's ApplicationSet values and declaration in the background, so that no query is the first to wait."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from math import inf

from cachetools import TTLCache

from gateway.errors import SourceUnavailable
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.joins.joins import Joins
from gateway.joins.readers import Readers
from gateway.model.application import App
from gateway.model.namespaces import Management
from gateway.render.state import AppState
from gateway.runtime.pacing import Pacer

log = logging.getLogger(__name__)

_APPS_AT_ONCE = 1_000
_CACHE_SHARE = 0.8  # The rest of the declarations' cache is left for what queries ask about.
# Argo CD takes a moment to report a new commit for its apps, and heads that move together cost one pass.
_SETTLE_SECONDS = 2
_RETRY_SECONDS = 300  # Each try may fetch a whole repository, or send a password that was refused.


class Preloader:
    """Goes over the fleet when a branch moves, and at least once in `interval_seconds`."""

    def __init__(self, fleet: Fleet, readers: Readers, interval_seconds: float, pacer: Pacer) -> None:
        self._fleet, self._readers, self._interval_seconds = fleet, readers, interval_seconds
        self._pacer = pacer
        self._sizes: dict[str, float] = {}  # by app id, what its declaration took in the cache
        self._unreadable: TTLCache[str, None] = TTLCache(inf, _RETRY_SECONDS)  # app ids
        self._heads_moved = asyncio.Event()
        readers.git.on_heads_moved(self._heads_moved.set)

    async def run(self) -> None:
        await self._fleet.wait_until_settled()
        while True:
            self._heads_moved.clear()
            try:
                await self.load_all()
            except Exception:  # Queries still read what they need.
                log.exception("loading values in the background failed")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._heads_moved.wait(), self._interval_seconds)
                await asyncio.sleep(_SETTLE_SECONDS)

    async def load_all(self) -> None:
        """Read what is not cached. Declarations stop once their cache is nearly full, or they would evict others."""
        async with self._pacer.turn():  # Only one, or a new ledger's import would spread them over half a minute.
            for part in self._parts():
                await self._joins().map_app_set_evaluations(part, lambda evaluation, app: evaluation.values_for(app))
        room = self._readers.render.declarations.cache.maxsize * _CACHE_SHARE
        sizes: dict[str, float] = {}
        for part in self._parts():
            if room <= 0:
                break
            async with self._pacer.turn():
                loaded = await self._load_declarations(self._joins(), part, room)
            room -= sum(loaded.values())
            sizes |= loaded
        self._sizes = sizes

    def _joins(self) -> Joins:
        return Joins(self._readers, FleetView(self._fleet))

    def _parts(self) -> Iterator[list[App]]:
        for plane in list(self._fleet.planes.values()):
            apps = plane.app_index.ordered()
            for start in range(0, len(apps), _APPS_AT_ONCE):
                management_of = plane.installation.management_of
                # Whoever writes an app that Argo CD does not manage must not be able to make the gateway fetch for it.
                yield [app for app in apps[start : start + _APPS_AT_ONCE] if management_of(app) is Management.MANAGED]

    async def _load_declarations(self, joins: Joins, apps: list[App], room: float) -> dict[str, float]:
        """Read the declarations that fit in `room` by their last known sizes. Return each app's size, read or not."""
        apps = [app for app in apps if app.id not in self._unreadable]
        sizes = {app.id: self._sizes.get(app.id, 0) for app in apps}
        fitting = [app for app, total in zip(apps, accumulate(sizes.values()), strict=True) if total <= room]
        for app, found in zip(fitting, await joins.declarations(list(map(AppState.compared, fitting))), strict=True):
            sizes[app.id] = self._readers.render.declarations.cache.getsizeof(found)
            if isinstance(found, SourceUnavailable):
                self._unreadable[app.id] = None
        return sizes
