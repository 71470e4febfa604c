"""Reads the ledger. It checks no caller's rights: view.py does, and passes in an IdentitySet."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Row,
    Select,
    Table,
    and_,
    false,
    func,
    or_,
    select,
    true,
    tuple_,
)

from gateway.ledger.records import (
    PALETTE_KINDS,
    RELEASE_ID,
    UNWATCHED,
    AnalysisStatus,
    AppIdentity,
    Event,
    EventKind,
    IdentitySet,
    Metadata,
    PastApp,
    Period,
    ProjectKey,
    StoredDeploy,
    from_seconds,
    release_of,
)
from gateway.ledger.sql import tables
from gateway.ledger.sql.database import among
from gateway.ledger.sql.tables import DAY, apps, blobs, deploys, event_counts, events, realms, subjects
from gateway.ledger.stored import Detail, StoredAttempt, StoredOperation, StoredResource, StoredSource, storable, unpack
from gateway.model.application import App, Deploy, Destination
from gateway.model.application_wire import RawSyncedResource
from gateway.model.operation import Operation, pack_resources
from gateway.model.sources import PinnedSource

_COMMON_FROM = 20_000  # matches; with fewer, a page is found through the index on `realm_id` or `subject_id`
_IDENTITY_COLUMNS = (*subjects.c, apps.c.uid, *realms.c[1:])
_IDENTITY_APP = apps.c.id == subjects.c.app_id
_IDENTITY_PROJECT_KEY = realms.c.id == subjects.c.realm_id


class IdentityTerms(NamedTuple):
    """The terms of a scope that the database can decide. None matches any."""

    names: Collection[str] | None = None
    destination_namespaces: Collection[str] | None = None


class IdentityName(NamedTuple):
    id: int
    project_key_id: int
    name: str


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


class DeployPlace(NamedTuple):
    """The values by which gitOpsDeploys sorts a deploy."""

    seq: int
    at: int
    sort_key: str


class SyncChange(NamedTuple):
    plane: str
    namespace: str
    name: str
    uid: str
    sync: str | None
    at: int


def read_project_keys(connection: Connection) -> dict[int, ProjectKey]:
    return {row[0]: ProjectKey(*row) for row in connection.execute(select(realms))}


def _identity_conditions(
    connection: Connection, project_key_ids: Collection[int], terms: IdentityTerms
) -> list[ColumnElement[bool]]:
    def one_of(column: ColumnElement[Any], texts: Iterable[str]) -> ColumnElement[bool]:
        return among(connection, column, [storable(text) for text in texts])

    conditions = [among(connection, subjects.c.realm_id, project_key_ids)]
    if terms.names is not None:
        conditions.append(one_of(subjects.c.name, terms.names))
    if terms.destination_namespaces is not None:
        conditions.append(one_of(subjects.c.destination_namespace, terms.destination_namespaces))
    return conditions


def find_identity_names(
    connection: Connection, project_key_ids: Collection[int], terms: IdentityTerms
) -> list[IdentityName]:
    conditions = _identity_conditions(connection, project_key_ids, terms)
    found = select(subjects.c.id, subjects.c.realm_id, subjects.c.name).where(*conditions)
    return list(map(IdentityName._make, connection.execute(found)))


def find_identities(
    connection: Connection, project_key_ids: Collection[int], terms: IdentityTerms
) -> list[AppIdentity]:
    conditions = _identity_conditions(connection, project_key_ids, terms)
    return list(_identities(connection, *conditions).values())


def read_identities(connection: Connection, ids: Collection[int]) -> dict[int, AppIdentity]:
    return _identities(connection, among(connection, subjects.c.id, ids))


def _identities(connection: Connection, *conditions: ColumnElement[bool]) -> dict[int, AppIdentity]:
    found = select(*_IDENTITY_COLUMNS).select_from(_join_identity_details(subjects)).where(*conditions)
    return {row[0]: _identity(row) for row in connection.execute(found)}


def _join_identity_details(rows: FromClause) -> FromClause:
    """Add the other tables of `_IDENTITY_COLUMNS` to rows of `subjects`. An inner join would hide a damaged row."""
    return rows.outerjoin(apps, _IDENTITY_APP).outerjoin(realms, _IDENTITY_PROJECT_KEY)


def _identity(columns: Sequence[Any]) -> AppIdentity:
    id, app_id, project_key_id, name, server, cluster, namespace, metadata, uid, *key_columns = columns
    if uid is None or key_columns[0] is None:
        raise LookupError(f"the ledger is damaged: the subject {id} has no app or no realm")
    destination = Destination(server, cluster, namespace)
    project_key = ProjectKey(project_key_id, *key_columns)
    return AppIdentity(id, app_id, project_key, name, uid or None, destination, unpack(metadata, Metadata))


def selected(connection: Connection, table: Table, identity_set: IdentitySet) -> ColumnElement[bool]:
    """Match the set's rows in a table that has `realm_id` and `subject_id`."""
    if identity_set.everything:
        newest_id = identity_set.newest_project_key_id
        return true() if newest_id is None else table.c.realm_id + 0 <= newest_id
    choices = []
    if identity_set.project_key_ids:
        in_projects = among(connection, table.c.realm_id, identity_set.project_key_ids)
        if identity_set.excluded_ids:
            in_projects &= table.c.subject_id.not_in(
                select(subjects.c.id).where(among(connection, subjects.c.id, identity_set.excluded_ids))
            )
        choices.append(in_projects)
    if identity_set.identity_ids:
        choices.append(among(connection, table.c.subject_id, identity_set.identity_ids))
    return or_(false(), *choices)


