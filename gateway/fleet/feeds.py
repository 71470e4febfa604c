"""What each stream of records last said, and what that means for a whole kind."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gateway.model.kinds import FeedState, Key

_NEVER_LOADED = (FeedState.LOADING, FeedState.FAILED, FeedState.FORBIDDEN)


class StoredFeed:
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
        for key, record in records.items():
            if before.get(key) == record:
                self.records[key] = before[key]  # keep one copy
            else:
                changed.append(key)
        self._records_changed(changed)

    def put(self, key: Key, record: Any | None) -> None:
        if self.records.get(key) == record:
            return
        if record is None:
            del self.records[key]
        else:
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
    """Of one kind in one plane."""

    served: bool  # some feed has listed its objects
    loading: bool
    never_loaded_reason: str | None  # why some objects have never been seen
    refused: bool  # for want of a right, which no wait will mend
    stale_reason: str | None  # why some objects that were seen are no longer watched
    stale: bool
    reason: str | None

    @property
    def unknown(self) -> bool:
        """Nothing at all can be said: not even that there are no such objects."""
        return self.never_loaded_reason is not None and not self.served

    @classmethod
    def of(cls, feeds: Sequence[StoredFeed]) -> "Availability":
        missing = [feed for feed in feeds if feed.state in _NEVER_LOADED]
        broken = [feed for feed in feeds if feed.state is FeedState.STALE]
        served = any(feed.served for feed in feeds)
        gap = next((feed.reason for feed in missing if feed.reason), "still loading") if missing else None
        why_broken = _reasons(broken) or "out of touch" if broken else None
        return cls(
            served=served,
            loading=any(feed.state is FeedState.LOADING for feed in feeds),
            never_loaded_reason=gap,
            refused=any(feed.state is FeedState.FORBIDDEN for feed in feeds),
            stale_reason=why_broken,
            stale=bool(missing or broken),
            reason=gap or why_broken or (None if served else _reasons(feeds)),
        )


def _reasons(feeds: Sequence[StoredFeed]) -> str | None:
    return "; ".join(dict.fromkeys(feed.reason for feed in feeds if feed.reason)) or None
