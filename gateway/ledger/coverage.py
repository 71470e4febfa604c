"""Says which times the ledger has watched."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from gateway.ledger.records import AppGap, Coverage, Gap, Period, from_seconds, to_seconds
from gateway.ledger.sql import tables
from gateway.ledger.sql.clusters import ClusterNumbers, of_clusters
from gateway.ledger.sql.streams import Stream, StreamKey, read_streams
from gateway.ledger.stored import unpack

# A quiet watch moves its position about twice a minute. One that has not for this long has stopped.
RECENT_SECONDS = 120


class Span(NamedTuple):
    plane: str
    since: int
    until: int


class StoredCoverage(NamedTuple):
    streams: list[Stream]
    gaps: list[Span]
    app_gaps: list[AppGap]
    counterpart_streams: Sequence[Stream] = ()


def read_coverage(connection: Connection, clusters: ClusterNumbers) -> StoredCoverage:
    gaps, app_gaps = tables.gaps, tables.app_gaps
    spans = select(gaps.c.plane, gaps.c.since, gaps.c.until).where(of_clusters(gaps, clusters)).order_by(gaps.c.since)
    streams = read_streams(connection, of_clusters(tables.streams, clusters))
    return StoredCoverage(
        [stream for stream in streams if not stream.key.is_of_counterparts],
        list(map(Span._make, connection.execute(spans))),
        [
            AppGap(row.plane, row.namespace, row.name, unpack(row.projects, list[str]), row.since, row.until)
            for row in connection.execute(select(app_gaps).where(of_clusters(app_gaps, clusters)))
        ],
        [stream for stream in streams if stream.key.is_of_counterparts],
    )


class Watched:
    """Joins what is stored with what this gateway knows.

    `expected` has each stream that the answer needs, and whether that stream is known to be recorded up to now.
    `app_gaps` has the gaps of those apps that the answer could include. A gap that is still open ends at `now`.
    """

    def __init__(self, stored: StoredCoverage, expected: dict[StreamKey, bool], app_gaps: Sequence[AppGap]) -> None:
        self._stored, self._expected, self._app_gaps = stored, expected, app_gaps
        self._streams_by_id = {stream.id: stream for stream in stored.streams}
        self._streams = {stream.key: stream for stream in stored.streams if stream.started_at}
        self.now = now = int(time.time())
        self._gaps = list(stored.gaps)
        for key, is_current in expected.items():
            if not is_current and (stream := self._streams.get(key)):
                self._gaps.append(Span(key.plane, stream.watched_until or now, now))
        self._app_spans = [Span(gap.plane, gap.since, gap.until or max(now, gap.since)) for gap in app_gaps]

    def coverage(self, planes: Collection[str], period: Period, *, needs_watch: bool = True) -> Coverage:
        """Without `needs_watch`, the time before the ledger began to watch does not make it incomplete."""
        keys = [key for key in self._expected if key.plane in planes]
        started = [self._streams[key] for key in keys if key in self._streams]
        starts = [max(stream.started_at or 0, stream.retained_since or 0) for stream in started]
        has_started = len(starts) == len(keys)
        since = max(starts) if starts and has_started else None
        spans = [gap for gap in (*self._gaps, *self._app_spans) if gap.plane in planes]
        gaps = _merged([gap for gap in spans if period.overlaps(gap.since, gap.until)])
        reaches_back = needs_watch and since is not None and (period.since is None or period.since < since)
        return Coverage(
            complete=has_started and not gaps and not reaches_back,
            since=from_seconds(since) if since else None,
            gaps=[Gap(gap.plane, from_seconds(gap.since), from_seconds(gap.until)) for gap in gaps],
        )

    def stopped_at(self, planes: Collection[str]) -> dict[str, int]:
        """Return since when each of the planes that are not recorded up to now has been so."""
        still_open = sorted(self._gaps[len(self._stored.gaps) :], reverse=True)
        return {gap.plane: gap.since for gap in still_open if gap.plane in planes}

    def last_gap_ends(self) -> dict[tuple[str, ...], int]:
        """Return when the last gap ended: by plane, and by plane, namespace and name for one app's own gaps."""
        ends: list[tuple[int, tuple[str, ...]]] = [(gap.until, (gap.plane,)) for gap in self._gaps]
        for gap, span in zip(self._app_gaps, self._app_spans, strict=True):
            ends.append((span.until, (gap.plane, gap.namespace, gap.name)))
        return {place: until for until, place in sorted(ends)}

    def planes_in_gap(self, time: int) -> set[str]:
        stored = {gap.plane for gap in self._stored.gaps if gap.since < time < gap.until}
        still_open = {gap.plane for gap in self._gaps[len(self._stored.gaps) :] if gap.since < time}
        return stored | still_open

    def apps_in_gap(self, time: int) -> set[tuple[str, str, str]]:
        """Return the plane, namespace and name of each app whose changes could not be recorded at that time."""
        found = (gap for gap in self._app_gaps if gap.since <= time and (gap.until is None or time < gap.until))
        return {(gap.plane, gap.namespace, gap.name) for gap in found}

    def has_left(self, stream_id: int, namespace: str, time: int) -> bool:
        """Tell whether an app had by then left the namespaces that are watched, so that nothing is known of it."""
        stream = self._streams_by_id[stream_id]
        if stream.key in self._expected or time <= (stream.watched_until or 0):
            return False
        return not any(key[:2] == stream.key[:2] and key.namespace in ("", namespace) for key in self._expected)


def with_counterparts(own: Coverage, counterparts: Coverage, gaps: Sequence[Span]) -> Coverage:
    """Narrow the coverage of apps to that of their Palette counterparts, some of which have these gaps."""
    listed = [Span(gap.plane, to_seconds(gap.since), to_seconds(gap.until)) for gap in (*own.gaps, *counterparts.gaps)]
    return Coverage(
        complete=own.complete and counterparts.complete and not gaps,
        since=max(own.since, counterparts.since) if own.since and counterparts.since else None,
        gaps=[Gap(gap.plane, from_seconds(gap.since), from_seconds(gap.until)) for gap in _merged([*listed, *gaps])],
    )


def _merged(gaps: list[Span]) -> list[Span]:
    """Join the overlapping gaps of each plane, of which a plane with several watches has one for each."""
    merged: list[Span] = []
    for gap in sorted(gaps):
        if merged and merged[-1].plane == gap.plane and gap.since <= merged[-1].until:
            merged[-1] = merged[-1]._replace(until=max(merged[-1].until, gap.until))
        else:
            merged.append(gap)
    return sorted(merged, key=lambda gap: gap.since)
