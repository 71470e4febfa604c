"""What one reader has yet to be told.

It holds apps, not events, so however often an app changes, a slow reader gets one event with its latest state.
"""

import asyncio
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
    caveat: GatewayError | None = None

    @property
    def cd_app_id(self) -> str | None:
        return self.app_id and f"CdApp:{self.app_id.partition(':')[2]}"


class PendingEvents:
    """The snapshot goes first, and does not count towards `bound`."""

    def __init__(self, bound: int, *, initial: bool) -> None:
        self.changed = asyncio.Event()
        self._bound = bound
        self._snapshot: OrderedDict[str, App] | None = OrderedDict() if initial else None
        self._gathering = initial
        self._events: OrderedDict[str, Event] = OrderedDict()
        self._reset_due = False

    def __bool__(self) -> bool:
        """Whether `take` has an event to give."""
        if self._snapshot is not None:
            return bool(self._snapshot) or not self._gathering
        return self._reset_due or bool(self._events)

    @property
    def in_snapshot(self) -> bool:
        return self._snapshot is not None

    def put(self, id: str, app: App | None, *, matched_before: bool) -> None:
        """`app` is None when it has left."""
        self.changed.set()
        waiting = self._events.get(id)
        known = waiting.type is not EventType.ADDED if waiting else matched_before
        if self._snapshot is not None and (id in self._snapshot or (self._gathering and not known)):
            if app:
                self._snapshot[id] = app
            else:
                self._snapshot.pop(id, None)
        elif not (app or known):
            self._events.pop(id, None)
        elif not self._reset_due:
            type = EventType.REMOVED if app is None else EventType.MODIFIED if known else EventType.ADDED
            self._events[id] = Event(type, id, app)
            if len(self._events) > self._bound:
                self.reset()

    def end_snapshot(self) -> None:
        self._gathering = False
        self.changed.set()

    def reset(self) -> None:
        self._events.clear()
        self._reset_due = True
        self.changed.set()

    def take(self) -> Event:
        if self._snapshot:
            return Event(EventType.ADDED, *self._snapshot.popitem(last=False))
        if self._snapshot is not None:
            self._snapshot = None
            return Event(EventType.SNAPSHOT_END)
        if self._reset_due:
            self._reset_due = False
            return Event(EventType.RESET)
        return self._events.popitem(last=False)[1]
