"""Holds the changes that a watch has brought until they are written, within a bound."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

import lz4.block

from gateway.ledger import metrics
from gateway.sources.kubernetes.list_watch import WatchEvent

_ENTRY_BYTES = 200
_BURST_SECONDS = 1  # A watch that resumes sends what it has missed within about this time.


@dataclass(slots=True)
class Change:
    """A step from one version to another. Without `data` no app changed in it."""

    after: int
    version: int
    seen_at: int
    is_current: bool  # it came as it happened, so everything before it has been seen
    data: bytes = b""  # the Application's JSON, compressed
    is_deletion: bool = False
    follows_jump: bool = False  # changes before it were skipped, by a new list or a full queue

    @classmethod
    def of(cls, after: int, event: WatchEvent, *, is_current: bool) -> "Change":
        data = lz4.block.compress(event.data) if event.data else b""
        return cls(after, int(event.version), int(time.time()), is_current, data, event.is_deletion)

    def json(self) -> bytes:
        text: bytes = lz4.block.decompress(self.data)
        return text


@dataclass
class Budget:
    """The memory that all queues share."""

    free_bytes: int


class ChangeQueue:
    """Listens to a watcher. When it is full it keeps the oldest changes, which directly follow the recorded ones."""

    def __init__(self, plane: str, budget: Budget) -> None:
        self.changes: deque[Change] = deque()
        self.filled = asyncio.Event()
        self.held_bytes = 0
        self.latest_version: int | None = None  # of the last list or change, without bookmarks
        self._plane, self._budget = plane, budget
        self._late_until = 0.0

    def listed(self, version: str) -> None:
        self._jump_to(int(version))

    def watched(self, after: str, event: WatchEvent, *, is_current: bool) -> None:
        if not is_current:
            self._late_until = time.monotonic() + _BURST_SECONDS
        change = Change.of(int(after), event, is_current=time.monotonic() >= self._late_until)
        size = len(change.data) + _ENTRY_BYTES
        if size > self._budget.free_bytes:
            metrics.DROPPED.labels(self._plane).inc(bool(change.data))
            self._jump_to(change.version)
            return
        if change.data:
            self.latest_version = change.version
        self._append(change)

    def _jump_to(self, version: int) -> None:
        # The first change may be being written, so it is never replaced.
        if len(self.changes) > 1 and self.changes[-1].follows_jump:
            self._count(-_ENTRY_BYTES)
            self.changes.pop()
        self.latest_version = version
        self._append(Change(version, version, int(time.time()), is_current=False, follows_jump=True))

    def _append(self, change: Change) -> None:
        self.changes.append(change)
        self._count(len(change.data) + _ENTRY_BYTES)
        self.filled.set()

    def first_run(self, most: int) -> list[Change]:
        """Return the oldest changes, up to the next jump."""
        run = [self.changes[0]]
        while len(run) < min(most, len(self.changes)) and not self.changes[len(run)].follows_jump:
            run.append(self.changes[len(run)])
        return run

    def remove(self, count: int) -> None:
        for _ in range(count):
            self._count(-len(self.changes.popleft().data) - _ENTRY_BYTES)
        if not self.changes:
            self.filled.clear()

    @property
    def lag_seconds(self) -> float:
        return time.time() - self.changes[0].seen_at if self.changes else 0

    def _count(self, size: int) -> None:
        self.held_bytes += size
        self._budget.free_bytes -= size
