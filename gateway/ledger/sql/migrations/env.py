"""Alembic runs this file, on the connection and in the transaction that schema.py gives it."""

from alembic import context

from gateway.ledger.sql import tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables.metadata,
    version_table=tables.VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
