"""Reads who an app was: its name, project, destination and labels."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, select

from gateway.ledger.records import AppIdentity, Metadata, ProjectKey
from gateway.ledger.sql.database import among
from gateway.ledger.sql.tables import apps, realms, subjects
from gateway.ledger.stored import storable, unpack
from gateway.model.application import Destination

IDENTITY_COLUMNS = (*subjects.c, apps.c.uid, *realms.c[1:])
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
    found = select(*IDENTITY_COLUMNS).select_from(join_identity_details(subjects)).where(*conditions)
    return {row[0]: to_identity(row) for row in connection.execute(found)}


def join_identity_details(rows: FromClause) -> FromClause:
    """Add the other tables of `IDENTITY_COLUMNS` to rows of `subjects`. An inner join would hide a damaged row."""
    return rows.outerjoin(apps, _IDENTITY_APP).outerjoin(realms, _IDENTITY_PROJECT_KEY)


def to_identity(columns: Sequence[Any]) -> AppIdentity:
    id, app_id, project_key_id, name, server, cluster, namespace, metadata, uid, *key_columns = columns
    if uid is None or key_columns[0] is None:
        raise LookupError(f"the ledger is damaged: the subject {id} has no app or no realm")
    destination = Destination(server, cluster, namespace)
    project_key = ProjectKey(project_key_id, *key_columns)
    return AppIdentity(id, app_id, project_key, name, uid or None, destination, unpack(metadata, Metadata))
