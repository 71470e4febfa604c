"""Keeps each watch's position, and moves it in the same transaction as the changes that lead up to it.

So however a replica stops, the changes after the stored position are exactly those that are not yet recorded.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, func, insert, select, true, update

from gateway.ledger.metadata import MetadataReader
from gateway.ledger.observations import Observation
from gateway.ledger.recall import Recall
from gateway.ledger.records import EventKind
from gateway.ledger.redaction import Redactor
from gateway.ledger.sql.clusters import of_clusters
from gateway.ledger.sql.database import among
from gateway.ledger.sql.tables import app_gaps, apps, gaps, streams
from gateway.ledger.sql.writing import Batch, locked
from gateway.ledger.stored import LastKnownState, unpack

_COUNTERPARTS = "palette:"  # No API group has a colon.


class StreamKey(NamedTuple):
    plane: str
    api_group: str = ""
    namespace: str = ""  # empty for all

    def of_counterparts(self) -> "StreamKey":
        """Return the key of the twin stream, which tells when the apps' Palette counterparts were watched."""
        return self._replace(api_group=_COUNTERPARTS + self.api_group)

    @property
    def is_of_counterparts(self) -> bool:
        return self.api_group.startswith(_COUNTERPARTS)


@dataclass(frozen=True)
class Stream:
    id: int
    key: StreamKey
    cluster_number: int
    position: int | None
    epoch: int
    listed_at: int | None
    started_at: int | None
    watched_until: int | None
    retained_since: int | None
    needs_comparing: bool

    @property
    def needs_list(self) -> bool:
        """Whether a list must be finished before changes can be appended.

        Part of a list puts some apps ahead of the position. Appending would then skip their changes and leave no gap.
        """
        return self.position is None or self.listed_at is not None


class Written(NamedTuple):
    recalls: list[Recall]
    events: Counter[EventKind]
    app_gaps: int  # how many it opened


class Superseded(Exception):
    """Another replica has begun to recover the stream from a list, or the stream is not where it was thought."""


def read_streams(connection: Connection, *conditions: ColumnElement[bool]) -> list[Stream]:
    return [
        Stream(
            row.id,
            StreamKey(row.plane, row.api_group, row.namespace),
            row.cluster_number,
            row.position,
            row.epoch,
            row.listed_at,
            row.started_at,
            row.watched_until,
            row.retained_since,
            row.needs_comparing,
        )
        for row in connection.execute(select(streams).where(*conditions))
    ]


def read_again(connection: Connection, stream: Stream) -> Stream:
    """Return the stream as it is now stored. Raise Superseded if its epoch has ended."""
    found = read_streams(connection, streams.c.id == stream.id)
    if not found or found[0].epoch != stream.epoch:
        raise Superseded
    return found[0]


def _update(connection: Connection, stream: Stream, **values: Any) -> None:
    connection.execute(update(streams).where(streams.c.id == stream.id).values(**values))


def open_stream(connection: Connection, key: StreamKey, cluster_number: int = 0) -> Stream:
    """Return the stream, which is added if it is new.

    If it watches part of what another stream did, as after a change of `--namespace`, it inherits that one's history.
    """
    with locked(connection) as lock:
        in_cluster = of_clusters(streams, {key.plane: cluster_number})
        related = read_streams(connection, in_cluster, streams.c.api_group == key.api_group)
        if own := next((stream for stream in related if stream.key == key), None):
            return own
        values: dict[str, Any] = {"id": next(lock.ids), "epoch": 0, "cluster_number": cluster_number, **key._asdict()}
        if wider := next((stream for stream in related if not stream.key.namespace), None):
            values |= {"position": wider.position, "retained_since": wider.retained_since}
            values |= {"started_at": wider.started_at, "watched_until": wider.watched_until}
            values["needs_comparing"] = wider.needs_comparing
        connection.execute(insert(streams).values(values))
        return read_streams(connection, streams.c.id == values["id"])[0]


def mark_watched(connection: Connection, stream: Stream, times: Sequence[int]) -> None:
    """Count a stream that no watch feeds as watched from the first of these times to the last."""
    started_at = stream.started_at or min(times)
    _update(connection, stream, started_at=started_at, watched_until=max(stream.watched_until or 0, *times))


def of_its_cluster(table: Table, stream: Stream) -> ColumnElement[bool]:
    return of_clusters(table, {stream.key.plane: stream.cluster_number})


def in_its_namespaces(table: Table, stream: Stream) -> ColumnElement[bool]:
    in_namespace = table.c.namespace == stream.key.namespace if stream.key.namespace else true()
    return and_(of_its_cluster(table, stream), in_namespace)


def watched_apps(stream: Stream) -> ColumnElement[bool]:
    """Match the apps that the stream watches, whichever stream recorded them."""
    same_kind = select(streams.c.id).where(of_its_cluster(streams, stream), streams.c.api_group == stream.key.api_group)
    return and_(apps.c.stream_id.in_(same_kind), in_its_namespaces(apps, stream))


def _living(stream: Stream) -> ColumnElement[bool]:
    return and_(watched_apps(stream), apps.c.ended_at.is_(None))


def read_recalls(connection: Connection, stream: Stream) -> list[Recall]:
    found = select(apps.c.namespace, apps.c.name, apps.c.uid, apps.c.memory).where(_living(stream), apps.c.recalls)
    return [Recall(*row[:3], unpack(row.memory, LastKnownState)) for row in connection.execute(found)]


