"""The events that one client has yet to be sent.

There is at most one for each app, so however often an app changes, a slow client gets only its latest state.
"""

import asyncio
import time
from collections import OrderedDict
from enum import Enum
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.model.application import App


class EventType(Enum):
    ADDED = "ADDED"
    MODIFIED = "MODIFIED"
    REMOVED = "REMOVED"
    SNAPSHOT_END = "SNAPSHOT_END"
    RESET = "RESET"


class Event(NamedTuple):
    type: EventType
    app_id: str | None = None
    app: App | None = None
    warning: GatewayError | None = None
    changed_at: float | None = None  # the monotonic time of the first change that it reports
    lag_seconds: float | None = None  # set if the client is still far behind after this event

    @property
    def cd_app_id(self) -> str | None:
        return self.app_id and f"CdApp:{self.app_id.partition(':')[2]}"


class PendingEvents:
    """Past `max_events`, the events are replaced by one RESET. The snapshot is sent first, and does not count."""

    def __init__(self, max_events: int, *, initial: bool) -> None:
        self.changed = asyncio.Event()
        self.warnings: dict[str, GatewayError] = {}  # for the next event that can carry them
        self._max_events = max_events
        self._snapshot: OrderedDict[str, App] | None = OrderedDict() if initial else None
        self._filling_snapshot = initial
        self._events: OrderedDict[str, Event] = OrderedDict()
        self._reset: Event | None = None

    def __bool__(self) -> bool:
        """Tell whether `take` has an event to give."""
        if self._snapshot is not None:
            return bool(self._snapshot) or not self._filling_snapshot
        return bool(self._reset or self._events)

    @property
    def size(self) -> int:
        return len(self._events)

    @property
    def oldest_change_at(self) -> float | None:
        """The time of the change at the head of the queue. A snapshot does not count."""
        first = self._reset or next(iter(self._events.values()), None)
        return first.changed_at if first else None

    @property
    def in_snapshot(self) -> bool:
        return self._snapshot is not None

    def put(self, id: str, app: App | None, *, matched_before: bool, changed_at: float | None = None) -> None:
        """Queue an app's event, merged with any that is already waiting. `app` is None when it no longer matches."""
        self.changed.set()
        waiting = self._events.get(id)
        client_has_app = waiting.type is not EventType.ADDED if waiting else matched_before
        if self._snapshot is not None and (id in self._snapshot or (self._filling_snapshot and not client_has_app)):
            if app:
                self._snapshot[id] = app
            else:
                self._snapshot.pop(id, None)
        elif not (app or client_has_app):
            self._events.pop(id, None)
        elif not self._reset:
            if app is None:
                type = EventType.REMOVED
            elif client_has_app:
                type = EventType.MODIFIED
            else:
                type = EventType.ADDED
            first_change_at = waiting.changed_at if waiting else changed_at
            self._events[id] = Event(type, id, app, changed_at=first_change_at or time.monotonic())
            if len(self._events) > self._max_events:
                self.reset()

    def end_snapshot(self) -> None:
        self._filling_snapshot = False
        self.changed.set()

    def reset(self) -> None:
        self._reset = Event(EventType.RESET, changed_at=self.oldest_change_at or time.monotonic())
        self._events.clear()
        self.changed.set()

    def take(self) -> Event:
        if self._snapshot:
            return Event(EventType.ADDED, *self._snapshot.popitem(last=False))
        if self._snapshot is not None:
            self._snapshot = None
            return Event(EventType.SNAPSHOT_END)
        if reset := self._reset:
            self._reset = None
            return reset
        return self._events.popitem(last=False)[1]