def during(at: ColumnElement[int], period: Period) -> ColumnElement[bool]:
    return and_(
        true() if period.since is None else at >= period.since, true() if period.until is None else at < period.until
    )


# Events


class EventQuery(NamedTuple):
    identity_set: IdentitySet
    kinds: Collection[EventKind]
    period: Period
    condition: ColumnElement[bool] | None = None  # a further one, on `events`


def _matching(connection: Connection, query: EventQuery, count: int) -> ColumnElement[bool]:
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
        return connection.execute(select(func.count()).where(_matching(connection, query, 0))).scalar_one()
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
    matching = _matching(connection, query, count)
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


def read_operations(connection: Connection, wanted: list[tuple[int, StoredOperation]]) -> list[Operation]:
    """Restore operations, each given with the id of its app."""
    contents = _blobs(connection, {(app_id, stored.resources) for app_id, stored in wanted if stored.resources})
    operations = []
    for app_id, stored in wanted:
        resources = unpack(contents[app_id, stored.resources], list[StoredResource]) if stored.resources else []
        raw = [
            RawSyncedResource(
                kind=each.kind,
                name=each.name,
                group=each.group,
                namespace=each.namespace,
                status="SyncFailed" if each.failed else None,
                message=each.message,
                hook_type=each.hook_type,
                images=stored.images.get(position),
            )
            for position, each in enumerate(resources)
        ]
        operation = Operation(
            phase=stored.phase,
            message=stored.message,
            started_at=_time(stored.started_at),
            finished_at=_time(stored.finished_at),
            revision=stored.revision,
            dry_run=stored.dry_run,
            partial=stored.partial,
            automated=stored.automated,
            initiated_by=stored.initiated_by,
            retry_count=stored.retry_count,
            packed_resources=pack_resources(raw),
        )
        operations.append(operation)
    return operations


def _time(seconds: int | None) -> str | None:
    return None if seconds is None else from_seconds(seconds)


