"""Keeps each watch's position, and moves it in the same transaction as the changes that lead up to it.

So however a replica stops, the changes after the stored position are exactly those that are not yet recorded.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, insert, select, true, update

from gateway.history.ledger.observations import Observation
from gateway.history.ledger.recall import Recall
from gateway.history.ledger.records import UNWATCHED, EventKind
from gateway.history.ledger.redaction import Redactor
from gateway.history.ledger.sql.database import among
from gateway.history.ledger.sql.tables import apps, gaps, streams
from gateway.history.ledger.sql.writing import Batch, Lock, locked
from gateway.history.ledger.stored import Memory, pack, unpack
from gateway.history.ledger.subjects import MetadataReader


class StreamKey(NamedTuple):
    plane: str
    api_group: str = ""
    namespace: str = ""  # empty for all


@dataclass(frozen=True)
class Stream:
    id: int
    key: StreamKey
    position: int | None
    epoch: int
    anchors: list[str]
    listed_at: int | None
    started_at: int | None
    watched_until: int | None

    @property
    def needs_list(self) -> bool:
        """Whether a list must be finished before changes can be appended.

        Part of a list puts some apps ahead of the position. Appending would then skip their changes and leave no gap.
        """
        return self.position is None or self.listed_at is not None


class Written(NamedTuple):
    recalls: list[Recall]
    events: Counter[EventKind]


class Superseded(Exception):
    """Another replica has begun to recover the stream from a list, or the stream is not where it was thought."""


def read_streams(connection: Connection, id: int | None = None) -> list[Stream]:
    return [
        Stream(
            row.id,
            StreamKey(row.plane, row.api_group, row.namespace),
            row.position,
            row.epoch,
            unpack(row.anchors, list[str]) if row.anchors else [],
            row.listed_at,
            row.started_at,
            row.watched_until,
        )
        for row in connection.execute(select(streams).where(true() if id is None else streams.c.id == id))
    ]


def _update(connection: Connection, stream: Stream, **values: Any) -> None:
    connection.execute(update(streams).where(streams.c.id == stream.id).values(**values))


def _current(lock: Lock, stream: Stream) -> Stream:
    found = read_streams(lock.connection, stream.id)
    if not found or found[0].epoch != stream.epoch:
        raise Superseded
    return found[0]


def open_stream(connection: Connection, key: StreamKey) -> Stream:
    """Returns the stream, which is added if it is new.

    One that watches part of what another did, as after a change of `--namespace`, takes over that one's past.
    """
    with locked(connection) as lock:
        related = [stream for stream in read_streams(connection) if stream.key[:2] == key[:2]]
        if own := next((stream for stream in related if stream.key == key), None):
            return own
        values: dict[str, Any] = {"id": next(lock.ids), "epoch": 0, **key._asdict()}
        if related:
            values["anchors"] = pack(max(related, key=lambda stream: stream.watched_until or 0).anchors)
        if wider := next((stream for stream in related if not stream.key.namespace), None):
            values |= {"position": wider.position, "started_at": wider.started_at, "watched_until": wider.watched_until}
        connection.execute(insert(streams).values(values))
        return read_streams(connection, values["id"])[0]


def _living(key: StreamKey) -> ColumnElement[bool]:
    """Matches the apps that the stream should find, whichever stream recorded them."""
    same_kind = select(streams.c.id).where(streams.c.plane == key.plane, streams.c.api_group == key.api_group)
    in_namespace = apps.c.namespace == key.namespace if key.namespace else true()
    return and_(apps.c.stream_id.in_(same_kind), in_namespace, apps.c.ended_at.is_(None))


def knows_any(connection: Connection, key: StreamKey, uids: Collection[str]) -> bool | None:
    """Whether any of these uids is that of an app that was alive when last watched. None if no app was."""
    living = select(apps.c.id).where(_living(key)).limit(1)
    if connection.scalar(living) is None:
        return None
    return connection.scalar(living.where(among(connection, apps.c.uid, uids))) is not None


def read_recalls(connection: Connection, key: StreamKey) -> list[Recall]:
    found = select(apps.c.namespace, apps.c.name, apps.c.uid, apps.c.memory).where(_living(key), apps.c.recalls)
    return [Recall(*row[:3], unpack(row.memory, Memory)) for row in connection.execute(found)]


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
        anchors: list[str],
    ) -> Written:
        """Records all the changes with versions above `after` and up to `through`."""
        with locked(connection) as lock:
            stream = _current(lock, self.stream)
            position = stream.position or 0
            if stream.needs_list or position < after:
                raise Superseded
            batch = Batch(lock, stream.id)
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
                anchors=pack(anchors or stream.anchors),
            )
            return Written(recalls, batch.written)

    def forget_cluster(self, connection: Connection, anchors: list[str]) -> None:
        """Ends the apps of a cluster that the plane no longer points at, without calling them deleted."""
        with locked(connection) as lock:
            stream = _current(lock, self.stream)
            batch = Batch(lock, stream.id)
            batch.end(connection.execute(select(apps).where(_living(stream.key))), UNWATCHED, stream.watched_until or 0)
            batch.flush()
            _update(connection, stream, position=None, epoch=stream.epoch + 1, anchors=pack(anchors))

    def forget_versions(self, connection: Connection) -> None:
        """Prepares for a cluster that was restored from a backup, whose resourceVersions have gone back."""
        with locked(connection) as lock:
            stream = _current(lock, self.stream)
            connection.execute(update(apps).where(apps.c.plane == stream.key.plane).values(version=0))
            _update(connection, stream, position=None, epoch=stream.epoch + 1)

    def add_listed(self, connection: Connection, observations: Sequence[Observation], listed_at: int) -> Written:
        """Records one page of a list."""
        with locked(connection) as lock:
            stream = _current(lock, self.stream)
            batch = Batch(lock, stream.id)
            recalls = batch.record(observations, self.redactor, self.metadata)
            batch.flush()
            _update(connection, stream, listed_at=max(stream.listed_at or 0, listed_at))
            return Written(recalls, batch.written)

    def finish_list(
        self,
        connection: Connection,
        uids: Collection[str],
        *,
        version: int,
        listed_at: int,
        lag: int,
        anchors: list[str],
    ) -> Written:
        """Records the apps that the list lacks as deleted, and the time since the last watch as a gap.

        `lag` is how late a change can reach a watch that is taken to be current.
        """
        with locked(connection) as lock:
            stream = _current(lock, self.stream)
            listed_at = max(stream.listed_at or 0, listed_at)
            living = select(apps.c.id, apps.c.uid).where(_living(stream.key), apps.c.version <= version)
            gone = [row.id for row in connection.execute(living) if row.uid not in uids]
            batch = Batch(lock, stream.id)
            ended = connection.execute(select(apps).where(among(connection, apps.c.id, gone)))
            batch.end(ended, EventKind.DELETED.value, listed_at)
            batch.flush()
            if stream.watched_until:
                # Another replica's later list may have brought some apps further than this one did.
                furthest = connection.scalar(select(func.max(apps.c.version)).where(_living(stream.key)))
                gap = {"since": stream.watched_until - lag, "until": listed_at, "after_position": stream.position}
                gap["until_position"] = max(version, furthest or 0)
                connection.execute(insert(gaps).values(id=next(lock.ids), plane=stream.key.plane, **gap))
            _update(
                connection,
                stream,
                position=version,
                epoch=stream.epoch + 1,
                listed_at=None,
                started_at=stream.started_at or listed_at,
                watched_until=listed_at,
                anchors=pack(anchors or stream.anchors),
            )
            return Written([], batch.written)

    def add_unversioned(self, connection: Connection, observations: Sequence[Observation]) -> Written:
        """Records observations that come from no watch. The stream counts as watched from the first to the last."""
        with locked(connection) as lock:
            stream = _current(lock, self.stream)
            batch = Batch(lock, stream.id)
            recalls = batch.record(observations, self.redactor, self.metadata)
            batch.flush()
            if times := [observation.seen_at for observation in observations]:
                started_at = stream.started_at or min(times)
                _update(connection, stream, started_at=started_at, watched_until=max(stream.watched_until or 0, *times))
            return Written(recalls, batch.written)
