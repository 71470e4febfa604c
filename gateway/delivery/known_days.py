"""Works out for how much of each interval a group's deploys are known. It does no I/O.

The apps of a group are known for different times: a busy app's last ten deploys may reach back a day, and a quiet one's
a year. So each app's known time counts by how often the app deploys. Deploys over known days is then the sum of the
apps' own rates.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from gateway.delivery.grouping import Intervals
from gateway.ledger.sql.tables import DAY

Span = tuple[int, int]  # from the first time up to the second


class KnownDays:
    """Call `add` for each app of one group, and then `by_interval`."""

    def __init__(self, intervals: Intervals) -> None:
        self._intervals = intervals
        self._weight = 0.0
        # By interval: the weighted seconds that are unknown, and the change in the weight of wholly unknown apps.
        self._unknown = [0.0] * len(intervals.starts)
        self._steps = [0.0] * len(intervals.starts)

    def add(self, deploys: int, unknown: Iterable[Span]) -> None:
        """Add an app, with its deploys in the whole period and the times for which its deploys are not known."""
        since, until = self._intervals.since, self._intervals.until
        spans = list(_merged(unknown, since, until))
        known = until - since - sum(end - start for start, end in spans)
        # An app that is known only for minutes must not outweigh all others, and one with no known deploy must count.
        weight = deploys / max(known, min(DAY, until - since)) if deploys else 1 / (until - since)
        self._weight += weight
        for span in spans:
            self._add_span(span, weight)

    def _add_span(self, span: Span, weight: float) -> None:
        intervals, (start, end) = self._intervals, span
        first, last = intervals.position(start), intervals.position(end - 1)
        if first == last:
            self._unknown[first] += weight * (end - start)
            return
        self._unknown[first] += weight * (intervals.ends[first] - start)
        self._unknown[last] += weight * (end - intervals.starts[last])
        self._steps[first + 1] += weight
        self._steps[last] -= weight

    def by_interval(self) -> Sequence[float]:
        intervals, days = self._intervals, []
        parts = zip(intervals.starts, intervals.ends, self._unknown, accumulate(self._steps), strict=True)
        for start, end, partly, wholly in parts:
            unknown = (partly + wholly * (end - start)) / self._weight if self._weight else 0
            days.append(max(0, round(end - start - unknown)) / DAY)
        return days


def _merged(spans: Iterable[Span], since: int, until: int) -> Iterator[Span]:
    """Yield the parts of the spans that lie in the period, in order and with no overlap."""
    covered = since
    for start, end in sorted(spans):
        start, end = max(start, covered), min(end, until)
        if start < end:
            yield start, end
            covered = end
