"""Reads the rows from which outcomes and delivery metrics are worked out. It checks no caller's rights."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, FromClause, and_, func, null, select, true

from gateway.delivery.failures import AnalyzedDeploy, Degradation, FailureEvidence, Rollout, Undo
from gateway.delivery.records import Rules
from gateway.ledger.records import AnalysisStatus, EventKind, IdentitySet, Period, from_seconds
from gateway.ledger.sql.database import among
from gateway.ledger.sql.reading.selection import during, selected
from gateway.ledger.sql.tables import (
    DAY,
    apps,
    degradations,
    deploys,
    events,
    judgements,
    realms,
    repository_sets,
    rollouts,
    streams,
    subjects,
)
from gateway.ledger.stored import unpack
from gateway.model.application import App, Deploy

_NUMBERS = msgspec.json.Decoder(list[int])
_DEPLOY_COLUMNS = ("seq", "at", "realm_id", "subject_id", "verdict", "repositories")  # AnalyzedDeploy's fields
_WIDTH = len(_DEPLOY_COLUMNS)


class Detail(NamedTuple):
    """The columns by which deploys are grouped for summing, besides the project key."""

    by_identity: bool
    by_day: bool
    by_repositories: bool


class DeploySum(NamedTuple):
    project_key_id: int
    identity_id: int | None
    day: int | None
    repositories: int | None
    total: int
    unchanged: int
    unjudged: int
    lead_times: list[int]


class FailedSyncs(NamedTuple):
    project_key_id: int
    identity_id: int
    at: int


class RepositorySet(NamedTuple):
    project_key_id: int
    digest: int
    urls: list[str]


def sum_deploys(
    connection: Connection, identity_set: IdentitySet, period: Period, detail: Detail
) -> Iterator[DeploySum]:
    """Have the database sum the deploys and join their lead times into a text, so that no row is made for each."""
    status = judgements.c.verdict
    optional = (judgements.c.subject_id, judgements.c.at // DAY, judgements.c.repositories)
    keys = [column.label(f"key{n}") if detail[n] else null() for n, column in enumerate(optional)]
    sums = select(
        judgements.c.realm_id,
        *keys,
        func.count(),
        func.count().filter(status == AnalysisStatus.NO_CHANGE.value),
        func.count().filter(status <= AnalysisStatus.UNREADABLE.value),
        func.aggregate_strings(judgements.c.lead_times, ","),
    ).where(in_period(connection, identity_set, period))
    groups = [key for key, is_wanted in zip(keys, detail, strict=True) if is_wanted]
    for *counts, lead_times in connection.execute(sums.group_by(judgements.c.realm_id, *groups)):
        yield DeploySum._make((*counts, _NUMBERS.decode(f"[{lead_times or ''}]")))


def in_period(connection: Connection, identity_set: IdentitySet, period: Period) -> ColumnElement[bool]:
    """Match the set's rows of `judgements` in the period."""
    return and_(
        among(connection, judgements.c.realm_id, _project_key_ids(connection, identity_set)),
        during(judgements.c.at, period),
        selected(connection, judgements, identity_set).is_(true()),
    )


def _project_key_ids(connection: Connection, identity_set: IdentitySet) -> Collection[int]:
    """List the set's project keys. Analyses are stored by project key and time, so a query must name the keys."""
    if identity_set.everything:
        return connection.scalars(select(realms.c.id)).all()
    of_identities = (
        select(subjects.c.realm_id).where(among(connection, subjects.c.id, identity_set.identity_ids)).distinct()
    )
    return {*identity_set.project_key_ids, *connection.scalars(of_identities)}


def read_failed_syncs(connection: Connection, identity_set: IdentitySet, period: Period) -> list[FailedSyncs]:
    found = select(events.c.realm_id, events.c.subject_id, events.c.at).where(
        events.c.kind == EventKind.SYNC_FAILED.value,
        during(events.c.at, period),
        selected(connection, events, identity_set).is_(true()),
    )
    return list(map(FailedSyncs._make, connection.execute(found)))


def read_repository_sets(connection: Connection) -> list[RepositorySet]:
    rows = connection.execute(select(repository_sets))
    return [RepositorySet(project_key_id, digest, unpack(urls, list[str])) for project_key_id, digest, urls in rows]


def _deploy_columns(table: FromClause) -> list[ColumnElement[Any]]:
    return [table.c[name] for name in _DEPLOY_COLUMNS]


