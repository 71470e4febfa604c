"""Writes observations to the ledger.

Every replica may write the same ones. Each write holds one lock and compares with what is stored, so whichever
replica comes first records a change, and the others find nothing new in it.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, bindparam, case, delete, insert, select, update

from gateway.errors import SourceUnavailable
from gateway.history.delivery.sql.recording import DeliveryRows
from gateway.history.ledger.observations import Arrival, Observation
from gateway.history.ledger.recall import Recall, has_more_to_tell
from gateway.history.ledger.records import STATE, UNWATCHED, EventKind, to_seconds
from gateway.history.ledger.redaction import Redactor
from gateway.history.ledger.sql import tables
from gateway.history.ledger.sql.database import among, upsert
from gateway.history.ledger.sql.schema import newer_format, stored_revision
from gateway.history.ledger.sql.tables import apps, blobs, deploys, event_counts, events, realms, subjects
from gateway.history.ledger.stored import Memory, digest, number_digest, pack, storable, unpack
from gateway.history.ledger.subjects import MetadataReader
from gateway.history.ledger.transitions import EarlierState, NewDeploy, NewEvent, Outcome, Transition
from gateway.model.application import App

log = logging.getLogger(__name__)

_EVENT_KEY_BYTES = 10
_TRIAL_BYTES = 2**18


class _Numbers(Iterator[int]):
    def __init__(self, first: int) -> None:
        self.upcoming = first

    def __next__(self) -> int:
        self.upcoming += 1
        return self.upcoming - 1


class Lock(NamedTuple):
    """Proof that the transaction holds the ledger's lock, and its source of numbers for new rows."""

    connection: Connection
    seqs: _Numbers
    ids: _Numbers
    retained_since: int | None


@contextmanager
def locked(connection: Connection) -> Iterator[Lock]:
    """Takes the lock that every writer takes, until the transaction ends."""
    row = connection.execute(select(tables.ledger).with_for_update()).one()
    revision = connection.scalar(select(stored_revision))
    if revision != tables.REVISION:  # A newer replica has migrated it.
        raise SourceUnavailable(newer_format("the database", str(revision)))
    lock = Lock(connection, _Numbers(row.next_seq), _Numbers(row.next_id), row.retained_since)
    yield lock
    if (lock.seqs.upcoming, lock.ids.upcoming) != (row.next_seq, row.next_id):
        connection.execute(update(tables.ledger).values(next_seq=lock.seqs.upcoming, next_id=lock.ids.upcoming))


def try_writing(connection: Connection) -> None:
    """Writes and removes about as much as a batch does, to learn whether the database takes writes again."""
    with locked(connection):
        connection.execute(insert(blobs).values(app_id=0, digest=0, used_at=0, content=os.urandom(_TRIAL_BYTES)))
        connection.execute(delete(blobs).where(blobs.c.app_id == 0))


@dataclass(slots=True)
class _AppRow:
    id: int
    plane: str
    namespace: str
    name: str
    uid: str
    stream_id: int
    version: int = 0
    ended_at: int | None = None
    recalls: bool = False
    memory: Memory | None = None  # None until its first observation is recorded
    states: dict[int, EarlierState] | None = None

    @classmethod
    def of(cls, row: Row[Any]) -> "_AppRow":
        identity = (row.id, row.plane, row.namespace, row.name, row.uid)
        return cls(*identity, row.stream_id, row.version, row.ended_at, row.recalls, unpack(row.memory, Memory))


