"""Counts events, and reads pages of them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, and_, func, select, true, tuple_

from gateway.ledger.records import Event, EventKind, IdentitySet, PastApp, Period
from gateway.ledger.sql import tables
from gateway.ledger.sql.database import among
from gateway.ledger.sql.reading.identities import read_identities
from gateway.ledger.sql.reading.selection import during, selected
from gateway.ledger.sql.tables import DAY, event_counts, events

_COMMON_FROM = 20_000  # matches; with fewer, a page is found through the index on `realm_id` or `subject_id`


class EventQuery(NamedTuple):
    identity_set: IdentitySet
    kinds: Collection[EventKind]
    period: Period
    condition: ColumnElement[bool] | None = None  # a further one, on `events`


def matching_events(connection: Connection, query: EventQuery, count: int) -> ColumnElement[bool]:
    """Match the query's events. `count` is how many there are, which decides the index that suits a page.

    Adding 0 to a column keeps both databases from using its index. Where matches are common, it is quickest to read
    from the newest event backwards. SQLite has no statistics to tell it so.
    """
    identity_set, kinds = query.identity_set, [kind.value for kind in query.kinds]
    of_kind = events.c.kind if identity_set.everything and len(kinds) < len(EventKind) else events.c.kind + 0
    in_scope = selected(connection, events, identity_set)
    if count > _COMMON_FROM and len(identity_set.project_key_ids) + len(identity_set.identity_ids) > 1:
        in_scope = in_scope.is_(true())
    further = true() if query.condition is None else query.condition
    return and_(in_scope, of_kind.in_(kinds), during(events.c.at, query.period), further)


def count_events(connection: Connection, query: EventQuery) -> int:
    """Add up the parts of the count in one statement."""
    if query.condition is not None:  # The stored counts know nothing of it.
        return connection.execute(select(func.count()).where(matching_events(connection, query, 0))).scalar_one()
    parts = [part.scalar_subquery() for part in _count_parts(connection, query)]
    return sum(int(part or 0) for part in connection.execute(select(*parts)).one()) if parts else 0


def _count_parts(connection: Connection, query: EventQuery) -> Iterator[Select[int]]:
    identity_set, kinds = query.identity_set, [kind.value for kind in query.kinds]

    def count(condition: ColumnElement[bool], period: Period, *, subtracts: bool = False) -> Select[int]:
        of_kind = events.c.kind if identity_set.everything else events.c.kind + 0
        number = -func.count() if subtracts else func.count()
        return select(number).where(condition, of_kind.in_(kinds), during(events.c.at, period))

    if identity_set.identity_ids:
        yield count(among(connection, events.c.subject_id, identity_set.identity_ids), query.period)
    if identity_set.excluded_ids:
        yield count(among(connection, events.c.subject_id, identity_set.excluded_ids), query.period, subtracts=True)
    if not (identity_set.everything or identity_set.project_key_ids):
        return

    in_projects = (
        true() if identity_set.everything else among(connection, events.c.realm_id, identity_set.project_key_ids)
    )
    since, until = query.period.since, query.period.until
    first_day = None if since is None else (since + DAY - 1) // DAY
    end_day = None if until is None else until // DAY
    if first_day is not None and end_day is not None and first_day >= end_day:
        yield count(in_projects, query.period)
        return
    # Whole days come from the stored counts, and only the two ends of the period are counted row by row.
    counted_ids = [tables.ALL_PROJECT_KEYS] if identity_set.everything else identity_set.project_key_ids
    yield select(func.sum(event_counts.c.events)).where(
        among(connection, event_counts.c.realm_id, counted_ids),
        event_counts.c.kind.in_(kinds),
        during(event_counts.c.day, Period(first_day, end_day)),
    )
    if first_day is not None:
        yield count(in_projects, Period(since, first_day * DAY))
    if end_day is not None:
        yield count(in_projects, Period(end_day * DAY, until))


def read_events(
    connection: Connection, query: EventQuery, count: int, after: tuple[int, bytes] | None, limit: int
) -> list[Event]:
    """Return events newest first. `after` is the time and key of the last one on the page before."""
    matching = matching_events(connection, query, count)
    if after:
        at, key = after
        last_seq = connection.scalar(select(func.min(events.c.seq)).where(events.c.at == at, events.c.key == key))
        matching &= (events.c.at <= at) & (tuple_(events.c.at, events.c.seq) < (at, last_seq or 0))
    newest = select(events).where(matching).order_by(events.c.at.desc(), events.c.seq.desc()).limit(limit)
    return to_events(connection, connection.execute(newest).all())


def to_events(connection: Connection, rows: Sequence[Any]) -> list[Event]:
    """Join whole rows of `events` to their identities."""
    found = read_identities(connection, {row.subject_id for row in rows})
    return [
        Event(
            seq, key.hex(), at, EventKind(kind), PastApp(found[identity_id], health, sync, deploy_seq, at, seq), detail
        )
        for seq, key, at, kind, _, identity_id, _, health, sync, deploy_seq, detail in rows
    ]