def apps_of(connection: Connection, identity_set: IdentitySet) -> Collection[int] | None:
    """Return the ids of the apps that were ever in the set, or None for all."""
    if identity_set.everything:
        return None
    chosen = among(connection, subjects.c.realm_id, identity_set.project_key_ids)
    chosen |= among(connection, subjects.c.id, identity_set.identity_ids)
    return connection.scalars(select(subjects.c.app_id).where(chosen).distinct()).all()


def read_failure_evidence(
    connection: Connection, app_ids: Collection[int] | None, since: int, until: int, rules: Rules
) -> FailureEvidence:
    """Read the degradations, rollouts and undoing deploys that can affect these apps' deploys in the period."""

    def of_apps(column: ColumnElement[int]) -> ColumnElement[bool]:
        return true() if app_ids is None else among(connection, column, app_ids)

    change = judgements.alias()
    spans = (
        select(degradations.c.seq, degradations.c.app_id, degradations.c.at, degradations.c.healthy_at)
        .add_columns(*_deploy_columns(judgements), *_deploy_columns(change))
        .outerjoin_from(degradations, judgements, judgements.c.seq == degradations.c.deploy_seq)
        .outerjoin(change, change.c.seq == judgements.c.change_seq)
        # A deploy of the period may have started before it, while the app was still Degraded.
        .where(of_apps(degradations.c.app_id), func.coalesce(degradations.c.healthy_at, since) >= since - DAY)
        .order_by(degradations.c.seq)
    )
    found_degradations = []
    for seq, app_id, at, healthy_at, *columns in connection.execute(spans):
        last, last_change = columns[:_WIDTH], columns[_WIDTH:]
        if last[0]:  # Retention may have removed the deploy.
            changing = AnalyzedDeploy(*last_change) if last_change[0] else None
            found_degradations.append(Degradation(seq, app_id, at, healthy_at, AnalyzedDeploy(*last), changing))

    undone = judgements.alias()
    undoing = (
        select(*_deploy_columns(judgements), *_deploy_columns(undone))
        .join_from(judgements, undone, undone.c.seq == judgements.c.undoes_seq)
        .where(judgements.c.undoes_seq.is_not(None), of_apps(judgements.c.app_id))
        .where(during(judgements.c.at, Period(since, until + rules.undo_seconds)))
        .order_by(judgements.c.at)
    )
    undos = [Undo(AnalyzedDeploy(*row[:_WIDTH]), AnalyzedDeploy(*row[_WIDTH:])) for row in connection.execute(undoing)]

    while_degraded = select(judgements.c.degradation_seq, *_deploy_columns(judgements)).where(
        judgements.c.degradation_seq.is_not(None),
        of_apps(judgements.c.app_id),
        during(judgements.c.at, Period(since, until)),
    )
    repairs = [(row[0], AnalyzedDeploy(*row[1:])) for row in connection.execute(while_degraded)]
    long = _read_rollouts(connection, of_apps(rollouts.c.app_id + 0), since, rules)
    made_during = _read_made_during(connection, [rollout.seq for rollout in long], Period(since, until))
    return FailureEvidence(found_degradations, undos, repairs, long, made_during)


def _read_rollouts(connection: Connection, of_apps: ColumnElement[bool], since: int, rules: Rules) -> list[Rollout]:
    """Read those that still last or were long, oldest first. Nearly every deploy has a short one."""
    change = judgements.alias()
    found = (
        select(rollouts.c.seq, rollouts.c.at, rollouts.c.seconds, rollouts.c.healthy_at)
        .add_columns(apps.c.ended_at, streams.c.watched_until, *_deploy_columns(judgements), *_deploy_columns(change))
        .outerjoin_from(rollouts, judgements, judgements.c.seq == rollouts.c.deploy_seq)
        .outerjoin(change, change.c.seq == judgements.c.change_seq)
        .outerjoin(apps, apps.c.id == rollouts.c.app_id)
        .outerjoin(streams, streams.c.id == apps.c.stream_id)
        .where(of_apps, func.coalesce(rollouts.c.healthy_at, since) >= since - DAY)
    )
    lengths = (rollouts.c.seconds.is_(None), rollouts.c.seconds > rules.settle_seconds)
    rows = [row for length in lengths for row in connection.execute(found.where(length))]
    long = []
    for seq, at, seconds, healthy_at, deleted_at, watched_until, *columns in sorted(rows, key=lambda row: row[0]):
        last, last_change = columns[:_WIDTH], columns[_WIDTH:]
        if last[0]:  # The app had no deploy yet, or retention has removed it.
            ended_at = deleted_at if seconds is None else at + seconds
            changing = AnalyzedDeploy(*last_change) if last_change[0] else None
            lasted_until = ended_at or watched_until or at
            long.append(Rollout(seq, at, lasted_until, bool(ended_at), healthy_at, AnalyzedDeploy(*last), changing))
    return long


