"""Conditions that limit a table's rows to a set of identities, or to a period."""

from sqlalchemy import ColumnElement, Connection, Table, and_, false, or_, select, true

from gateway.ledger.records import IdentitySet, Period
from gateway.ledger.sql.database import among
from gateway.ledger.sql.tables import subjects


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
