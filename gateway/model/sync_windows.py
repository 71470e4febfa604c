"""Whether a project's sync windows let a sync start and, if not, when they will."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple, Protocol

from goduration import Duration

from gateway.formats.cron import read_schedule, read_zone
from gateway.formats.deny_globs import deny_glob
from gateway.formats.globs import Matcher, glob
from gateway.model.metadata import Record

# A window is closed at the very instant at which it starts, so it is judged this much after each start and end.
JUST_AFTER = timedelta(milliseconds=1)
MAX_CHANGES = 1000  # how many starts and ends are followed in search of the time at which a sync may start
_SECOND = timedelta(seconds=1)
_MINUTE = timedelta(minutes=1)


class Target(Protocol):
    """An app's destination."""

    @property
    def server(self) -> str | None: ...
    @property
    def name(self) -> str | None: ...
    @property
    def namespace(self) -> str | None: ...


class Timing(NamedTuple):
    """When a window is open. The methods raise ValueError for a schedule or duration that Argo CD cannot read."""

    schedule: str
    duration: str
    time_zone: str | None

    def is_open(self, now: datetime) -> bool:
        return _is_open(self, now)

    def next_change(self, now: datetime) -> datetime | None:
        """Return a time before which the window stays as it is now, or None if it always will."""
        schedule, length = read_schedule(self.schedule), _length(self.duration)
        if schedule.is_every_minute and length >= _MINUTE:
            return None
        clock = self._clock(now)
        if self.is_open(now):
            last_start = schedule.last_before(clock + _SECOND)
            if last_start and length >= _MINUTE:
                last_start = schedule.last_in_hour(last_start)  # Starts that are a minute apart leave no gap.
            change = last_start + length if last_start else None
        else:
            change = schedule.first_after(clock)
        if change is None:
            return None
        return _stop_at_clock_change(_zone(self.time_zone), now, now + (change - clock))

    def _clock(self, now: datetime) -> datetime:
        # Argo CD shifts the clock by the zone's offset as of now, even for a window that began before it changed.
        return now.astimezone(_zone(self.time_zone)).replace(tzinfo=UTC)


@lru_cache(maxsize=4096)  # Many projects have windows with the same times.
def _is_open(timing: Timing, now: datetime) -> bool:
    schedule, clock = read_schedule(timing.schedule), timing._clock(now)
    start = schedule.first_after(clock - _length(timing.duration))
    return start is None or start < clock  # To Argo CD, a window that never starts began in the year 1.


@lru_cache(maxsize=1024)
def _length(duration: str) -> timedelta:
    seconds = Duration.parse(duration).total_seconds()
    if abs(seconds) >= 2**63 / 1e9:
        raise ValueError("the duration is too long")
    return timedelta(seconds=seconds)


@lru_cache(maxsize=1024)
def _zone(name: str | None) -> tzinfo:
    with suppress(ValueError):  # Argo CD takes an unknown zone for UTC
        return read_zone(name or "UTC")
    return UTC


def _stop_at_clock_change(zone: tzinfo, start: datetime, end: datetime) -> datetime:
    """Return `end` or, if the zone has another offset by then, the second at which its clocks change."""
    offset = start.astimezone(zone).utcoffset()
    if end.astimezone(zone).utcoffset() == offset:
        return end
    before, after = int(start.timestamp()), int(end.timestamp())
    while after - before > 1:
        middle = (before + after) // 2
        if datetime.fromtimestamp(middle, zone).utcoffset() == offset:
            before = middle
        else:
            after = middle
    return datetime.fromtimestamp(after, UTC)


class SyncWindow(Record, frozen=True, rename="camel"):
    kind: str = ""
    schedule: str = ""
    duration: str = ""
    time_zone: str | None = None
    applications: tuple[str, ...] | None = None
    namespaces: tuple[str, ...] | None = None
    clusters: tuple[str, ...] | None = None
    manual_sync: bool | None = None
    and_operator: bool | None = None

    @property
    def timing(self) -> Timing:
        return Timing(self.schedule, self.duration, self.time_zone)

    def covers(self, app_name: str, destination: Target) -> bool:
        return self.covers_given(self._matches(self.applications or (), app_name), destination)

    def covers_given(self, name_matches: bool, destination: Target) -> bool:
        """Say whether it covers an app with this destination, given whether `applications` matches the app's name."""
        matches = []
        if self.applications:
            matches.append(name_matches)
        if self.namespaces:
            matches.append(self._matches(self.namespaces, destination.namespace or ""))
        if self.clusters:
            names = filter(None, (destination.name, destination.server))
            matches.append(any(self._matches(self.clusters, name) for name in names))
        return any(matches) and (not self.and_operator or all(matches))

    def matcher(self, pattern: str) -> Matcher:
        return deny_glob(pattern) if self.kind == "deny" else glob(pattern)

    def _matches(self, patterns: Sequence[str], name: str) -> bool:
        return "*" in patterns or any(self.matcher(pattern)(name) for pattern in patterns)

    def is_open(self, now: datetime) -> bool:
        """Raise ValueError for a schedule or duration that Argo CD cannot read."""
        return self.timing.is_open(now)

    def __str__(self) -> str:
        return f"{self.schedule[:100]!r} for {self.duration[:30]} ({(self.time_zone or 'UTC')[:60]})"


def why_blocked(windows: Iterable[SyncWindow], app_name: str, destination: Target, now: datetime) -> str | None:
    """Say why a project's windows refuse a manual sync of the app."""
    covering = [window for window in windows if window.covers(app_name, destination)]
    return why_closed(covering, now, manual=True)


def why_closed(covering: Iterable[SyncWindow], now: datetime, *, manual: bool) -> str | None:
    """Say why the windows that cover an app refuse a manual or an automatic sync."""
    opened: list[SyncWindow] = []
    closed: list[SyncWindow] = []
    for window in covering:
        try:
            (opened if window.is_open(now) else closed).append(window)
        except ValueError as error:
            return f"the sync window {window} is invalid: {error}"

    def binds(window: SyncWindow) -> bool:
        return not (manual and window.manual_sync)

    if denying := [window for window in opened if window.kind == "deny"]:
        return next((f"the deny window {window} is open" for window in denying if binds(window)), None)
    if any(window.kind == "allow" for window in opened):
        return None
    strict = (window for window in closed if window.kind == "allow" and binds(window))
    return next((f"the allow window {window} is closed" for window in strict), None)


class Reopening(NamedTuple):
    at: datetime | None  # None if it is never, or was not found within MAX_CHANGES
    closed_until: datetime | None  # how far the search got; None if no automatic sync can ever start


def find_reopening(covering: Sequence[SyncWindow], now: datetime) -> Reopening:
    """Find the first time at which windows that refuse an automatic sync now will let one start."""
    moment = now
    for _ in range(MAX_CHANGES):
        try:
            change = _earliest_reopening(covering, moment)
        except ValueError:
            change = None  # An invalid window blocks until someone corrects it.
        if change is None:
            return Reopening(None, None)
        moment = change + JUST_AFTER
        if not why_closed(covering, moment, manual=False):
            return Reopening(change, change)
    return Reopening(None, moment)


def _earliest_reopening(covering: Sequence[SyncWindow], now: datetime) -> datetime | None:
    """Return a time before which no sync can start: every open deny window must end, or an allow window start."""
    opened = [window for window in covering if window.is_open(now)]
    ends = [window.timing.next_change(now) for window in opened if window.kind == "deny"]
    if ends:
        return None if None in ends else max(filter(None, ends))
    starts = [window.timing.next_change(now) for window in covering if window.kind == "allow"]
    return min(filter(None, starts), default=None)
