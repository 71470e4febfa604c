"""Whether a project's sync windows let a manual sync start."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from goduration import Duration

from gateway.formats.deny_globs import deny_glob
from gateway.formats.globs import glob
from gateway.model.application_wire import RawDestination
from gateway.model.metadata import WireStruct

_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+) ")
_VALUE = r"(?:[0-9]{1,4}|[A-Za-z]{3})"
_TERM = re.compile(rf"(?:(?P<any>[*?])|(?P<first>{_VALUE})(?:-(?P<last>{_VALUE}))?)(?:/(?P<step>[0-9]{{1,4}}))?")
_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))


class SyncWindow(WireStruct):
    kind: str = ""
    schedule: str = ""
    duration: str = ""
    time_zone: str | None = None
    applications: list[str] | None = None
    namespaces: list[str] | None = None
    clusters: list[str] | None = None
    manual_sync: bool | None = None
    and_operator: bool | None = None

    def covers(self, app_name: str, destination: RawDestination) -> bool:
        clusters = [name for name in (destination.name, destination.server) if name]
        lists = (
            (self.applications, [app_name]),
            (self.namespaces, [destination.namespace or ""]),
            (self.clusters, clusters),
        )
        matcher = deny_glob if self.kind == "deny" else glob
        matches = [any(matcher(text)(name) for text in given for name in names) for given, names in lists if given]
        return any(matches) and (all(matches) or not self.and_operator)

    def is_open(self, now: datetime) -> bool:
        """Raises ValueError for a schedule or duration that Argo CD cannot read."""
        zone: tzinfo = UTC
        with suppress(ValueError):  # Argo CD takes an unknown zone for UTC
            zone = _zone(self.time_zone or "UTC")
        # Argo CD shifts the clock by the zone's offset as of now, even for a window that began before it changed.
        clock = now.astimezone(zone).replace(tzinfo=UTC)
        length = timedelta(seconds=Duration.parse(self.duration).total_seconds())
        start = _next_start(self.schedule, clock - length)
        return start is not None and start < clock

    def __str__(self) -> str:
        return f"{self.schedule[:100]!r} for {self.duration[:30]} ({(self.time_zone or 'UTC')[:60]})"


def why_blocked(windows: Iterable[SyncWindow], app_name: str, destination: RawDestination, now: datetime) -> str | None:
    opened: list[SyncWindow] = []
    closed: list[SyncWindow] = []
    for window in windows:
        if window.covers(app_name, destination):
            try:
                (opened if window.is_open(now) else closed).append(window)
            except ValueError as error:
                return f"the sync window {window} is invalid: {error}"
    if denying := [window for window in opened if window.kind == "deny"]:
        return next((f"the deny window {window} is open" for window in denying if not window.manual_sync), None)
    if any(window.kind == "allow" for window in opened):
        return None
    strict = (window for window in closed if window.kind == "allow" and not window.manual_sync)
    return next((f"the allow window {window} is closed" for window in strict), None)


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"{name[:60]!r} is not a time zone") from None


def _next_start(schedule: str, after: datetime) -> datetime | None:
    if prefix := _ZONE_PREFIX.match(schedule):
        schedule, after = schedule[prefix.end() :], after.astimezone(_zone(prefix[1]))
    fields = schedule.split()
    if len(fields) != len(_RANGES):
        raise ValueError("a schedule has five fields")
    try:
        return next(CronSim(" ".join(map(_as_cronsim_reads, fields, _RANGES)), after), None)
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None


def _as_cronsim_reads(field: str, bounds: tuple[int, int]) -> str:
    """One field in the dialect of Argo CD's cron library, rewritten to mean the same in Debian's.

    There `?` is a star, Sunday is only 0, L and # do not exist, and a star with a step restricts the day.
    """
    low, high = bounds
    terms = []
    for text in filter(None, field.split(",")):
        term = _TERM.fullmatch(text)
        if not term or any(end and end.isdigit() and int(end) > high for end in (term["first"], term["last"])):
            raise ValueError(f"{text[:30]!r} is not a valid part of a schedule")
        first, step = term["first"] or low, int(term["step"] or 1)
        last = term["last"] or (high if term["any"] or term["step"] else first)
        terms.append("*" if term["any"] and step == 1 else f"{first}-{last}/{step}")
    return "*" if "*" in terms else ",".join(terms) or field
