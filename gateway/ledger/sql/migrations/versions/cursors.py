"""Adds what a subscription's cursors need: a key of the ledger's own, and how far retention has removed events."""

import os

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("ledger", sa.Column("cursor_key", sa.LargeBinary(), nullable=True))
    op.add_column("ledger", sa.Column("removed_through_seq", sa.BigInteger(), nullable=False, server_default="0"))
    ledger = sa.table("ledger", sa.column("cursor_key", sa.LargeBinary()))
    op.execute(sa.update(ledger).values(cursor_key=os.urandom(32)))
