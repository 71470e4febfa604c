"""Adds up a report's rows from the ledger. It runs in one of the ledger's threads."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from sqlalchemy import Connection

from gateway.delivery.failures import Failures
from gateway.delivery.grouping import MAX_ROWS, Groups, Intervals, too_many_rows
from gateway.delivery.records import DeliveryMetrics, Durations, Rules
from gateway.delivery.sql import figures
from gateway.ledger.records import Period, Selection, from_seconds
from gateway.ledger.sql.reading import read_realms, read_subjects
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
    selection: Selection,
    groups: Groups,
    intervals: Intervals,
    rules: Rules,
    is_hidden: IsHidden | None,
) -> list[DeliveryMetrics]:
    """Return a row for each interval of each group that had a deploy or a failed sync, by group and then by time."""
    since, until = intervals.since, intervals.until
    period = Period(since, until)
    detail = figures.Detail(groups.of_subject is not None, intervals.is_divided, is_hidden is not None)
    sums = list(figures.sum_deploys(connection, selection, period, detail))
    failed_syncs = figures.read_failed_syncs(connection, selection, period)
    signs = figures.read_signs(connection, figures.apps_of(connection, selection), since, until, rules)
    failures = Failures(signs, rules, lambda each: bool(is_hidden and is_hidden(each.realm_id, each.repositories)))

    subject_ids = {each.subject_id or 0 for each in sums} | {each.subject_id for each in failed_syncs}
    names = _group_names(connection, groups, subject_ids)
    tallies: defaultdict[tuple[str | None, int], _Tally] = defaultdict(_Tally)

    def tally(realm_id: int, subject_id: int | None, at: int) -> _Tally:
        group = names.get(subject_id or realm_id if detail.by_subject else realm_id)
        return tallies[group, intervals.position(at) if detail.by_day else 0]

    for each in sums:
        hidden = is_hidden and is_hidden(each.realm_id, each.repositories)
        if hidden or each.total > each.unchanged:
            row = tally(each.realm_id, each.subject_id, since if each.day is None else each.day * DAY)
            row.deploys += each.total if hidden else each.total - each.unchanged
            row.unjudged += each.total if hidden else each.unjudged
            row.lead_times += () if hidden else each.lead_times
    for sync in failed_syncs:
        tally(*sync).failed_syncs += 1
    is_selected = _membership(selection)
    for failure in failures.failed.values():
        deploy, recovery_seconds = failure.deploy, failure.recovery_seconds
        if since <= deploy.at < until and is_selected(deploy.realm_id, deploy.subject_id):
            row = tally(deploy.realm_id, deploy.subject_id, deploy.at)
            row.failed += 1
            row.recovery_times += () if recovery_seconds is None else (recovery_seconds,)
    for deploy in failures.rework.values():
        if since <= deploy.at < until and is_selected(deploy.realm_id, deploy.subject_id):
            tally(deploy.realm_id, deploy.subject_id, deploy.at).rework += 1

    found = {group for group, _ in tallies} if any(groups) else {None}
    if len(found) * len(intervals.starts) > MAX_ROWS:
        raise too_many_rows()
    return [
        _row(group, start, end, tallies[group, position])
        for group in sorted(found, key=lambda group: (group is None, group))
        for position, (start, end) in enumerate(zip(intervals.starts, intervals.ends, strict=True))
    ]


def _group_names(connection: Connection, groups: Groups, subject_ids: Collection[int]) -> dict[int, str | None]:
    """Return the group of each subject or of each realm, whichever decides it."""
    if groups.of_subject:
        return {id: groups.of_subject(subject) for id, subject in read_subjects(connection, subject_ids).items()}
    if groups.of_realm:
        return {id: groups.of_realm(realm) for id, realm in read_realms(connection).items()}
    return {}


def _membership(selection: Selection) -> Callable[[int, int], bool]:
    realms, subjects, excluded = set(selection.realms), set(selection.subjects), set(selection.excluded)

    def is_selected(realm_id: int, subject_id: int) -> bool:
        return selection.everything or subject_id in subjects or (realm_id in realms and subject_id not in excluded)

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