def _close_gaps_of_deleted_apps(
    connection: Connection, stream: Stream, uids: Collection[str], version: int, listed_at: int
) -> None:
    is_open = (in_its_namespaces(app_gaps, stream), app_gaps.c.until.is_(None), app_gaps.c.version <= version)
    gone = [row.id for row in connection.execute(select(app_gaps).where(*is_open)) if row.uid not in uids]
    if gone:
        connection.execute(update(app_gaps).where(among(connection, app_gaps.c.id, gone)).values(until=listed_at))


@dataclass(frozen=True)
class StreamWriter:
    """The writes to one stream. Each raises Superseded if the stream's epoch is no longer that of `stream`."""

    stream: Stream
    redactor: Redactor
    metadata: MetadataReader

    def append(
        self,
        connection: Connection,
        observations: Sequence[Observation],
        *,
        after: int,
        through: int,
        watched_until: int | None,
    ) -> Written:
        """Record all the changes with versions above `after` and up to `through`."""
        with locked(connection) as lock:
            stream = read_again(connection, self.stream)
            position = stream.position or 0
            if stream.needs_list or position < after:
                raise Superseded
            batch = Batch(lock, stream.id, stream.cluster_number)
            recalls = batch.record(
                observations,
                self.redactor,
                self.metadata,
                after_version=position,
                not_before=stream.watched_until or 0,
            )
            batch.flush()
            _update(
                connection,
                stream,
                position=max(position, through),
                watched_until=max(stream.watched_until or 0, watched_until or 0),
            )
            return Written(recalls, batch.written, batch.opened_gaps)

    def compare_again(self, connection: Connection, observations: Sequence[Observation]) -> Written:
        """Record what one page of a list shows and the ledger lacks. The watch brings the apps that are ahead of it."""
        with locked(connection) as lock:
            stream = read_again(connection, self.stream)
            passed = [each for each in observations if each.version <= (stream.position or 0)]
            batch = Batch(lock, stream.id, stream.cluster_number)
            recalls = batch.record(passed, self.redactor, self.metadata, again=True)
            batch.flush()
            return Written(recalls, batch.written, batch.opened_gaps)

    def finish_comparing(self, connection: Connection) -> None:
        with locked(connection):
            _update(connection, read_again(connection, self.stream), needs_comparing=False)

    def forget_versions(self, connection: Connection) -> None:
        """Prepare for a cluster that was restored from a backup, whose resourceVersions have gone back."""
        with locked(connection):
            stream = read_again(connection, self.stream)
            for table in (apps, app_gaps):
                connection.execute(update(table).where(of_its_cluster(table, stream)).values(version=0))
            _update(connection, stream, position=None, epoch=stream.epoch + 1)

    def add_listed(self, connection: Connection, observations: Sequence[Observation], listed_at: int) -> Written:
        """Record one page of a list."""
        with locked(connection) as lock:
            stream = read_again(connection, self.stream)
            batch = Batch(lock, stream.id, stream.cluster_number)
            recalls = batch.record(observations, self.redactor, self.metadata)
            batch.flush()
            _update(connection, stream, listed_at=max(stream.listed_at or 0, listed_at))
            return Written(recalls, batch.written, batch.opened_gaps)

    def finish_list(
        self,
        connection: Connection,
        uids: Collection[str],
        *,
        version: int,
        listed_at: int,
        lag: int,
    ) -> Written:
        """Record the apps that the list lacks as deleted, and the time since the last watch as a gap.

        `lag` is how late a change can reach a watch that is taken to be current.
        """
        with locked(connection) as lock:
            stream = read_again(connection, self.stream)
            listed_at = max(stream.listed_at or 0, listed_at)
            living = select(apps.c.id, apps.c.uid).where(_living(stream), apps.c.version <= version)
            gone = [row.id for row in connection.execute(living) if row.uid not in uids]
            batch = Batch(lock, stream.id, stream.cluster_number)
            ended = connection.execute(select(apps).where(among(connection, apps.c.id, gone)))
            batch.end(ended, listed_at)
            batch.flush()
            _close_gaps_of_deleted_apps(connection, stream, uids, version, listed_at)
            if stream.watched_until:
                # Another replica's later list may have brought some apps further than this one did.
                furthest = connection.scalar(select(func.max(apps.c.version)).where(_living(stream)))
                gap = {"since": stream.watched_until - lag, "until": listed_at, "after_position": stream.position}
                gap["until_position"] = max(version, furthest or 0)
                place = {"plane": stream.key.plane, "cluster_number": stream.cluster_number}
                connection.execute(insert(gaps).values(id=next(lock.ids), **place, **gap))
            _update(
                connection,
                stream,
                position=version,
                epoch=stream.epoch + 1,
                listed_at=None,
                started_at=stream.started_at or listed_at,
                watched_until=listed_at,
            )
            return Written([], batch.written, batch.opened_gaps)

    def add_unversioned(self, connection: Connection, observations: Sequence[Observation]) -> Written:
        """Record observations that come from no watch. The stream counts as watched from the first to the last."""
        with locked(connection) as lock:
            stream = read_again(connection, self.stream)
            batch = Batch(lock, stream.id, stream.cluster_number)
            recalls = batch.record(observations, self.redactor, self.metadata)
            batch.flush()
            if observations:
                mark_watched(connection, stream, [observation.seen_at for observation in observations])
            return Written(recalls, batch.written, batch.opened_gaps)