class Batch:
    """Collects the rows of one transaction. Call `record` or `end`, and then `flush`."""

    def __init__(self, lock: Lock, stream_id: int) -> None:
        self._lock, self._connection, self._stream_id = lock, lock.connection, stream_id
        self._namesakes: defaultdict[tuple[str, str, str], dict[str, _AppRow]] = defaultdict(dict)  # then by uid
        self._changed: dict[int, _AppRow] = {}
        self._rows: defaultdict[Table, list[dict[str, Any]]] = defaultdict(list)
        self._blobs: dict[tuple[int, int], dict[str, Any]] = {}
        self._details: dict[int, bytes] = {}  # by the seq of the DEPLOYED event that gets one
        self._realms: dict[tuple[str, str, str | None], int] | None = None
        self._delivery = DeliveryRows()
        self.written: Counter[EventKind] = Counter()

    def record(
        self,
        observations: Sequence[Observation],
        redactor: Redactor,
        metadata: MetadataReader,
        *,
        after_version: int = -1,
        not_before: int = 0,
    ) -> list[Recall]:
        """Records the observations in order, except those up to `after_version`, which are already recorded.

        `not_before` is a time that the first of them follows. Returns what the ledger now remembers of their apps.
        """
        names = {observation.app.name for observation in observations}
        for stored in self._connection.execute(select(apps).where(among(self._connection, apps.c.name, names))):
            self._namesakes[stored.plane, stored.namespace, stored.name][stored.uid] = _AppRow.of(stored)
        seen: dict[int, _AppRow] = {}
        for observation in observations:
            row = self._row_for(observation.app)
            seen[row.id] = row
            if observation.version <= after_version:
                continue
            at = not_before = _time_of(observation, not_before)
            if observation.arrival is Arrival.LISTED and row.stream_id != self._stream_id:
                row.stream_id, self._changed[row.id] = self._stream_id, row
            if observation.version and observation.version <= self._newest_version(row):
                continue
            try:
                self._record(row, observation, at, redactor, metadata)
            except (ValueError, TypeError, RecursionError, OverflowError) as error:
                # One app's odd content must not stop the others from being recorded.
                log.warning("The ledger leaves out a change to %s: %s", observation.app.id, type(error).__name__)
                gap = {"id": next(self._lock.ids), "plane": row.plane, "since": at, "until": at}
                self._rows[tables.gaps].append(gap)
        return [Recall(row.namespace, row.name, row.uid, row.memory) for row in seen.values() if row.memory]

    def end(self, stored: Iterable[Row[Any]], kind: int, at: int) -> None:
        """Records that these rows of `apps` were deleted, or are no longer watched."""
        for row in stored:
            self._end(_AppRow.of(row), kind, at)

    def _row_for(self, app: App) -> _AppRow:
        namesakes, uid = self._namesakes[app.plane, app.namespace, app.name], app.uid or ""
        if uid not in namesakes:
            namesakes[uid] = _AppRow(next(self._lock.ids), app.plane, app.namespace, app.name, uid, self._stream_id)
        return namesakes[uid]

    def _newest_version(self, row: _AppRow) -> int:
        """Returns the version up to which the app is recorded. A list may already have found it created again."""
        namesakes = self._namesakes[row.plane, row.namespace, row.name].values()
        return max(other.version for other in namesakes if other is row or other.ended_at is None)

    def _record(
        self, row: _AppRow, observation: Observation, at: int, redactor: Redactor, reader: MetadataReader
    ) -> None:
        app, before = observation.app, row.memory
        if before is None:
            for other in self._namesakes[row.plane, row.namespace, row.name].values():
                if other.memory and other.ended_at is None:  # The app was recreated, and its deletion was not seen.
                    self._end(other, EventKind.DELETED.value, min(at, observation.created_at or at))
        metadata, destination = reader.read(observation), app.destination
        subject_digest = number_digest(
            (app.project, destination.server, destination.name, destination.namespace, metadata)
        )
        is_new_subject = before is None or before.subject_digest != subject_digest
        transition = Transition(observation, before, at, redactor, self._lock.seqs, lambda: self._states(row))
        outcome = transition.run(subject_changed=is_new_subject or row.ended_at is not None)
        memory = outcome.memory
        if memory == before and not outcome.events:
            return
        if is_new_subject:
            memory.subject_digest, memory.subject_id = subject_digest, next(self._lock.ids)
            memory.realm_id = self._realm_id(app)
            self._rows[subjects].append(
                {
                    "id": memory.subject_id,
                    "app_id": row.id,
                    "realm_id": memory.realm_id,
                    "name": app.name,
                    "cluster_server": storable(destination.server),
                    "cluster_name": storable(destination.name),
                    "destination_namespace": storable(destination.namespace),
                    "metadata": pack(metadata),
                }
            )
        row.memory, row.version, row.ended_at = memory, observation.version, outcome.deleted_at
        row.recalls = has_more_to_tell(memory, app)
        self._changed[row.id] = row
        self._add_outcome(row, outcome)
        self._delivery.add(row.id, app, outcome, is_new=before is None)

    def _end(self, row: _AppRow, kind: int, at: int) -> None:
        if memory := row.memory:
            row.ended_at = memory.at = max(at, memory.at)
            if kind == UNWATCHED:
                row.version = 0  # If its cluster comes back, the app is recorded again even if it has not changed.
            deploy_seq = memory.deploy.seq if memory.deploy else None
            event = NewEvent(next(self._lock.seqs), kind, memory.at, None, None, None, deploy_seq, None)
            self._add_event(row, memory, event)
            self._changed[row.id] = row

    def _states(self, row: _AppRow) -> dict[int, EarlierState]:
        if row.states is None:
            row.states = {}
            if row.memory and row.memory.deploy:
                stored = self._connection.execute(_STATES, {"app_id": row.id})
                row.states = {state: EarlierState(since, deploy_id) for state, since, deploy_id in stored}
        return row.states

    def _realm_id(self, app: App) -> int:
        if self._realms is None:
            self._realms = {(row[1], row[2], row[3]): row[0] for row in self._connection.execute(select(realms))}
        key = (app.plane, app.namespace, storable(app.project))
        if key not in self._realms:
            self._realms[key] = next(self._lock.ids)
            self._rows[realms].append(
                {"id": self._realms[key], "plane": key[0], "namespace": key[1], "project": key[2]}
            )
        return self._realms[key]

    def _add_outcome(self, row: _AppRow, outcome: Outcome) -> None:
        memory = outcome.memory
        for event in outcome.events:
            self._add_event(row, memory, event)
        self._rows[deploys] += [_deploy_row(row.id, memory.subject_id, new) for new in outcome.deploys]
        for key, content in outcome.blobs.items():
            self._blobs[row.id, key] = {"app_id": row.id, "digest": key, "used_at": memory.at, "content": pack(content)}
        if outcome.finished_deploy:
            seq, detail = outcome.finished_deploy
            self._details[seq] = pack(detail)
        place = {"app_id": row.id, "subject_id": memory.subject_id, "realm_id": memory.realm_id}
        for since, until in outcome.missing:
            self._rows[tables.missing_deploys].append(
                {"id": next(self._lock.ids), "since": since, "until": until} | place
            )

    def _add_event(self, row: _AppRow, memory: Memory, event: NewEvent) -> None:
        identity = (row.plane, row.namespace, row.name, row.uid, event.kind, event.identity)
        self._rows[events].append(
            {
                "seq": event.seq,
                "key": digest(identity, _EVENT_KEY_BYTES) if event.kind > STATE else b"",
                "at": event.at,
                "kind": event.kind,
                "app_id": row.id,
                "subject_id": memory.subject_id,
                "realm_id": memory.realm_id,
                "health": storable(event.health),
                "sync": storable(event.sync),
                "deploy_seq": event.deploy_seq,
                "detail": pack(event.detail) if event.detail else None,
            }
        )

    def flush(self) -> None:
        connection = self._connection
        for event in self._rows[events]:
            event["detail"] = self._details.pop(event["seq"], event["detail"])
        for table, rows in self._rows.items():
            if rows:
                connection.execute(insert(table), rows)
        if self._details:
            details = [{"target": seq, "detail": detail} for seq, detail in self._details.items()]
            connection.execute(update(events).where(events.c.seq == bindparam("target")), details)
        self._flush_apps()
        self._delivery.flush(connection)
        if self._blobs:
            statement = upsert(connection, blobs)
            new = statement.excluded.used_at
            latest = {"used_at": case((new > blobs.c.used_at, new), else_=blobs.c.used_at)}
            statement = statement.on_conflict_do_update(index_elements=blobs.primary_key, set_=latest)
            connection.execute(statement, list(self._blobs.values()))
        listed = [event for event in self._rows[events] if event["kind"] > STATE]
        add_to_counts(
            connection, Counter((each["realm_id"], each["kind"], each["at"] // tables.DAY) for each in listed)
        )
        self.written.update(EventKind(event["kind"]) for event in listed)

    def _flush_apps(self) -> None:
        rows = [
            {
                "id": row.id,
                "plane": row.plane,
                "namespace": row.namespace,
                "name": row.name,
                "uid": row.uid,
                "stream_id": row.stream_id,
                "version": row.version,
                "ended_at": row.ended_at,
                "history_since": row.memory.history_since,
                "recalls": row.recalls,
                "memory": pack(row.memory),
            }
            for row in self._changed.values()
            if row.memory
        ]
        if rows:
            statement = upsert(self._connection, apps)
            changing = ("stream_id", "version", "ended_at", "history_since", "recalls", "memory")
            values = {name: statement.excluded[name] for name in changing}
            self._connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=values), rows)


