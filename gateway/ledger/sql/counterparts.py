"""Writes and reads the rows of `events` that hold Palette counterparts.

Each stream of Applications has a twin in `streams`, which says for which time their counterparts are recorded.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, func, insert, select, update

from gateway.ledger import counterparts
from gateway.ledger.counterparts import NO_COUNTERPART, CounterpartObservation
from gateway.ledger.records import PALETTE_GAP, PALETTE_KINDS, PALETTE_STATE, EventKind, IdentitySet, PastApp, Period
from gateway.ledger.sql.database import among
from gateway.ledger.sql.earlier import event_key
from gateway.ledger.sql.reading.selection import during, selected
from gateway.ledger.sql.streams import Stream, in_its_namespaces, open_stream
from gateway.ledger.sql.tables import DAY, apps, events, realms, streams
from gateway.ledger.sql.writing import Lock, add_to_counts, locked
from gateway.ledger.stored import Detail, PaletteDetail, pack, unpack

_CHANGED = EventKind.PALETTE_CHANGED.value
_IS_PALETTE = events.c.kind.in_(PALETTE_KINDS)
_OWN_ROWS = select(
    events.c.at, events.c.subject_id, events.c.realm_id, events.c.health, events.c.sync, events.c.deploy_seq
).where(events.c.app_id == bindparam("app_id"), *(events.c.kind + 0 != kind for kind in PALETTE_KINDS))
_STATE_AT = _OWN_ROWS.where(events.c.at <= bindparam("at")).order_by(events.c.at.desc(), events.c.seq.desc()).limit(1)
_FIRST_STATE = _OWN_ROWS.order_by(events.c.at, events.c.seq).limit(1)


class Recorded(NamedTuple):
    events: int
    put_off: list[CounterpartObservation]  # those of apps that the ledger lacks, and those that look out of date


class _AppRow(NamedTuple):
    id: int
    plane: str
    namespace: str
    name: str
    uid: str
    ended_at: int | None


class _PackedRow(NamedTuple):
    app_id: int
    at: int
    seq: int
    kind: int
    detail: bytes


class _LastRow(NamedTuple):
    seq: int
    at: int
    realm_id: int
    detail: PaletteDetail


def _palette_detail(data: bytes) -> PaletteDetail:
    detail = unpack(data, Detail).palette
    if detail is None:
        raise LookupError("the ledger is damaged: a row of a Palette counterpart has no state")
    return detail


def recorded_apps(connection: Connection, stream: Stream) -> set[tuple[str, str]]:
    """Return the namespace and name of each of the stream's living apps that has ever had a counterpart."""
    found = select(apps.c.namespace, apps.c.name).where(
        in_its_namespaces(apps, stream),
        apps.c.ended_at.is_(None),
        apps.c.id.in_(select(events.c.app_id).where(_IS_PALETTE)),
    )
    return {(namespace, name) for namespace, name in connection.execute(found)}


def record(
    connection: Connection, stream: Stream, observations: Sequence[CounterpartObservation], watched_until: int | None
) -> Recorded:
    """Record the observations of the stream's apps, in order. With `watched_until`, none before that time is left."""
    twin = open_stream(connection, stream.key.of_counterparts(), stream.cluster_number)
    with locked(connection) as lock:
        recorded = _Writer(lock, twin).write(observations) if observations else Recorded(0, [])
        if watched_until is not None:
            times = {
                "started_at": twin.started_at or watched_until,
                "watched_until": max(twin.watched_until or 0, watched_until),
            }
            connection.execute(update(streams).where(streams.c.id == twin.id).values(times))
        return recorded


