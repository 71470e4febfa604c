"""Removes old events, a few apps at a time so that recording is never held up for long.

An app keeps what the remaining time needs: its own and its counterpart's state at the cut-off, the deploy that it then
ran, and any deploy that Argo CD itself still lists. A gateway removes only what it watches, since another may keep its
own for longer.
"""

from collections import Counter

from sqlalchemy import Connection, case, delete, func, insert, select, update

from gateway.ledger.records import PALETTE_KINDS, PALETTE_STATE, STATE, EventKind
from gateway.ledger.sql import tables
from gateway.ledger.sql.database import among
from gateway.ledger.sql.streams import Stream, in_its_namespaces, of_its_cluster, read_streams, watched_apps
from gateway.ledger.sql.tables import apps, blobs, deploys, events, judgements, missing_deploys, subjects
from gateway.ledger.sql.writing import Lock, add_to_counts, locked

_APPS_AT_ONCE = 100
_DEPLOYED = EventKind.DEPLOYED.value


def remove_before(connection: Connection, stream: Stream, cutoff: int, after_app: int = 0) -> int | None:
    """Remove the old rows of the stream's next apps after `after_app`. Return the last one's id, or None at the end."""
    with locked(connection) as lock:
        old_rows = select(func.count()).where(events.c.app_id == apps.c.id, events.c.at < cutoff).scalar_subquery()
        due = (
            select(apps.c.id, apps.c.ended_at, apps.c.history_since)
            .where(apps.c.id > after_app, watched_apps(stream), old_rows > 0)
            .order_by(apps.c.id)
            .limit(_APPS_AT_ONCE)
        )
        rows = connection.execute(due).all()
        removed: Counter[tuple[int, int, int]] = Counter()
        has_trimmed = False
        for app_id, ended_at, history_since in rows:
            is_gone = ended_at is not None and ended_at < cutoff
            listed_since = None if ended_at else history_since
            has_trimmed |= _trim_app(lock, app_id, cutoff, listed_since, removed, is_gone=is_gone)
        if has_trimmed:
            add_to_counts(connection, removed)
            _move_retained_since(connection, stream, cutoff)
        if rows:
            return int(rows[-1].id)
        connection.execute(delete(tables.event_counts).where(tables.event_counts.c.events == 0))
        _remove_old_gaps(connection, stream)
        return None


def _move_retained_since(connection: Connection, stream: Stream, cutoff: int) -> None:
    """Shorten the coverage of each stream that has apps in common with this one."""
    streams = tables.streams
    overlapping = update(streams).where(of_its_cluster(streams, stream), streams.c.api_group == stream.key.api_group)
    if stream.key.namespace:
        overlapping = overlapping.where(streams.c.namespace.in_(("", stream.key.namespace)))
    behind = func.coalesce(streams.c.retained_since, 0) < cutoff
    connection.execute(overlapping.where(behind).values(retained_since=cutoff))


def _move_removed_through(connection: Connection, seq: int) -> None:
    ledger = tables.ledger
    connection.execute(update(ledger).where(ledger.c.removed_through_seq < seq).values(removed_through_seq=seq))


def _remove_old_gaps(connection: Connection, stream: Stream) -> None:
    """Remove the gaps that ended before what is kept. Those of a plane count for all of its streams."""
    gaps, app_gaps = tables.gaps, tables.app_gaps
    in_cluster = read_streams(connection, of_its_cluster(tables.streams, stream))
    kept_since = {
        each.id: each.retained_since or 0 for each in in_cluster if each.started_at and not each.key.is_of_counterparts
    }
    oldest, own = min(kept_since.values(), default=0), kept_since.get(stream.id, 0)
    connection.execute(delete(gaps).where(of_its_cluster(gaps, stream), gaps.c.until < oldest))
    connection.execute(delete(app_gaps).where(in_its_namespaces(app_gaps, stream), app_gaps.c.until < own))


def _trim_app(
    lock: Lock,
    app_id: int,
    cutoff: int,
    history_since: int | None,
    removed: Counter[tuple[int, int, int]],
    *,
    is_gone: bool,
) -> bool:
    """Remove one app's old rows, and subtract the events among them from `removed`. Return whether it had any."""
    connection = lock.connection
    columns = (events.c.seq, events.c.at, events.c.kind, events.c.realm_id, events.c.subject_id, events.c.deploy_seq)
    in_order = (
        select(*columns).where(events.c.app_id == app_id, events.c.at < cutoff).order_by(events.c.at, events.c.seq)
    )
    old = connection.execute(in_order).all()
    own = [row for row in old if row.kind not in PALETTE_KINDS]
    if not own:  # An earlier cut-off has left only its counterpart's state.
        return False
    last_counterpart = [row.seq for row in old if row.kind in PALETTE_KINDS][-1:]
    kept = set() if is_gone else {own[-1].seq, own[-1].deploy_seq, *last_counterpart}
    listed_by_argo = {row.seq for row in old if row.kind == _DEPLOYED and history_since and row.at >= history_since}
    unlisted = [row for row in old if row.kind > STATE and row.seq not in listed_by_argo]
    dropped = [row.seq for row in old if row.seq not in kept and row.seq not in listed_by_argo]
    if not unlisted and not dropped:
        return False
    removed.subtract((row.realm_id, row.kind, row.at // tables.DAY) for row in unlisted)
    _move_removed_through(connection, max((row.seq for row in unlisted), default=0))
    demoted = [row.seq for row in unlisted if row.seq in kept]
    state_kind = case((events.c.kind == EventKind.PALETTE_CHANGED.value, PALETTE_STATE), else_=STATE)
    connection.execute(update(events).where(among(connection, events.c.seq, demoted)).values(kind=state_kind))
    for table in (events, deploys, judgements, tables.degradations, tables.rollouts):
        connection.execute(delete(table).where(among(connection, table.c.seq, dropped)))

    if is_gone:
        for table in (blobs, subjects, missing_deploys):
            connection.execute(delete(table).where(table.c.app_id == app_id))
        connection.execute(delete(apps).where(apps.c.id == app_id))
        return True
    is_own = (events.c.kind + 0).not_in(PALETTE_KINDS)
    oldest = connection.scalar(select(func.min(events.c.at)).where(events.c.app_id == app_id, is_own))
    connection.execute(delete(blobs).where(blobs.c.app_id == app_id, blobs.c.used_at < oldest))
    # The row of a deploy or a release refers to itself.
    if last := next((row for row in reversed(unlisted) if row.deploy_seq == row.seq), None):
        earlier = (missing_deploys.c.app_id == app_id) & (missing_deploys.c.until <= last.at)
        connection.execute(delete(missing_deploys).where(earlier))
        place = {"app_id": app_id, "subject_id": own[-1].subject_id, "realm_id": own[-1].realm_id}
        connection.execute(insert(missing_deploys).values(id=next(lock.ids), since=0, until=last.at, **place))
    in_use = select(events.c.subject_id).where(events.c.app_id == app_id)
    also_in_use = select(missing_deploys.c.subject_id).where(missing_deploys.c.app_id == app_id)
    candidates = among(connection, subjects.c.id, {row.subject_id for row in old})
    connection.execute(
        delete(subjects).where(candidates, subjects.c.id.not_in(in_use), subjects.c.id.not_in(also_in_use))
    )
    return True