def _blobs(connection: Connection, keys: Collection[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
    found = select(blobs.c.app_id, blobs.c.digest, blobs.c.content).where(
        among(connection, blobs.c.app_id, {app_id for app_id, _ in keys}),
        among(connection, blobs.c.digest + 0, {digest for _, digest in keys}),
    )
    return {(app_id, digest): content for app_id, digest, content in connection.execute(found)}


# Apps at a time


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


# Deploys

_WHOLE_DEPLOYS = select(deploys, events.c.detail, blobs.c.content, *_IDENTITY_COLUMNS).select_from(
    _join_identity_details(
        deploys.outerjoin(events, events.c.seq == deploys.c.seq)
        .outerjoin(blobs, and_(blobs.c.app_id == deploys.c.app_id, blobs.c.digest == deploys.c.sources))
        .outerjoin(subjects, subjects.c.id == deploys.c.subject_id)
    )
)


def read_deploy_places(
    connection: Connection, query: EventQuery, count: int, until_second: int | None, limit: int
) -> list[DeployPlace]:
    """Return the deploys of `until_second`, and at least the `limit` newest before it, in whole seconds."""
    matching = _matching(connection, query, count)
    before = true() if until_second is None else events.c.at < until_second
    newest = select(events.c.at).where(matching, before).order_by(events.c.at.desc()).offset(limit).limit(1)
    last_second = connection.scalar(newest)
    seconds = Period(last_second, None if until_second is None else until_second + 1)
    rows = connection.execute(select(events.c.seq).where(matching, during(events.c.at, seconds)))
    place = (deploys.c.at, apps.c.plane, apps.c.namespace, apps.c.name)
    found = (
        select(deploys.c.seq, deploys.c.app_id, deploys.c.deploy_id, *place)
        .join(apps, apps.c.id == deploys.c.app_id)
        .where(among(connection, deploys.c.seq, rows.scalars().all()))
        .order_by(deploys.c.app_id.desc())
    )
    places: list[DeployPlace] = []
    newest_app_ids: dict[tuple[int, str], int] = {}
    for seq, app_id, deploy_id, at, plane, namespace, name in connection.execute(found):
        app = f"{plane}\0{namespace}\0{name}"
        # Deploy ids start again when an app is created again, so in one second the earlier app's must sort last.
        age = newest_app_ids.setdefault((at, app), app_id) - app_id
        earlier_app = f"~{age:019d}" if age else ""
        places.append(DeployPlace(seq, at, f"{app}\0{earlier_app}{2**31 - deploy_id:010d}"))
    return places


def read_deploys(connection: Connection, seqs: Collection[int]) -> dict[int, StoredDeploy]:
    """Return the deploys by seq. Those that retention has removed are left out."""
    rows = connection.execute(_WHOLE_DEPLOYS.where(among(connection, deploys.c.seq, seqs)))
    return {row.seq: _stored_deploy(row) for row in rows}


def find_deploy_seq(connection: Connection, app: App, deploy_id: int) -> int | None:
    found = (
        select(deploys.c.seq, apps.c.uid)
        .join(apps, apps.c.id == deploys.c.app_id)
        .where(apps.c.plane == app.plane, apps.c.namespace == app.namespace, apps.c.name == app.name)
        .where(deploys.c.deploy_id == deploy_id)
        .order_by(deploys.c.seq.desc())
    )
    return next((seq for seq, uid in connection.execute(found).all() if (uid or None) == app.uid), None)


def _stored_deploy(row: Row[Any]) -> StoredDeploy:
    sources = [source.restore() for source in unpack(row.content, list[StoredSource])]
    revisions = unpack(row.revisions, list[str | None]) if row.revisions else [row.revision]
    deploy = Deploy(
        deploy_id=row.deploy_id,
        revision=row.revision,
        started_at=_time(row.started_at),
        deployed_at=_time(row.deployed_at),
        automated=row.automated,
        initiated_by=row.initiated_by,
        rollback_of=None if row.rollback_of == RELEASE_ID else row.rollback_of,
        sources=tuple(map(PinnedSource, sources, revisions)),
    )
    identity = _identity(row[-len(_IDENTITY_COLUMNS) :])
    images = None if row.deploy_id == RELEASE_ID else _images(row.detail)  # A partial sync reports only some objects.
    return StoredDeploy(row.seq, row.at, identity, deploy, row.previous_seq, row.secrets, images)


def read_standing_deploys(connection: Connection, release_seqs: Collection[int]) -> dict[int, int]:
    """Find the last deploy before each release, if all releases since then are judged to have changed nothing."""
    judgements = tables.judgements
    last_deploy = (
        select(deploys.c.seq)
        .where(deploys.c.app_id == judgements.c.app_id, deploys.c.seq < judgements.c.seq)
        .where(deploys.c.deploy_id != RELEASE_ID)
        .order_by(deploys.c.seq.desc())
        .limit(1)
        .scalar_subquery()
    )
    found = select(judgements.c.seq, judgements.c.change_seq, last_deploy).where(
        among(connection, judgements.c.seq, release_seqs), judgements.c.verdict == AnalysisStatus.NO_CHANGE.value
    )
    return {seq: last for seq, change, last in connection.execute(found) if change and last and change <= last}


def read_attempts(connection: Connection, wanted: Sequence[tuple[Event, StoredAttempt]]) -> list[StoredDeploy]:
    """Restore the state that each event's sync tried to apply, in the form of a release."""
    keys = [(event.past_app.identity.app_id, attempt.sources) for event, attempt in wanted]
    contents = _blobs(connection, keys)
    found = []
    for key, (event, attempt) in zip(keys, wanted, strict=True):
        sources = [source.restore() for source in unpack(contents[key], list[StoredSource])]
        release = release_of(tuple(map(PinnedSource, sources, attempt.revisions)))
        identity = event.past_app.identity
        found.append(
            StoredDeploy(event.seq, event.seconds, identity, release, attempt.previous_seq, attempt.secrets, None)
        )
    return found


def read_images(
    connection: Connection, wanted: Sequence[tuple[App, Deploy]]
) -> dict[tuple[str, Deploy], tuple[str, ...]]:
    found = (
        select(apps.c.plane, apps.c.uid, deploys.c.deploy_id, deploys.c.deployed_at, events.c.detail)
        .join(deploys, deploys.c.app_id == apps.c.id)
        .join(events, events.c.seq == deploys.c.seq)
        .where(
            among(connection, apps.c.name, {app.name for app, _ in wanted}),
            among(connection, deploys.c.deploy_id, {deploy.deploy_id for _, deploy in wanted}),
            events.c.detail.is_not(None),
        )
        .order_by(apps.c.id)  # If two clusters of one name have the uid, the newer counts.
    )
    details = {(plane, uid, id, _time(at)): detail for plane, uid, id, at, detail in connection.execute(found)}
    return {
        (app.id, deploy): images
        for app, deploy in wanted
        if (images := _images(details.get((app.plane, app.uid, deploy.deploy_id, deploy.deployed_at))))
    }


def _images(detail: bytes | None) -> tuple[str, ...] | None:
    operation = unpack(detail, Detail).operation if detail else None
    return tuple(sorted({image for each in operation.images.values() for image in each})) if operation else None


def lacks_deploys(connection: Connection, identity_set: IdentitySet, period: Period) -> bool:
    """Tell whether a selected app is known to have had deploys in the period that the ledger does not hold."""
    missing = tables.missing_deploys
    found = select(missing.c.id).where(
        selected(connection, missing, identity_set),
        during(missing.c.until, Period(since=period.since)),
        during(missing.c.since, Period(until=period.until)),
    )
    return connection.scalar(found.limit(1)) is not None
