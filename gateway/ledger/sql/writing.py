"""Writes observations to the ledger.

Every replica may write the same ones. Each write holds one lock and compares with what is stored, so whichever
replica comes first records a change, and the others find nothing new in it.
"""

import dataclasses
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, bindparam, case, delete, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from gateway.errors import SourceUnavailable
from gateway.ledger.metadata import MetadataReader
from gateway.ledger.observations import Arrival, Observation
from gateway.ledger.recall import Recall, adds_facts
from gateway.ledger.records import STATE, EventKind, to_seconds
from gateway.ledger.redaction import Redactor
from gateway.ledger.sql import tables
from gateway.ledger.sql.app_gaps import OpenAppGaps
from gateway.ledger.sql.database import among, upsert
from gateway.ledger.sql.earlier import AppKey, EarlierRows, event_key
from gateway.ledger.sql.outcomes import DeliveryRows
from gateway.ledger.sql.schema import newer_format, stored_revision
from gateway.ledger.sql.tables import apps, blobs, deploys, event_counts, events, realms, subjects
from gateway.ledger.stored import LastKnownState, number_digest, pack, storable, unpack
from gateway.ledger.transitions import NewDeploy, NewEvent, Outcome, Transition
from gateway.model.application import App

log = logging.getLogger(__name__)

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


@contextmanager
def locked(connection: Connection) -> Iterator[Lock]:
    """Take the lock that every writer takes, until the transaction ends."""
    row = connection.execute(select(tables.ledger).with_for_update()).one()
    revision = connection.scalar(select(stored_revision))
    if revision != tables.REVISION:  # A newer replica has migrated it.
        raise SourceUnavailable(newer_format("the database", str(revision)))
    lock = Lock(connection, _Numbers(row.next_seq), _Numbers(row.next_id))
    yield lock
    if (lock.seqs.upcoming, lock.ids.upcoming) != (row.next_seq, row.next_id):
        connection.execute(update(tables.ledger).values(next_seq=lock.seqs.upcoming, next_id=lock.ids.upcoming))


def try_writing(connection: Connection) -> None:
    """Write and remove about as much as a batch does, to learn whether the database takes writes again."""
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
    last_known: LastKnownState | None = None  # None until its first observation is recorded

    @property
    def key(self) -> AppKey:
        return self.plane, self.namespace, self.name, self.uid

    @classmethod
    def of(cls, row: Row[Any]) -> "_AppRow":
        return cls(
            id=row.id,
            plane=row.plane,
            namespace=row.namespace,
            name=row.name,
            uid=row.uid,
            stream_id=row.stream_id,
            version=row.version,
            ended_at=row.ended_at,
            recalls=row.recalls,
            last_known=unpack(row.memory, LastKnownState),
        )


