"""Adds the times in which an app was on its way to Healthy, and fills them in from the recorded changes of health.

From this format on, `deploys` may also hold releases, which an earlier release of the gateway would list as deploys.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_SEQS_AT_ONCE = 50_000  # so that no statement outlasts the ledger's time limit
_LATER = "later.app_id = e.app_id AND later.at >= e.at AND later.seq > e.seq"
_FIRST = "ORDER BY later.at, later.seq LIMIT 1"
# The kind 6 is HEALTH_CHANGED.
_FILL = f"""INSERT INTO rollouts (seq, app_id, at, deploy_seq, seconds, healthy_at)
    SELECT e.seq, e.app_id, e.at,
        coalesce(
            (SELECT CASE WHEN d.started_at <= e.at THEN d.seq END FROM events later JOIN deploys d ON d.seq = later.seq
                WHERE {_LATER} {_FIRST}),
            e.deploy_seq),
        (SELECT later.at - e.at FROM events later
            WHERE {_LATER} AND later.kind + 0 = 6 AND later.health IN ('Healthy', 'Suspended') {_FIRST}),
        (SELECT later.at FROM events later WHERE {_LATER} AND later.kind + 0 = 6 AND later.health = 'Healthy' {_FIRST})
    FROM events e WHERE e.seq >= :first AND e.seq < :beyond AND e.kind + 0 = 6 AND e.health = 'Progressing'"""


def upgrade() -> None:
    op.create_table(
        "rollouts",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("app_id", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("deploy_seq", sa.BigInteger(), nullable=True),
        sa.Column("seconds", sa.BigInteger(), nullable=True),
        sa.Column("healthy_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("seq"),
    )
    connection = op.get_bind()
    first, last = connection.execute(sa.text("SELECT coalesce(min(seq), 0), coalesce(max(seq), 0) FROM events")).one()
    for start in range(first, last + 1, _SEQS_AT_ONCE):
        connection.execute(sa.text(_FILL), {"first": start, "beyond": start + _SEQS_AT_ONCE})
    op.create_index("rollouts_by_app", "rollouts", ["app_id", "healthy_at"])
    op.create_index("rollouts_by_length", "rollouts", ["seconds"])
