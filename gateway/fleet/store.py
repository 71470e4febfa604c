"""Holds every plane, and passes their changes on to listeners."""

import asyncio
import logging
import time
from collections.abc import Sequence

from gateway.fleet.naming import Naming
from gateway.fleet.plane import Listener, Plane, PlaneOptions, RecordChange
from gateway.fleet.visibility_cache import VisibilityCache
from gateway.model.kinds import Kind

log = logging.getLogger(__name__)

FIRST_CONTACT_SECONDS = 5  # how long a plane that has not answered at all may hold up readiness


class Fleet:
    def __init__(self, naming: Naming) -> None:
        self.planes: dict[str, Plane] = {}  # by name, in order
        self.listeners: list[Listener] = []
        self.visibility = VisibilityCache()
        self.naming = naming
        self._started_at = time.monotonic()
        self._was_ready = False

    def add_plane(self, name: str, options: PlaneOptions) -> Plane:
        plane = Plane(name, options, self._notify)
        self.planes = dict(sorted({**self.planes, name: plane}.items()))
        return plane

    @property
    def settled(self) -> bool:
        """Whether every plane has loaded, failed, or been silent for too long to wait for."""
        just_started = time.monotonic() - self._started_at < FIRST_CONTACT_SECONDS
        wait_for_silent = just_started or not self._some_plane_answers()
        return not any(plane.loading and (wait_for_silent or plane.contacted_at) for plane in self.planes.values())

    @property
    def ready(self) -> bool:
        """Whether to take traffic. It stays true, since a disconnected replica serves its last state, marked stale."""
        self._was_ready = self._was_ready or (self.settled and self._some_plane_answers())
        return self._was_ready

    async def wait_until_settled(self) -> None:
        while not self.settled:
            await asyncio.sleep(0.02)

    def _some_plane_answers(self) -> bool:
        return any(plane.installed is not None for plane in self.planes.values())

    def _notify(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        if kind is Kind.APPLICATION:
            for old, new in changes:
                if new is None:
                    self.naming.forget(old.id)
        for listener in self.listeners:
            try:
                listener(plane, kind, changes)
            except Exception:  # it must stop neither the other listeners nor the watch that made the change
                log.exception("Plane %s: a listener for changes of %s failed", plane.name, kind.value.plural)