class Batch:
    """Collects the rows of one transaction. Call `record` or `end`, and then `flush`."""

    def __init__(self, lock: Lock, stream_id: int, cluster_number: int) -> None:
        self._lock, self._connection, self._stream_id = lock, lock.connection, stream_id
        self._cluster_number = cluster_number
        self._gaps = OpenAppGaps(lock.connection, lock.ids, cluster_number)
        self._namesakes: defaultdict[tuple[str, str, str], dict[str, _AppRow]] = defaultdict(dict)  # then by uid
        self._changed: dict[int, _AppRow] = {}
        self._rows: defaultdict[Table, list[dict[str, Any]]] = defaultdict(list)
        self._blobs: dict[tuple[int, int], dict[str, Any]] = {}
        self._details: dict[int, bytes] = {}  # by the seq of the DEPLOYED event that gets one
        self._project_key_ids: dict[tuple[str, str, str | None], int] | None = None
        self._delivery = DeliveryRows()
        self.written: Counter[EventKind] = Counter()
        self.opened_gaps = 0

    def record(
        self,
        observations: Sequence[Observation],
        redactor: Redactor,
        metadata: MetadataReader,
        *,
        after_version: int = -1,
        not_before: int = 0,
        again: bool = False,
    ) -> list[Recall]:
        """Record the observations in order, except those up to `after_version`, which are already recorded.

        `not_before` is a time that the first of them follows. With `again`, the newest recorded version is compared
        once more. Return the last known state of each of their apps.
        """
        names = {observation.app.name for observation in observations}
        named = select(apps).where(among(self._connection, apps.c.name, names))
        for stored in self._connection.execute(named.where(apps.c.cluster_number == self._cluster_number)):
            self._namesakes[stored.plane, stored.namespace, stored.name][stored.uid] = _AppRow.of(stored)
        seen: dict[int, _AppRow] = {}
        for observation in observations:
            row = self._row_for(observation.app)
            seen[row.id] = row
            if observation.version <= after_version:
                continue
            at = not_before = _time_of(observation, not_before)
            if observation.arrival is Arrival.LISTED and row.stream_id != self._stream_id:
                row.stream_id = self._stream_id
                self._changed[row.id] = row
            first_wanted = self._newest_version(row) + (0 if again else 1)
            if observation.version and observation.version < first_wanted:
                continue
            self._record_or_leave_out(row, observation, at, redactor, metadata)
        return [Recall(row.namespace, row.name, row.uid, row.last_known) for row in seen.values() if row.last_known]

    def end(self, stored: Iterable[Row[Any]], at: int) -> None:
        """Record that these rows of `apps` were deleted."""
        for row in stored:
            self._end(_AppRow.of(row), at)

    def _record_or_leave_out(
        self, row: _AppRow, observation: Observation, at: int, redactor: Redactor, reader: MetadataReader
    ) -> None:
        """Record an observation. One app's odd content gives that app a gap, and must not stop the others."""
        left_out_version = self._gaps.version_of(observation.app)
        if left_out_version is not None:
            if observation.version < left_out_version:
                return  # It comes from another replica's older list.
            observation = dataclasses.replace(observation, arrival=Arrival.LISTED)  # Changes before it are missing.
        cause = "it is malformed, or nested too deeply"
        if not observation.is_malformed:
            try:
                self._record(row, observation, at, redactor, reader)
            except SQLAlchemyError:
                raise
            except Exception as error:
                cause = type(error).__name__  # Its text could hold a credential.
            else:
                self._gaps.close(observation.app, at)
                return
        if self._gaps.leave_out(observation, row.last_known, at):
            self.opened_gaps += 1
            log.warning("The ledger has a gap for %s until it can be recorded again: %s", observation.app.id, cause)
        if observation.deleted:
            self._gaps.close(observation.app, at)
            if row.ended_at is None:
                row.version = observation.version
                self._end(row, at)

    def _row_for(self, app: App) -> _AppRow:
        namesakes, uid = self._namesakes[app.plane, app.namespace, app.name], app.uid or ""
        if uid not in namesakes:
            namesakes[uid] = _AppRow(next(self._lock.ids), app.plane, app.namespace, app.name, uid, self._stream_id)
        return namesakes[uid]

    def _newest_version(self, row: _AppRow) -> int:
        """Return the version up to which the app is recorded. A list may already have found it created again."""
        namesakes = self._namesakes[row.plane, row.namespace, row.name].values()
        return max(other.version for other in namesakes if other is row or other.ended_at is None)

    def _record(
        self, row: _AppRow, observation: Observation, at: int, redactor: Redactor, reader: MetadataReader
    ) -> None:
        app, before = observation.app, row.last_known
        if before is None:
            for other in self._namesakes[row.plane, row.namespace, row.name].values():
                if other.last_known and other.ended_at is None:  # The app was recreated, and its deletion was not seen.
                    self._end(other, min(at, observation.created_at or at))
        metadata, destination = reader.read(observation), app.destination
        identity_digest = number_digest(
            (app.project, destination.server, destination.name, destination.namespace, metadata)
        )
        is_new_identity = before is None or before.identity_digest != identity_digest
        earlier = EarlierRows(self._connection, self._rows, row.id, row.key)
        transition = Transition(observation, before, at, redactor, self._lock.seqs, earlier)
        outcome = transition.run(identity_changed=is_new_identity or row.ended_at is not None)
        last_known = outcome.last_known
        if before and outcome.lacks_syncs:
            self.opened_gaps += self._gaps.add_lost_syncs(observation, row.id, before, at)
        if last_known == before and not outcome.events:
            return
        if is_new_identity:
            last_known.identity_digest, last_known.identity_id = identity_digest, next(self._lock.ids)
            last_known.project_key_id = self._project_key_id(app)
            self._rows[subjects].append(
                {
                    "id": last_known.identity_id,
                    "app_id": row.id,
                    "realm_id": last_known.project_key_id,
                    "name": app.name,
                    "cluster_server": storable(destination.server),
                    "cluster_name": storable(destination.name),
                    "destination_namespace": storable(destination.namespace),
                    "metadata": pack(metadata),
                }
            )
        row.last_known, row.version, row.ended_at = last_known, observation.version, outcome.deleted_at
        row.recalls = adds_facts(last_known, app)
        self._changed[row.id] = row
        self._add_outcome(row, outcome)
        self._delivery.add(row.id, app, outcome, is_new=before is None)

    def _end(self, row: _AppRow, at: int) -> None:
        if last_known := row.last_known:
            row.ended_at = last_known.at = max(at, last_known.at)
            deploy_seq = last_known.running.seq if last_known.running else None
            event = NewEvent(
                next(self._lock.seqs), EventKind.DELETED.value, last_known.at, None, None, None, deploy_seq, None
            )
            self._add_event(row, last_known, event)
            self._changed[row.id] = row

    def _project_key_id(self, app: App) -> int:
        if self._project_key_ids is None:
            stored = self._connection.execute(select(realms).where(realms.c.cluster_number == self._cluster_number))
            self._project_key_ids = {(row.plane, row.namespace, row.project): row.id for row in stored}
        key = (app.plane, app.namespace, storable(app.project))
        if key not in self._project_key_ids:
            self._project_key_ids[key] = next(self._lock.ids)
            project_key = {
                "plane": key[0],
                "namespace": key[1],
                "project": key[2],
                "cluster_number": self._cluster_number,
            }
            self._rows[realms].append({"id": self._project_key_ids[key]} | project_key)
        return self._project_key_ids[key]

    def _add_outcome(self, row: _AppRow, outcome: Outcome) -> None:
        last_known = outcome.last_known
        for event in outcome.events:
            self._add_event(row, last_known, event)
        self._rows[deploys] += [_deploy_row(row.id, last_known.identity_id, new) for new in outcome.deploys]
        for key, content in outcome.blobs.items():
            self._blobs[row.id, key] = {
                "app_id": row.id,
                "digest": key,
                "used_at": last_known.at,
                "content": pack(content),
            }
        if outcome.finished_deploy:
            seq, detail = outcome.finished_deploy
            self._details[seq] = pack(detail)
        place = {"app_id": row.id, "subject_id": last_known.identity_id, "realm_id": last_known.project_key_id}
        for since, until in outcome.missing:
            self._rows[tables.missing_deploys].append(
                {"id": next(self._lock.ids), "since": since, "until": until} | place
            )

    def _add_event(self, row: _AppRow, last_known: LastKnownState, event: NewEvent) -> None:
        self._rows[events].append(
            {
                "seq": event.seq,
                "key": event_key(row.key, event.kind, event.distinction) if event.kind > STATE else b"",
                "at": event.at,
                "kind": event.kind,
                "app_id": row.id,
                "subject_id": last_known.identity_id,
                "realm_id": last_known.project_key_id,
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
        self._gaps.flush()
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
                "cluster_number": self._cluster_number,
                "namespace": row.namespace,
                "name": row.name,
                "uid": row.uid,
                "stream_id": row.stream_id,
                "version": row.version,
                "ended_at": row.ended_at,
                "history_since": row.last_known.history_since,
                "recalls": row.recalls,
                "memory": pack(row.last_known),
            }
            for row in self._changed.values()
            if row.last_known
        ]
        if rows:
            statement = upsert(self._connection, apps)
            changing = ("stream_id", "version", "ended_at", "history_since", "recalls", "memory")
            values = {name: statement.excluded[name] for name in changing}
            self._connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=values), rows)


