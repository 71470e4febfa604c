"""Keeps clusters of one name apart, gives each stream its own retention and each app its own gaps.

It also asks for the stored rows to be masked again. That needs the gateway's settings, so `remasking.py` does it.
"""

import json
import zlib
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from gateway.ledger.sql.displaced_apps import separate_displaced_apps

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("streams", "gaps", "realms", "apps"):
        op.add_column(table, sa.Column("cluster_number", sa.Integer(), nullable=False, server_default="0"))
    op.drop_index("apps_by_name", "apps")
    op.create_index("apps_by_name", "apps", ["name", "plane", "namespace", "uid", "cluster_number"], unique=True)
    clusters = op.create_table(
        "clusters",
        sa.Column("plane", sa.Text(), nullable=False),
        sa.Column("cluster_number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("anchors", sa.LargeBinary(), nullable=False),
        sa.Column("address", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("plane", "cluster_number"),
    )
    op.create_table(
        "app_gaps",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("plane", sa.Text(), nullable=False),
        sa.Column("cluster_number", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("projects", sa.LargeBinary(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _fill_clusters(clusters)
    op.add_column("streams", sa.Column("retained_since", sa.BigInteger(), nullable=True))
    op.execute("UPDATE streams SET retained_since = (SELECT retained_since FROM ledger)")
    op.add_column("streams", sa.Column("needs_comparing", sa.Boolean(), nullable=False, server_default=sa.false()))
    separate_displaced_apps(op.get_bind())
    op.execute("UPDATE streams SET needs_comparing = true")
    op.add_column("ledger", sa.Column("remask_after_app", sa.BigInteger(), nullable=True))
    op.execute("UPDATE ledger SET remask_after_app = 0")
    for table, column in (("streams", "anchors"), ("ledger", "retained_since")):
        with op.batch_alter_table(table) as batch:
            batch.drop_column(column)


def _fill_clusters(clusters: sa.Table) -> None:
    """Make each plane the cluster that it last watched.

    Where each of its streams watched a namespace of its own, those that saw other projects were other clusters.
    """
    connection = op.get_bind()
    newest_first = "SELECT plane, namespace, anchors FROM streams ORDER BY plane, coalesce(watched_until, 0) DESC"
    for plane, rows in groupby(connection.execute(sa.text(newest_first)).all(), lambda row: row.plane):
        by_namespace: dict[str, list[str]] = {}
        for row in rows:
            by_namespace[row.namespace] = by_namespace.get(row.namespace) or _unpack(row.anchors)
        found = [next(filter(None, by_namespace.values()), [])]
        for namespace, anchors in by_namespace.items():
            if "" in by_namespace or not anchors:
                continue
            number = next((n for n, known in enumerate(found) if set(known) & set(anchors)), len(found))
            if number == len(found):
                found.append(anchors)
                _copy_gaps(plane, number)
            for table in ("streams", "realms", "apps") if number else ():
                move = f"UPDATE {table} SET cluster_number = :number WHERE plane = :plane AND namespace = :namespace"
                connection.execute(sa.text(move), {"number": number, "plane": plane, "namespace": namespace})
        for number, anchors in enumerate(found):
            packed = b"j" + json.dumps(anchors).encode()
            connection.execute(sa.insert(clusters).values(plane=plane, cluster_number=number, anchors=packed))


def _copy_gaps(plane: str, number: int) -> None:
    """Give a further cluster the plane's gaps too, since nothing tells whose they were."""
    copy = """INSERT INTO gaps (id, plane, cluster_number, since, until)
        SELECT (SELECT next_id FROM ledger) + row_number() OVER (ORDER BY id), plane, :number, since, until
        FROM gaps WHERE plane = :plane AND cluster_number = 0"""
    op.get_bind().execute(sa.text(copy), {"number": number, "plane": plane})
    op.execute("UPDATE ledger SET next_id = next_id + 1 + (SELECT count(*) FROM gaps)")


def _unpack(data: bytes | None) -> Any:
    if not data:
        return []
    return json.loads(zlib.decompress(data[1:]) if data[:1] == b"z" else data[1:])
