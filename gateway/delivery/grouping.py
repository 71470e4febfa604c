"""Divides a report into rows: by a property that apps had at the time, and by calendar interval."""

from bisect import bisect_right
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import NamedTuple

from gateway.errors import BadUserInput, LimitExceeded
from gateway.fleet.paging import MAX_PAGE
from gateway.ledger.naming import PastNaming
from gateway.ledger.records import AppIdentity, ProjectKey

MAX_ROWS = MAX_PAGE


class Grouping(Enum):
    APP = "APP"
    PROJECT = "PROJECT"
    PLANE = "PLANE"
    CLUSTER = "CLUSTER"
    SERVICE = "SERVICE"
    ENVIRONMENT = "ENVIRONMENT"
    LABEL = "LABEL"


class Interval(Enum):
    DAY = "DAY"
    WEEK = "WEEK"
    MONTH = "MONTH"


class Groups(NamedTuple):
    """The function that names a deploy's group. At most one is set, and with neither there is a single group.

    The database sums more quickly by project key than by identity.
    """

    of_project_key: Callable[[ProjectKey], str | None] | None = None
    of_identity: Callable[[AppIdentity], str | None] | None = None


_GROUPS: dict[Grouping | None, Groups] = {
    None: Groups(),
    Grouping.APP: Groups(of_identity=lambda identity: identity.public_id),
    Grouping.PROJECT: Groups(of_project_key=lambda project_key: project_key.effective_project),
    Grouping.PLANE: Groups(of_project_key=lambda project_key: project_key.plane),
}


def choose_groups(by: Grouping | None, label: str | None, naming: PastNaming) -> Groups:
    if by is Grouping.LABEL and label:
        return Groups(of_identity=lambda identity: identity.metadata.labels.get(label))
    if by is Grouping.LABEL:
        raise BadUserInput("label: `by: LABEL` needs the key of the label to group by")
    if label is not None:
        raise BadUserInput("label: it applies only with `by: LABEL`")
    if by is Grouping.CLUSTER:
        return Groups(of_identity=naming.cluster)
    if by is Grouping.SERVICE:
        return Groups(of_identity=naming.service)
    if by is Grouping.ENVIRONMENT:
        return Groups(of_identity=naming.environment)
    return _GROUPS[by]


def too_many_rows() -> LimitExceeded:
    return LimitExceeded(
        f"the report would have more than {MAX_ROWS:,} rows: narrow `where` or the period, or widen `interval` or `by`"
    )


class Intervals:
    """The period, cut at the start of each day, week or month in UTC. The first and last part may be shorter."""

    def __init__(self, since: int, until: int, interval: Interval | None) -> None:
        self.since, self.until, self.is_divided = since, until, interval is not None
        self.starts = [since]
        while interval and (start := _next_start(self.starts[-1], interval)) < until:
            self.starts.append(start)
            if len(self.starts) > MAX_ROWS:
                raise too_many_rows()
        self.ends = [*self.starts[1:], until]

    def position(self, at: int) -> int:
        """Return the number of the part that holds a time. The start of the period's first day is in the first."""
        return max(0, bisect_right(self.starts, at) - 1)


def _next_start(after: int, interval: Interval) -> int:
    day = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=after)).replace(hour=0, minute=0, second=0)
    if interval is Interval.MONTH:
        start = (day.replace(day=1) + timedelta(days=31)).replace(day=1)
    else:
        start = day + timedelta(days=7 - day.weekday() if interval is Interval.WEEK else 1)
    return int(start.timestamp())