def add_to_counts(connection: Connection, counts: Counter[tuple[int, int, int]]) -> None:
    """Add numbers of events, by project key, kind and day, to `event_counts` and to its sums over all keys."""
    totals = Counter(counts)
    for (_, kind, day), count in counts.items():
        totals[tables.ALL_PROJECT_KEYS, kind, day] += count
    if totals:
        statement = upsert(connection, event_counts)
        added = {"events": event_counts.c.events + statement.excluded.events}
        rows = [{"realm_id": key[0], "kind": key[1], "day": key[2], "events": count} for key, count in totals.items()]
        connection.execute(statement.on_conflict_do_update(index_elements=event_counts.primary_key, set_=added), rows)


def _time_of(observation: Observation, not_before: int) -> int:
    """Date a change. One that arrives late happened after the one before it, and after the times that it holds."""
    if observation.arrival is not Arrival.LATE:
        return observation.seen_at
    requested = observation.app.deletion_requested_at
    known = max(not_before, observation.written_at or 0, to_seconds(requested) if requested else 0)
    return min(known, observation.seen_at) or observation.seen_at


def _deploy_row(app_id: int, identity_id: int, new: NewDeploy) -> dict[str, Any]:
    deploy = new.deploy
    revisions = [pinned.revision for pinned in deploy.sources]
    return {
        "seq": new.seq,
        "app_id": app_id,
        "subject_id": identity_id,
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
