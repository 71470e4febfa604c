"""Adds up a report's rows from the ledger. It runs in one of the ledger's threads."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from sqlalchemy import Connection

from gateway.delivery.failures import Failures
from gateway.delivery.grouping import MAX_ROWS, Groups, Intervals, too_many_rows
from gateway.delivery.records import DeliveryMetrics, Durations, Rules
from gateway.delivery.sql import figures
from gateway.ledger.records import IdentitySet, Period, from_seconds
from gateway.ledger.sql.reading import read_identities, read_project_keys
from gateway.ledger.sql.tables import DAY

# Takes the ids of a realm and of a set of repositories, and says whether the caller may not see those from there.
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
    is_hidden: IsHidden | None,
) -> list[DeliveryMetrics]:
    """Return a row for each interval of each group that had a deploy or a failed sync, by group and then by time."""
    since, until = intervals.since, intervals.until
    period = Period(since, until)
    detail = figures.Detail(groups.of_identity is not None, intervals.is_divided, is_hidden is not None)
    sums = list(figures.sum_deploys(connection, identity_set, period, detail))
    failed_syncs = figures.read_failed_syncs(connection, identity_set, period)
    signs = figures.read_signs(connection, figures.apps_of(connection, identity_set), since, until, rules)
    failures = Failures(
        signs, rules, lambda each: bool(is_hidden and is_hidden(each.project_key_id, each.repositories))
    )

    identity_ids = {each.identity_id or 0 for each in sums} | {each.identity_id for each in failed_syncs}
    names = _group_names(connection, groups, identity_ids)
    tallies: defaultdict[tuple[str | None, int], _Tally] = defaultdict(_Tally)

    def tally(project_key_id: int, identity_id: int | None, at: int) -> _Tally:
        group = names.get(identity_id or project_key_id if detail.by_identity else project_key_id)
        return tallies[group, intervals.position(at) if detail.by_day else 0]

    for each in sums:
        hidden = is_hidden and is_hidden(each.project_key_id, each.repositories)
        if hidden or each.total > each.unchanged:
            row = tally(each.project_key_id, each.identity_id, since if each.day is None else each.day * DAY)
            row.deploys += each.total if hidden else each.total - each.unchanged
            row.unjudged += each.total if hidden else each.unjudged
            row.lead_times += () if hidden else each.lead_times
    for sync in failed_syncs:
        tally(*sync).failed_syncs += 1
    is_selected = _membership(identity_set)
    for failure in failures.failed.values():
        deploy, recovery_seconds = failure.deploy, failure.recovery_seconds
        if since <= deploy.at < until and is_selected(deploy.project_key_id, deploy.identity_id):
            row = tally(deploy.project_key_id, deploy.identity_id, deploy.at)
            row.failed += 1
            row.recovery_times += () if recovery_seconds is None else (recovery_seconds,)
    for deploy in failures.rework.values():
        if since <= deploy.at < until and is_selected(deploy.project_key_id, deploy.identity_id):
            tally(deploy.project_key_id, deploy.identity_id, deploy.at).rework += 1

    found = {group for group, _ in tallies} if any(groups) else {None}
    if len(found) * len(intervals.starts) > MAX_ROWS:
        raise too_many_rows()
    return [
        _row(group, start, end, tallies[group, position])
        for group in sorted(found, key=lambda group: (group is None, group))
        for position, (start, end) in enumerate(zip(intervals.starts, intervals.ends, strict=True))
    ]


def _group_names(connection: Connection, groups: Groups, identity_ids: Collection[int]) -> dict[int, str | None]:
    """Return the group of each subject or of each realm, whichever decides it."""
    if groups.of_identity:
        return {id: groups.of_identity(identity) for id, identity in read_identities(connection, identity_ids).items()}
    if groups.of_project_key:
        return {id: groups.of_project_key(project_key) for id, project_key in read_project_keys(connection).items()}
    return {}


def _membership(identity_set: IdentitySet) -> Callable[[int, int], bool]:
    project_keys, identities, excluded = (
        set(identity_set.project_key_ids),
        set(identity_set.identity_ids),
        set(identity_set.excluded),
    )

    def is_selected(project_key_id: int, identity_id: int) -> bool:
        return (
            identity_set.everything
            or identity_id in identities
            or (project_key_id in project_keys and identity_id not in excluded)
        )

    return is_selected


def _row(group: str | None, since: int, until: int, tally: _Tally) -> DeliveryMetrics:
    return DeliveryMetrics(
        group=group,
        since=from_seconds(since),
        until=from_seconds(until),
        deploys=tally.deploys,
        deploys_per_day=tally.deploys * DAY / (until - since),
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
    return ordered[position] + (ordered[position + 1] - ordered[position]) * rest / 100 if rest else ordered[position]
