"""Tells apart the clusters that have had one plane's name. They are numbered from 0, in the order of their arrival."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, false, func, or_, select

from gateway.ledger.sql.database import among, upsert
from gateway.ledger.sql.tables import apps, clusters
from gateway.ledger.sql.writing import locked
from gateway.ledger.stored import pack, unpack

ClusterNumbers = Mapping[str, int]  # by the name of the plane

_ANCHORS_KEPT = 200


class Evidence(NamedTuple):
    """The uids that a plane's cluster shows now."""

    plane: str
    anchors: list[str]
    app_uids: list[str]


class Registered(NamedTuple):
    number: int
    is_new: bool


def of_clusters(table: Table, numbers: ClusterNumbers) -> ColumnElement[bool]:
    """Match the rows of these clusters, in a table that has `plane` and `cluster_number`."""
    each = (and_(table.c.plane == plane, table.c.cluster_number == number) for plane, number in numbers.items())
    return or_(false(), *each)


def _read_anchors(connection: Connection, plane: str) -> dict[int, list[str]]:
    found = select(clusters.c.cluster_number, clusters.c.anchors).where(clusters.c.plane == plane)
    return {number: unpack(anchors, list[str]) for number, anchors in connection.execute(found)}


def recognize(connection: Connection, evidence: Evidence) -> int | None:
    """Return the newest cluster that shares an anchor with the evidence, or else an app that was last seen alive."""
    shown = {*evidence.anchors, *evidence.app_uids}
    known = _read_anchors(connection, evidence.plane)
    if sharing := [number for number, anchors in known.items() if shown.intersection(anchors)]:
        return max(sharing)
    if not evidence.app_uids:
        return None
    same_app = (apps.c.plane == evidence.plane, apps.c.ended_at.is_(None), among(connection, apps.c.uid, shown))
    number: int | None = connection.scalar(select(func.max(apps.c.cluster_number)).where(*same_app))
    return number


def find_by_address(connection: Connection, plane: str, address: str) -> int | None:
    """Return the cluster that was last seen at this address, unless there are several."""
    found = select(clusters.c.cluster_number).where(clusters.c.plane == plane, clusters.c.address == address)
    numbers: list[int] = list(connection.scalars(found))
    return numbers[0] if len(numbers) == 1 else None


def count_others(connection: Connection, numbers: ClusterNumbers) -> Counter[str]:
    """Return how many clusters besides these each plane's name has."""
    return Counter(connection.scalars(select(clusters.c.plane).where(~of_clusters(clusters, numbers))))


def register(connection: Connection, evidence: Evidence, address: str, current: int | None) -> Registered:
    """Recognize the cluster or add it, and store what it now shows. `current` is what the caller last took it for."""
    with locked(connection):
        known = _read_anchors(connection, evidence.plane)
        number = recognize(connection, evidence)
        if number is None and current is not None and not known.get(current):
            living = select(apps.c.id).where(of_clusters(apps, {evidence.plane: current}), apps.c.ended_at.is_(None))
            if connection.scalar(living.limit(1)) is None:
                number = current  # It has shown nothing so far, so nothing could match.
        is_new = number is None
        if number is None:
            number = max(known, default=-1) + 1
        anchors = dict.fromkeys([*(evidence.anchors or evidence.app_uids), *known.get(number, ())])
        values = {"anchors": pack(list(anchors)[:_ANCHORS_KEPT]), "address": address}
        statement = upsert(connection, clusters).values(plane=evidence.plane, cluster_number=number, **values)
        connection.execute(statement.on_conflict_do_update(index_elements=clusters.primary_key, set_=values))
        return Registered(number, is_new)
