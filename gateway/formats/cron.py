"""Five-field cron schedules, in the dialect of the library that Argo CD uses."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+) ")
_VALUE = r"(?:[0-9]{1,4}|[A-Za-z]{3})"
_TERM = re.compile(rf"(?:(?P<any>[*?])|(?P<first>{_VALUE})(?:-(?P<last>{_VALUE}))?)(?:/(?P<step>[0-9]{{1,4}}))?")
_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))


class Schedule(NamedTuple):
    expression: str | None  # as cronsim reads it; None for a date that never comes, such as 30 February
    zone: tzinfo

    @property
    def is_every_minute(self) -> bool:
        return self.expression == "* * * * *"

    def first_after(self, moment: datetime) -> datetime | None:
        return self._nearest(moment, reverse=False)

    def last_before(self, moment: datetime) -> datetime | None:
        return self._nearest(moment, reverse=True)

    def last_in_hour(self, match: datetime) -> datetime:
        """Return the last minute of the match's hour if the schedule has every minute, and otherwise the match."""
        if not (self.expression or "").startswith("* "):
            return match
        return match.astimezone(self.zone).replace(minute=59).astimezone(UTC)

    def _nearest(self, moment: datetime, *, reverse: bool) -> datetime | None:
        if self.expression is None:
            return None
        found = next(CronSim(self.expression, moment.astimezone(self.zone), reverse=reverse), None)
        return found.astimezone(UTC) if found else None


def read_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"{name[:60]!r} is not a time zone") from None


@lru_cache(maxsize=4096)
def read_schedule(text: str) -> Schedule:
    """Raise ValueError for a schedule that Argo CD cannot read."""
    zone: tzinfo = UTC
    if prefix := _ZONE_PREFIX.match(text):
        text = text[prefix.end() :]
        zone = read_zone(prefix[1])
    fields = text.split()
    if len(fields) != len(_RANGES):
        raise ValueError("a schedule has five fields")
    minute, hour, day, month, weekday = map(_as_cronsim_reads, fields, _RANGES)
    without_day = f"{minute} {hour} * {month} {weekday}"
    if error := _error_in(without_day) or _error_in(f"* * {day} * *"):
        raise ValueError(error)
    if _error_in(f"* * {day} {month} *"):
        # None of the months has such a day. The weekday is an alternative to it, so that alone can match.
        return Schedule(None if weekday == "*" else without_day, zone)
    return Schedule(f"{minute} {hour} {day} {month} {weekday}", zone)


def _error_in(expression: str) -> str | None:
    try:
        CronSim(expression, datetime.now(UTC))
    except CronSimError as error:
        return str(error).lower()
    return None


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
