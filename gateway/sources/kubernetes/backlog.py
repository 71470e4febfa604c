"""Tells whether a connected watch is far behind the server.

Events carry no time, and a backlog can sit in the server, the network or a socket's buffer. So the watcher asks the
server now and then which version it has reached. An event with a lower version happened before that answer came,
which shows how late it is at least.
"""

from collections import deque
from typing import NamedTuple


class _Sample(NamedTuple):
    version: int
    seen_at: float


class Backlog:
    def __init__(self, max_seconds: float) -> None:
        self.is_behind = False
        self.changes = 0  # how many the watch has brought so far
        self._max_seconds = max_seconds
        self._unreached: deque[_Sample] = deque()  # the server's versions that the watch has yet to reach

    def note_server_version(self, version: int, now: float) -> None:
        if not self._unreached or version > self._unreached[-1].version:
            self._unreached.append(_Sample(version, now))

    def note_event(self, version: int, *, is_change: bool, now: float) -> None:
        """Update `is_behind`. Once set, it stays so until the watch reaches a version that was seen recently."""
        while self._unreached and self._unreached[0].version <= version:
            if now - self._unreached.popleft().seen_at <= self._max_seconds:
                self.is_behind = False
        if is_change:  # a bookmark proves no delay: its version may stay low while other kinds change
            self.changes += 1
            if self._unreached and now - self._unreached[0].seen_at > self._max_seconds:
                self.is_behind = True

    def note_drained(self) -> None:
        """Record that the watch has nothing left to deliver."""
        self.is_behind = False
        self._unreached.clear()
