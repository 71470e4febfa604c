"""Stores each stream of records, and sums up the streams of a kind as that kind's availability."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from gateway.model.application import App
from gateway.model.following import following
from gateway.model.kinds import FeedState, Key

R = TypeVar("R")
_NEVER_LOADED = (FeedState.LOADING, FeedState.FAILED, FeedState.FORBIDDEN)


def _following(earlier: R | None, record: R) -> R:
    """Return the record to store: for an app, with what only its earlier record knew."""
    if isinstance(record, App) and isinstance(earlier, App):
        return cast(R, following(earlier, record))
    return record


class StoredFeed:
    """The records of one stream (a kind, in one API group and one scope), and the state of that stream."""

    def __init__(self, scope: str, records_changed: Callable[[Iterable[Key]], None], state_changed: Callable[[], None]):
        self.scope = scope
        self.records: dict[Key, Any] = {}
        self.state = FeedState.LOADING
        self.reason: str | None = None
        self.served = False
        self.contacted_at: float | None = None
        self.listed_so_far = 0
        self._records_changed = records_changed
        self._state_changed = state_changed

    def replace(self, records: Mapping[Key, Any]) -> None:
        before, self.records = self.records, dict(records)
        changed = [key for key in before if key not in records]
        for key, listed in records.items():
            record = self.records[key] = _following(before.get(key), listed)
            if before.get(key) == record:
                self.records[key] = before[key]  # keep one copy
            else:
                changed.append(key)
        self._records_changed(changed)

    def put(self, key: Key, record: Any | None) -> None:
        record = _following(self.records.get(key), record)
        if self.records.get(key) == record:
            return
        if record is None:
            del self.records[key]
        else:
            self.records[key] = record
        self._records_changed([key])

    def amend(self, key: Key, record: Any) -> None:
        """Replace a record with a better-informed one of the same state, taking nothing over from the old."""
        self.records[key] = record
        self._records_changed([key])

    def report(self, state: FeedState, reason: str | None = None) -> None:
        if state in (FeedState.LIVE, FeedState.NOT_SERVED):
            self.contacted_at, self.served = time.time(), state is FeedState.LIVE
        else:
            self.served = state is FeedState.STALE  # it has listed, even if its watch never opened
        if (state, reason) != (self.state, self.reason):
            self.state, self.reason = state, reason
            self._state_changed()

    def progress(self, loaded: int) -> None:
        self.listed_so_far, self.contacted_at = loaded, time.time()


@dataclass(frozen=True)
class Availability:
    """How complete and how fresh the records of one kind in one plane are."""

    served: bool  # some feed has listed its objects
    loading: bool
    never_loaded_reason: str | None  # why some objects have never been seen
    refused: bool  # the gateway lacks a permission, so waiting will not help
    stale_reason: str | None  # why some objects that were seen are no longer watched
    stale: bool
    reason: str | None

    @property
    def unknown(self) -> bool:
        """Whether no feed has loaded, so that it is not even known if such objects exist."""
        return self.never_loaded_reason is not None and not self.served

    @classmethod
    def of(cls, feeds: Sequence[StoredFeed]) -> "Availability":
        missing = [feed for feed in feeds if feed.state in _NEVER_LOADED]
        broken = [feed for feed in feeds if feed.state is FeedState.STALE]
        served = any(feed.served for feed in feeds)
        never_loaded_reason = (
            next((feed.reason for feed in missing if feed.reason), "still loading") if missing else None
        )
        stale_reason = (_reasons(broken) or "disconnected") if broken else None
        return cls(
            served=served,
            loading=any(feed.state is FeedState.LOADING for feed in feeds),
            never_loaded_reason=never_loaded_reason,
            refused=any(feed.state is FeedState.FORBIDDEN for feed in feeds),
            stale_reason=stale_reason,
            stale=bool(missing or broken),
            reason=never_loaded_reason or stale_reason or (None if served else _reasons(feeds)),
        )


def _reasons(feeds: Sequence[StoredFeed]) -> str | None:
    return "; ".join(dict.fromkeys(feed.reason for feed in feeds if feed.reason)) or None
