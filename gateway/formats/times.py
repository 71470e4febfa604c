"""Reads and writes times as RFC 3339 text in UTC, a form that sorts correctly and is served unchanged."""

from datetime import UTC, datetime

Timestamp = str


def to_timestamp(moment: datetime) -> Timestamp:
    return moment.astimezone(UTC).isoformat(timespec="seconds")[:-6] + "Z"


def seconds_between(earlier: Timestamp, later: Timestamp) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def parse_time(text: str) -> datetime:
    """Read an RFC 3339 time. Raises ValueError if it is not one."""
    try:
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo:
            return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{text[:60]!r} is not an RFC 3339 time with an offset, such as 2026-12-01T10:00:00Z")


def read_timestamp(text: str | None) -> Timestamp | None:
    if not text:
        return None
    if len(text) == 20 and text[10] == "T" and text[19] == "Z":
        # This is how Kubernetes writes a time. An app has some twenty, so they are only checked, and not converted.
        try:
            datetime.fromisoformat(text)
            return text
        except ValueError:
            pass  # parse_time gives the better message
    return to_timestamp(parse_time(text))
