"""Adds up a report's rows from the ledger. It runs in one of the ledger's threads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from gateway.delivery.failures import AnalyzedDeploy, Failures
from gateway.delivery.grouping import MAX_ROWS, Groups, Intervals, too_many_rows
from gateway.delivery.known_days import KnownDays
from gateway.delivery.records import DeliveryMetrics, Durations, Rules
from gateway.delivery.sql import figures
from gateway.delivery.sql.known_times import KnownApp, Watch, read_known_apps
from gateway.ledger.records import IdentitySet, Period, from_seconds
from gateway.ledger.sql.reading.identities import read_identities, read_project_keys
from gateway.ledger.sql.tables import DAY

# Takes a project key's id and the digest of a set of repositories. Tells whether the caller may not see those there.
IsHidden = Callable[[int, int | None], bool]


@dataclass(slots=True)
class _Tally:
    deploys: int = 0
    unjudged: int = 0
    failed: int = 0
    rework: int = 0
    failed_syncs: int = 0
    lead_times: list[int] = field(default_factory=list)
    recovery_times: list[int] = field(default_factory=list)


def read_report(
    connection: Connection,
    identity_set: IdentitySet,
    groups: Groups,
    intervals: Intervals,
    rules: Rules,
    watch: Watch,
    is_hidden: IsHidden | None,
) -> list[DeliveryMetrics]:
    """Return a row for each interval of each group that had a deploy or a failed sync, by group and then by time."""
    since, until = intervals.since, intervals.until
    period = Period(since, until)
    detail = figures.Detail(
        by_identity=groups.of_identity is not None, by_day=intervals.is_divided, by_repositories=is_hidden is not None
    )

    def hides(deploys: AnalyzedDeploy | figures.DeploySum) -> bool:
        return is_hidden is not None and is_hidden(deploys.project_key_id, deploys.repositories)

    sums = list(figures.sum_deploys(connection, identity_set, period, detail))
    failed_syncs = figures.read_failed_syncs(connection, identity_set, period)
    app_ids = figures.apps_of(connection, identity_set)
    evidence = figures.read_failure_evidence(connection, app_ids, since, until, rules)
    failures = Failures(evidence, rules, hides)

    known_apps = read_known_apps(connection, identity_set, since, until, watch, uses_analyses=is_hidden is None)

    identity_ids = {each.identity_id or 0 for rows in (sums, failed_syncs, known_apps) for each in rows}
    names = _group_names(connection, groups, identity_ids)
    tallies: defaultdict[tuple[str | None, int], _Tally] = defaultdict(_Tally)

    def group_of(project_key_id: int, identity_id: int | None) -> str | None:
        return names.get(identity_id if detail.by_identity and identity_id else project_key_id)

    def tally(project_key_id: int, identity_id: int | None, at: int) -> _Tally:
        position = intervals.position(at) if detail.by_day else 0
        return tallies[group_of(project_key_id, identity_id), position]

    for each in sums:
        at = since if each.day is None else each.day * DAY
        if hides(each):  # Their analyses are not used, so every one counts as a deploy, and as unjudged.
            row = tally(each.project_key_id, each.identity_id, at)
            row.deploys += each.total
            row.unjudged += each.total
        elif each.total > each.unchanged:
            row = tally(each.project_key_id, each.identity_id, at)
            row.deploys += each.total - each.unchanged
            row.unjudged += each.unjudged
            row.lead_times += each.lead_times
    for sync in failed_syncs:
        tally(*sync).failed_syncs += 1
    is_selected = _membership(identity_set)
    for failure in failures.failed.values():
        deploy = failure.deploy
        if since <= deploy.at < until and is_selected(deploy):
            row = tally(deploy.project_key_id, deploy.identity_id, deploy.at)
            row.failed += 1
            if failure.recovery_seconds is not None:
                row.recovery_times.append(failure.recovery_seconds)
    for deploy in failures.rework.values():
        if since <= deploy.at < until and is_selected(deploy):
            tally(deploy.project_key_id, deploy.identity_id, deploy.at).rework += 1

    found = {group for group, _ in tallies} if any(groups) else {None}
    if len(found) * len(intervals.starts) > MAX_ROWS:
        raise too_many_rows()
    apps_by_group: defaultdict[str | None, list[KnownApp]] = defaultdict(list)
    for app in known_apps:
        apps_by_group[group_of(app.project_key_id, app.identity_id)].append(app)
    known_days = {group: _known_days(apps_by_group[group], intervals, watch) for group in found}
    return [
        _row(group, start, end, known_days[group][position], tallies[group, position])
        for group in sorted(found, key=lambda group: (group is None, group))
        for position, (start, end) in enumerate(zip(intervals.starts, intervals.ends, strict=True))
    ]


def _known_days(apps: list[KnownApp], intervals: Intervals, watch: Watch) -> Sequence[float]:
    known = KnownDays(intervals)
    for app in apps:
        known.add(app.deploys, app.unknown)
    if not apps:
        stopped_at = min(watch.stopped_at.values(), default=intervals.until)
        known.add(0, [(intervals.since, watch.since), (stopped_at, intervals.until)])
    return known.by_interval()


def _group_names(connection: Connection, groups: Groups, identity_ids: Collection[int]) -> dict[int, str | None]:
    """Return the group of each identity or of each project key, whichever the report is grouped by."""
    if groups.of_identity:
        return {id: groups.of_identity(identity) for id, identity in read_identities(connection, identity_ids).items()}
    if groups.of_project_key:
        return {id: groups.of_project_key(project_key) for id, project_key in read_project_keys(connection).items()}
    return {}


def _membership(identity_set: IdentitySet) -> Callable[[AnalyzedDeploy], bool]:
    project_key_ids = set(identity_set.project_key_ids)
    identity_ids = set(identity_set.identity_ids)
    excluded_ids = set(identity_set.excluded_ids)

    def is_selected(deploy: AnalyzedDeploy) -> bool:
        if identity_set.everything or deploy.identity_id in identity_ids:
            return True
        return deploy.project_key_id in project_key_ids and deploy.identity_id not in excluded_ids

    return is_selected


def _row(group: str | None, since: int, until: int, known_days: float, tally: _Tally) -> DeliveryMetrics:
    return DeliveryMetrics(
        group=group,
        since=from_seconds(since),
        until=from_seconds(until),
        deploys=tally.deploys,
        known_days=known_days,
        deploys_per_day=tally.deploys / known_days if known_days else 0,
        lead_time=_durations(tally.lead_times),
        failed_deploys=tally.failed,
        change_fail_rate=tally.failed / tally.deploys if tally.deploys else None,
        recovery_time=_durations(tally.recovery_times),
        rework_rate=tally.rework / tally.deploys if tally.deploys else None,
        failed_syncs=tally.failed_syncs,
        unjudged=tally.unjudged,
    )


def _durations(seconds: list[int]) -> Durations:
    seconds.sort()
    return Durations(len(seconds), _percentile(seconds, 50), _percentile(seconds, 90))


def _percentile(ordered: list[int], percent: int) -> float | None:
    """Interpolate between the two nearest values, as SQL's `percentile_cont` does."""
    if not ordered:
        return None
    position, rest = divmod((len(ordered) - 1) * percent, 100)
    if not rest:
        return ordered[position]
    lower, upper = ordered[position], ordered[position + 1]
    return lower + (upper - lower) * rest / 100