class _Writer:
    """Compares observations with what is stored, so that whichever replica comes first records a change."""

    def __init__(self, lock: Lock, twin: Stream) -> None:
        self._lock, self._connection, self._twin = lock, lock.connection, twin
        self._last_rows: dict[int, _LastRow] = {}  # by app id
        self._rows: list[dict[str, Any]] = []

    def write(self, observations: Sequence[CounterpartObservation]) -> Recorded:
        named = select(apps.c.id, apps.c.plane, apps.c.namespace, apps.c.name, apps.c.uid, apps.c.ended_at).where(
            in_its_namespaces(apps, self._twin),
            among(self._connection, apps.c.name, {each.name for each in observations}),
        )
        stored = {
            (app.namespace, app.name, app.uid): app for app in map(_AppRow._make, self._connection.execute(named))
        }
        self._read_last_rows([app.id for app in stored.values()])
        put_off = []
        for observation in observations:
            app = stored.get((observation.namespace, observation.name, observation.uid))
            if app is None or (app.ended_at is None and not self._compare(app, observation)):
                put_off.append(observation)
        if self._rows:
            self._connection.execute(insert(events), self._rows)
        listed = [row for row in self._rows if row["kind"] == _CHANGED]
        add_to_counts(self._connection, Counter((row["realm_id"], _CHANGED, row["at"] // DAY) for row in listed))
        return Recorded(len(listed), put_off)

    def _read_last_rows(self, app_ids: Collection[int]) -> None:
        of_apps = among(self._connection, events.c.app_id, app_ids)
        newest = select(func.max(events.c.seq)).where(of_apps, (events.c.kind + 0).in_(PALETTE_KINDS))
        found = select(events.c.app_id, events.c.seq, events.c.at, events.c.realm_id, events.c.detail)
        for row in self._connection.execute(found.where(events.c.seq.in_(newest.group_by(events.c.app_id)))):
            self._last_rows[row.app_id] = _LastRow(row.seq, row.at, row.realm_id, _palette_detail(row.detail))

    def _compare(self, app: _AppRow, observation: CounterpartObservation) -> bool:
        """Add the rows for one observation. Return False if it is to be made again later."""
        last, seen_at = self._last_rows.get(app.id), int(observation.seen_at)
        before = last.detail.counterpart if last else NO_COUNTERPART
        after = counterparts.with_known_profile(observation.counterpart, before)
        if after == before:
            return True
        if last and not observation.is_confirmed and counterparts.looks_older(observation, last.detail):
            return False
        state = PaletteDetail(after, observation.seen_at)
        if last is None and (self._twin.started_at is None or observation.is_first):
            self._add(app, PALETTE_STATE, seen_at, Detail(palette=state))
            return True

        changes = counterparts.changes_between(before, after)
        not_before = last.at if last else self._twin.started_at or 0
        at = counterparts.time_of(changes, after, not_before, seen_at)
        unwatched_since = max(self._twin.watched_until or 0, not_before)
        if observation.follows_gap:
            transition = counterparts.last_transition(before, after)
            if not changes and transition and transition >= unwatched_since:
                at = min(at, transition)  # It changed and came back.
            if changes or (transition and transition >= unwatched_since):
                gap = PaletteDetail(after, observation.seen_at, min(unwatched_since, at))
                self._add(app, PALETTE_GAP, at, Detail(palette=gap))
        if changes:
            former_realm_id = last.realm_id if last and before.id not in (None, after.id) else None
            self._add(app, _CHANGED, at, Detail(changes=changes, palette=state), former_realm_id)
        elif after.profile != before.profile:  # It is known for the first time.
            self._add(app, PALETTE_STATE, at, Detail(palette=state))
        return True

    def _add(self, app: _AppRow, kind: int, at: int, detail: Detail, former_realm_id: int | None = None) -> None:
        """Add a row under the identity and the state that the app had at that time, or at its first.

        `former_realm_id` is where the app had the counterpart that it lost. Only that project's viewers may see which.
        """
        state = detail.palette
        assert state
        own = self._connection.execute(_STATE_AT, {"app_id": app.id, "at": at}).first()
        own = own or self._connection.execute(_FIRST_STATE, {"app_id": app.id}).one()
        if former_realm_id not in (None, own.realm_id):
            project = self._connection.scalar(select(realms.c.project).where(realms.c.id == former_realm_id))
            detail = replace(detail, earlier_project=project)
        seq, at = next(self._lock.seqs), max(at, own.at)
        key = event_key((app.plane, app.namespace, app.name, app.uid), kind, seq) if kind == _CHANGED else b""
        values = {"seq": seq, "key": key, "at": at, "kind": kind, "app_id": app.id, "detail": pack(detail)}
        self._rows.append(own._asdict() | values)
        self._last_rows[app.id] = _LastRow(seq, at, own.realm_id, state)


def read_gaps(connection: Connection, identity_set: IdentitySet, period: Period) -> list[tuple[str, int, int]]:
    """Return the plane, start and end of each gap in the period that one of the set's counterparts has."""
    found = (
        select(realms.c.plane, events.c.at, events.c.detail)
        .join_from(events, realms, realms.c.id == events.c.realm_id)
        .where(events.c.kind == PALETTE_GAP, during(events.c.at, Period(since=period.since)))
        .where(selected(connection, events, identity_set).is_(True))
    )
    gaps = [
        (plane, _palette_detail(detail).unwatched_since or 0, at) for plane, at, detail in connection.execute(found)
    ]
    return [(plane, since, until) for plane, since, until in gaps if period.overlaps(since, until)]


def read_readiness(connection: Connection, wanted: Sequence[PastApp]) -> list[bool | None]:
    """Return whether each app's counterpart was ready at its time. None if it had none, or that is not known."""
    found = select(events.c.app_id, events.c.at, events.c.seq, events.c.kind, events.c.detail).where(
        _IS_PALETTE, among(connection, events.c.app_id, {app.identity.app_id for app in wanted})
    )
    rows_by_app = defaultdict[int, list[_PackedRow]](list)
    for row in connection.execute(found.order_by(events.c.at, events.c.seq)):
        rows_by_app[row.app_id].append(_PackedRow._make(row))
    return [_readiness(app, rows_by_app[app.identity.app_id]) for app in wanted]


def _readiness(app: PastApp, rows: list[_PackedRow]) -> bool | None:
    # Within one second, only a Palette event has a known place among the counterpart's rows.
    count = bisect_right(rows, app.seconds, key=lambda row: row.at)
    for row in reversed(rows[:count]):
        if row.at < app.seconds:
            break
        if row.seq == app.event_seq:
            return _palette_detail(row.detail).counterpart.ready
    is_before_gap = count < len(rows) and rows[count].kind == PALETTE_GAP
    if not count or (is_before_gap and (_palette_detail(rows[count].detail).unwatched_since or 0) < app.seconds):
        return None
    return _palette_detail(rows[count - 1].detail).counterpart.ready
