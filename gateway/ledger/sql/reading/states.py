"""Reads the health and sync status that apps had, from the last event that tells of each."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select, true

from gateway.ledger.records import PALETTE_KINDS, UNWATCHED, EventKind, IdentitySet
from gateway.ledger.sql.database import among
from gateway.ledger.sql.reading.selection import selected
from gateway.ledger.sql.tables import apps, events, subjects


class PastAppRow(NamedTuple):
    """An app's state at a past time, before its identity has been read."""

    stream_id: int
    plane: str
    namespace: str
    name: str
    sort_key: str
    identity_id: int
    health: str | None
    sync: str | None
    deploy_seq: int | None


class SyncChange(NamedTuple):
    plane: str
    namespace: str
    name: str
    uid: str
    sync: str | None
    at: int


def read_states(connection: Connection, identity_set: IdentitySet, time: int) -> list[PastAppRow]:
    """Return the state of each selected app that existed at `time`, in no order."""
    earlier = events.alias()
    last_seq = (
        select(earlier.c.seq)
        .where(earlier.c.app_id == apps.c.id, earlier.c.at <= time, (earlier.c.kind + 0).not_in(PALETTE_KINDS))
        .order_by(earlier.c.at.desc(), earlier.c.seq.desc())
        .limit(1)
        .scalar_subquery()
    )
    candidates = select(
        apps.c.uid, apps.c.stream_id, apps.c.plane, apps.c.namespace, apps.c.name, last_seq.label("seq")
    )
    candidates = candidates.where(apps.c.ended_at.is_(None) | (apps.c.ended_at > time))
    if not identity_set.everything:
        ever_selected = among(connection, subjects.c.realm_id, identity_set.project_key_ids)
        ever_selected |= among(connection, subjects.c.id, identity_set.identity_ids)
        candidates = candidates.where(apps.c.id.in_(select(subjects.c.app_id).where(ever_selected)))
    last = candidates.cte().prefix_with("MATERIALIZED")
    found = (
        select(last, events.c.subject_id, events.c.health, events.c.sync, events.c.deploy_seq)
        .join(events, events.c.seq == last.c.seq)
        .where(
            (events.c.kind + 0).not_in((EventKind.DELETED.value, UNWATCHED)),
            selected(connection, events, identity_set).is_(true()),
        )
    )
    return [
        PastAppRow(stream_id, plane, namespace, name, f"{plane}\0{namespace}\0{name}\0{uid}", *state)
        for uid, stream_id, plane, namespace, name, _, *state in connection.execute(found)
    ]


def read_sync_changes(connection: Connection, identity_set: IdentitySet, names: Collection[str]) -> list[SyncChange]:
    """Return the last change of sync status of each living app of these names, if it is one of the set's."""
    earlier = events.alias()
    last_seq = (
        select(earlier.c.seq)
        .where(earlier.c.app_id == apps.c.id, earlier.c.kind + 0 == EventKind.SYNC_STATUS_CHANGED.value)
        .order_by(earlier.c.at.desc(), earlier.c.seq.desc())
        .limit(1)
        .scalar_subquery()
    )
    candidates = select(apps.c.plane, apps.c.namespace, apps.c.name, apps.c.uid, last_seq.label("seq"))
    candidates = candidates.where(among(connection, apps.c.name, names), apps.c.ended_at.is_(None))
    last = candidates.cte().prefix_with("MATERIALIZED")
    found = (
        select(last.c.plane, last.c.namespace, last.c.name, last.c.uid, events.c.sync, events.c.at)
        .join_from(last, events, events.c.seq == last.c.seq)
        .where(selected(connection, events, identity_set).is_(true()))
    )
    return list(map(SyncChange._make, connection.execute(found)))
