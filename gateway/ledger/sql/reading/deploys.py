"""Reads deploys and the syncs around them, and restores them to the form that a live app gives."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, and_, select, true

from gateway.ledger.records import (
    RELEASE_ID,
    AnalysisStatus,
    Event,
    IdentitySet,
    Period,
    StoredDeploy,
    from_seconds,
    release_of,
)
from gateway.ledger.sql import tables
from gateway.ledger.sql.database import among
from gateway.ledger.sql.reading.events import EventQuery, matching_events
from gateway.ledger.sql.reading.identities import IDENTITY_COLUMNS, join_identity_details, to_identity
from gateway.ledger.sql.reading.selection import during, selected
from gateway.ledger.sql.tables import apps, blobs, deploys, events, subjects
from gateway.ledger.stored import Detail, StoredAttempt, StoredOperation, StoredResource, StoredSource, unpack
from gateway.model.application import App, Deploy
from gateway.model.application_wire import RawSyncedResource
from gateway.model.operation import Operation, pack_resources
from gateway.model.sources import PinnedSource

_WHOLE_DEPLOYS = select(deploys, events.c.detail, blobs.c.content, *IDENTITY_COLUMNS).select_from(
    join_identity_details(
        deploys.outerjoin(events, events.c.seq == deploys.c.seq)
        .outerjoin(blobs, and_(blobs.c.app_id == deploys.c.app_id, blobs.c.digest == deploys.c.sources))
        .outerjoin(subjects, subjects.c.id == deploys.c.subject_id)
    )
)


class DeployPlace(NamedTuple):
    """The values by which gitOpsDeploys sorts a deploy."""

    seq: int
    at: int
    sort_key: str


def read_deploy_places(
    connection: Connection, query: EventQuery, count: int, until_second: int | None, limit: int
) -> list[DeployPlace]:
    """Return the deploys of `until_second`, and at least the `limit` newest before it, in whole seconds."""
    matching = matching_events(connection, query, count)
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
    identity = to_identity(row[-len(IDENTITY_COLUMNS) :])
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


def _time(seconds: int | None) -> str | None:
    return None if seconds is None else from_seconds(seconds)


def _blobs(connection: Connection, keys: Collection[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
    found = select(blobs.c.app_id, blobs.c.digest, blobs.c.content).where(
        among(connection, blobs.c.app_id, {app_id for app_id, _ in keys}),
        among(connection, blobs.c.digest + 0, {digest for _, digest in keys}),
    )
    return {(app_id, digest): content for app_id, digest, content in connection.execute(found)}
