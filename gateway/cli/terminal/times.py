"""Reads durations and times from flags, and writes ages as kubectl does."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click

from gateway.cli.terminal.output import UNKNOWN

_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_TERM = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([wdhms])")
_LONGEST = timedelta(days=36_500)


def read_duration(text: str) -> timedelta:
    """Read a duration such as `90s`, `1h30m` or `2w`. Raises ValueError for anything else."""
    text = text.strip()
    if text == "0":
        return timedelta()
    if not text or _TERM.sub("", text).strip():
        raise ValueError("expected a duration with a unit, such as 90s, 10m, 1h30m or 7d")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _TERM.findall(text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError("expected at most 100 years")
    return timedelta(seconds=seconds)


def read_past_time(text: str, now: datetime) -> datetime:
    """Read a duration before `now`, a date, which starts in UTC, or a time with an offset. Raises ValueError."""
    with suppress(ValueError):
        return now - read_duration(text)
    text = text.strip().upper()
    try:
        moment = datetime.fromisoformat(f"{text}T00:00Z" if len(text) == len("2026-12-01") else text)
    except ValueError:
        raise ValueError("expected a duration such as 2h or 90d, a date, or a time such as 2026-12-01T10:00Z") from None
    if moment.tzinfo is None:
        raise ValueError("the time has no offset: end it with Z for UTC, or with one such as +01:00")
    if not now - _LONGEST <= moment <= now:
        raise ValueError("expected a time in the past 100 years")
    return moment.astimezone(UTC)


def duration_flag(context: click.Context, flag: click.Parameter, text: str) -> timedelta:
    try:
        return read_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def past_time_flag(context: click.Context, flag: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else read_past_time(text, datetime.now(UTC))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def short_duration(seconds: float) -> str:
    """Write a duration in one unit, or two while the first is small: `45s`, `3m20s`, `25m`, `2h5m`, `30h`, `12d`."""
    whole = max(int(seconds), 0)
    minutes, hours, days = whole // 60, whole // 3_600, whole // 86_400
    if whole < 120:
        return f"{whole}s"
    if minutes < 10:
        return f"{minutes}m{whole % 60}s" if whole % 60 else f"{minutes}m"
    if hours < 2:
        return f"{minutes}m"
    if hours < 8:
        return f"{hours}h{minutes % 60}m" if minutes % 60 else f"{hours}h"
    if days < 2:
        return f"{hours}h"
    if days < 8:
        return f"{days}d{hours % 24}h" if hours % 24 else f"{days}d"
    return f"{days}d"


def age(moment: datetime | None) -> str:
    return short_duration((datetime.now(UTC) - moment).total_seconds()) if moment else UNKNOWN


def ago(moment: datetime | None) -> str:
    return f"{age(moment)} ago" if moment else "at an unknown time"


def clock_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
