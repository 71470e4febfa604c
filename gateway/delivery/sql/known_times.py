"""Reads the times for which each app's deploys are not known. It checks no caller's rights."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, func, select, true

from gateway.delivery.known_days import Span
from gateway.delivery.sql.figures import in_period
from gateway.ledger.records import PALETTE_KINDS, AnalysisStatus, IdentitySet, Period
from gateway.ledger.sql.database import among, read_numbers
from gateway.ledger.sql.reading.identities import read_project_keys
from gateway.ledger.sql.reading.selection import during, selected
from gateway.ledger.sql.tables import apps, events, judgements, missing_deploys


class Watch(NamedTuple):
    """When the ledger was watching. Argo CD's history fills its gaps, or `missing_deploys` says that it does not."""

    since: int
    stopped_at: Mapping[str, int]  # by plane, for those that are not watched now


class KnownApp(NamedTuple):
    project_key_id: int
    identity_id: int
    deploys: int
    unknown: list[Span]


def read_known_apps(
    connection: Connection, identity_set: IdentitySet, since: int, until: int, watch: Watch, *, uses_analyses: bool
) -> list[KnownApp]:
    """List each app identity that has or lacks deploys in the period. The list is empty if no time is unknown."""
    missing = select(missing_deploys).where(
        selected(connection, missing_deploys, identity_set), during(missing_deploys.c.until, Period(since=since))
    )
    unknown: defaultdict[int, list[Span]] = defaultdict(list)  # by app id
    lacking: dict[int, tuple[int, int]] = {}
    for row in connection.execute(missing.where(missing_deploys.c.since < until)):
        unknown[row.app_id].append((row.since, row.until))
        lacking[row.app_id] = (row.realm_id, row.subject_id)
    if not unknown and watch.since <= since and all(until <= at for at in watch.stopped_at.values()):
        return []

    keys = (judgements.c.app_id, judgements.c.realm_id, judgements.c.subject_id)
    is_counted = judgements.c.verdict != AnalysisStatus.NO_CHANGE.value if uses_analyses else true()
    counted = select(*keys, func.count()).where(in_period(connection, identity_set, Period(since, until)), is_counted)
    counts = read_numbers(connection, counted.group_by(*keys))
    with_deploys = {app_id for app_id, *_ in counts}
    counts += [[app_id, *place, 0] for app_id, place in lacking.items() if app_id not in with_deploys]

    if since < watch.since:  # Before the watch began, an app's own history reaches back to its first event.
        is_own = (events.c.kind + 0).not_in(PALETTE_KINDS)
        first_event = select(func.min(events.c.at)).where(events.c.app_id == apps.c.id, is_own).scalar_subquery()
        firsts = select(apps.c.id, func.coalesce(first_event, 0))
        firsts = firsts.where(among(connection, apps.c.id, with_deploys | lacking.keys()))
        for app_id, first in read_numbers(connection, firsts):
            unknown[app_id].append((since, min(first or watch.since, watch.since)))
    project_keys = read_project_keys(connection)
    found = []
    for app_id, project_key_id, identity_id, deploys in counts:
        unwatched = (watch.stopped_at.get(project_keys[project_key_id].plane, until), until)
        found.append(KnownApp(project_key_id, identity_id, deploys, [*unknown[app_id], unwatched]))
    return found