def _read_made_during(
    connection: Connection, rollout_seqs: Collection[int], period: Period
) -> list[tuple[int, AnalyzedDeploy]]:
    """Read the period's deploys whose sync started during one of these rollouts, each with the rollout's seq."""
    started = func.coalesce(deploys.c.started_at, deploys.c.at)
    is_later = (deploys.c.app_id == rollouts.c.app_id) & (deploys.c.seq > rollouts.c.deploy_seq)
    found = (
        select(rollouts.c.seq, *_deploy_columns(judgements))
        .join_from(rollouts, deploys, is_later)
        .join(judgements, judgements.c.seq == deploys.c.seq)
        .where(among(connection, rollouts.c.seq, rollout_seqs), during(deploys.c.at, period))
        .where(started > rollouts.c.at, started <= func.coalesce(rollouts.c.at + rollouts.c.seconds, started))
    )
    return [(row[0], AnalyzedDeploy(*row[1:])) for row in connection.execute(found)] if rollout_seqs else []


def find_analyzed(
    connection: Connection, wanted: Sequence[tuple[App, Deploy]]
) -> list[tuple[int, AnalyzedDeploy] | None]:
    """Find each deploy in the ledger, with the id of its app there."""
    found = (
        select(apps.c.id, apps.c.plane, apps.c.namespace, apps.c.name, apps.c.uid)
        .add_columns(deploys.c.deploy_id, deploys.c.deployed_at, *_deploy_columns(judgements))
        .join_from(apps, deploys, deploys.c.app_id == apps.c.id)
        .join(judgements, judgements.c.seq == deploys.c.seq)
        .where(
            among(connection, apps.c.name, {app.name for app, _ in wanted}),
            among(connection, deploys.c.deploy_id, {deploy.deploy_id for _, deploy in wanted}),
        )
        .order_by(apps.c.id)  # If two clusters of one name have the uid, the newer counts.
    )
    by_deploy = {}
    for app_id, plane, namespace, name, uid, deploy_id, seconds, *columns in connection.execute(found):
        deployed_at = seconds and from_seconds(seconds)
        by_deploy[plane, namespace, name, uid, deploy_id, deployed_at] = (app_id, AnalyzedDeploy(*columns))
    return [
        by_deploy.get((app.plane, app.namespace, app.name, app.uid or "", deploy.deploy_id, deploy.deployed_at))
        for app, deploy in wanted
    ]


def read_waiting(connection: Connection, found: Sequence[tuple[int, AnalyzedDeploy]]) -> dict[int, int]:
    """Return, by app id, the time of the first deploy from the oldest of these on that has not been analyzed yet."""
    oldest = min((deploy.seq for _, deploy in found), default=0)
    waiting = (
        select(deploys.c.app_id, func.min(deploys.c.at))
        .join(judgements, judgements.c.seq == deploys.c.seq)
        .where(among(connection, deploys.c.app_id, {app_id for app_id, _ in found}), deploys.c.seq >= oldest)
        .where(judgements.c.verdict == AnalysisStatus.WAITING.value)
    )
    return dict(connection.execute(waiting.group_by(deploys.c.app_id)).all())


def read_unhealthy_times(connection: Connection, app_ids: Collection[int], since: int) -> list[tuple[int, Period]]:
    """Read, each with its app's id, the times from turning Degraded or Progressing until being Healthy again."""
    # A rollout also ends when the app is Suspended.
    ends = ((degradations, degradations.c.healthy_at), (rollouts, rollouts.c.at + rollouts.c.seconds))
    found = (
        select(table.c.app_id, table.c.at, end).where(
            among(connection, table.c.app_id, app_ids), func.coalesce(end, since) >= since
        )
        for table, end in ends
    )
    return [(app_id, Period(at, end)) for each in found for app_id, at, end in connection.execute(each)]