_STATES = (
    select(deploys.c.state, deploys.c.state_since, deploys.c.deploy_id)
    .where(deploys.c.app_id == bindparam("app_id"))
    .order_by(deploys.c.seq)
)


def add_to_counts(connection: Connection, counts: Counter[tuple[int, int, int]]) -> None:
    """Adds numbers of events, by realm, kind and day, to `event_counts` and to its sums over all realms."""
    totals = Counter(counts)
    for (_, kind, day), count in counts.items():
        totals[tables.ALL_REALMS, kind, day] += count
    if totals:
        statement = upsert(connection, event_counts)
        added = {"events": event_counts.c.events + statement.excluded.events}
        rows = [{"realm_id": key[0], "kind": key[1], "day": key[2], "events": count} for key, count in totals.items()]
        connection.execute(statement.on_conflict_do_update(index_elements=event_counts.primary_key, set_=added), rows)


def _time_of(observation: Observation, not_before: int) -> int:
    """Dates a change. One that arrives late happened after the one before it, and after the times that it holds."""
    if observation.arrival is not Arrival.LATE:
        return observation.seen_at
    requested = observation.app.deletion_requested_at
    known = max(not_before, observation.written_at or 0, to_seconds(requested) if requested else 0)
    return min(known, observation.seen_at) or observation.seen_at


def _deploy_row(app_id: int, subject_id: int, new: NewDeploy) -> dict[str, Any]:
    deploy = new.deploy
    revisions = [pinned.revision for pinned in deploy.sources]
    return {
        "seq": new.seq,
        "app_id": app_id,
        "subject_id": subject_id,
        "at": new.at,
        "deploy_id": deploy.deploy_id,
        "started_at": to_seconds(deploy.started_at) if deploy.started_at else None,
        "deployed_at": to_seconds(deploy.deployed_at) if deploy.deployed_at else None,
        "automated": deploy.automated,
        "initiated_by": storable(deploy.initiated_by),
        "revision": storable(deploy.revision),
        "revisions": None if revisions == [deploy.revision] else pack(revisions),
        "sources": new.sources,
        "secrets": new.secrets,
        "state": new.state,
        "state_since": new.state_since,
        "rollback_of": deploy.rollback_of,
        "previous_seq": new.previous_seq,
    }
