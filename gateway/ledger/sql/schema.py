"""Checks that a database is a ledger which this release can use, and brings it up to the newest format."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing
from itertools import product
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, func, insert, inspect, select

from gateway.errors import SourceUnavailable, StartupError
from gateway.ledger.cursors import KEY_BYTES
from gateway.ledger.location import Location
from gateway.ledger.sql import tables
from gateway.ledger.sql.database import Database, Misconfigured
from gateway.runtime.retry import backoff

_MIGRATIONS = Path(__file__).with_name("migrations")
_SWITCH_SECONDS = 5
_MIGRATION_LOCK = 0x6C6564676572  # "ledger", as the key of a PostgreSQL advisory lock
_versions = Table(tables.VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
stored_revision = _versions.c.version_num


class Refused(StartupError):
    """The database is not a ledger that this release can use. It has been left as it was."""


def newer_format(location: Location | str, revision: str) -> str:
    return (
        f"{location} is a ledger of format {revision}, from a newer release. This one knows formats up to "
        f"{tables.REVISION}: upgrade the gateway, or give another --ledger"
    )


def _not_a_ledger(location: Location, because: str) -> Refused:
    return Refused(f"{location} is not a ledger: {because}. It was left as it is; give another --ledger")


def _revision(connection: Connection, location: Location) -> str | None:
    """Return the ledger's format, or None for an empty database. Raises Refused for anything else."""
    names = inspect(connection).get_table_names()
    if not names:
        if not location.file and connection.scalar(select(func.current_schema())) is None:
            raise Refused(f"{location}: search_path names no schema that this user may use; create it, or grant USAGE")
        return None
    revision = connection.scalar(select(stored_revision)) if tables.VERSION_TABLE in names else None
    if revision is None:
        raise _not_a_ledger(location, f"it holds other tables, such as {min(names)!r}")
    if revision > tables.REVISION:
        raise Refused(newer_format(location, revision))
    return str(revision)


def migrate_in_transaction(connection: Connection, location: Location) -> None:
    """Run the migrations in one transaction. For SQLite, that transaction already holds the only write lock."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    revision = _revision(connection, location)  # Another replica may have come first.
    if revision is None:
        _create(connection)
    elif revision != tables.REVISION:
        run_migrations(connection)


def _create(connection: Connection) -> None:
    """Make a new ledger as the migrations would, without Alembic, which would take 8 MB for as long as it serves."""
    tables.metadata.create_all(connection)
    connection.execute(insert(tables.ledger).values(id=1, next_seq=1, next_id=1, cursor_key=os.urandom(KEY_BYTES)))
    _versions.create(connection)
    connection.execute(insert(_versions).values(version_num=tables.REVISION))


def run_migrations(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def why_unwritable(connection: Connection, revision: str | None) -> str | None:
    """Ask PostgreSQL, without writing, what would stop this user from recording into a ledger of that format."""
    if connection.scalar(select(func.current_setting("transaction_read_only"))) == "on":
        return "it is read-only, as a standby is"
    if revision != tables.REVISION:
        may_create = connection.scalar(select(func.has_schema_privilege(func.current_schema(), "CREATE")))
        return None if may_create else "this user may not create tables in it"
    for name, right in product(tables.metadata.tables, ("INSERT", "UPDATE", "DELETE")):
        if not connection.scalar(select(func.has_table_privilege(name, right))):
            return f"this user lacks {right} on the table {name}"
    return None


def create_file(file: Path) -> None:
    """Create an empty file that only its user can read, unless it exists. Raises OSError if it cannot be written."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not file.exists():
        # Closing a descriptor drops the process's locks on the file, so one that SQLite may have open is not opened.
        os.close(os.open(file, os.O_RDWR | os.O_CREAT, 0o600))
    elif not os.access(file, os.R_OK | os.W_OK) or not os.access(file.parent, os.W_OK):
        raise PermissionError(13, "Permission denied")


async def _use_write_ahead_log(file: Path) -> None:
    """Let readers and the writer work at once. The setting is kept in the file.

    SQLite refuses the switch at once while another replica is writing, so it is tried again.
    """
    deadline = time.monotonic() + _SWITCH_SECONDS
    for delay in backoff(0.05, 0.05):
        try:
            with closing(sqlite3.connect(file, isolation_level=None)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise SourceUnavailable(f"the ledger is unavailable: {error}") from None
        await asyncio.sleep(delay)


async def read_revision(database: Database) -> str | None:
    """Return the ledger's format, or None for an empty database. Raises Refused or SourceUnavailable."""
    location = database.location
    if location.file and not location.file.is_file():
        raise _not_a_ledger(location, "it is a folder" if location.file.is_dir() else "there is no such file")
    try:
        return await database.read(lambda connection: _revision(connection, location))
    except Misconfigured as error:
        raise Refused(f"{location}: {error}") from None
    except SourceUnavailable as error:
        if location.file and "not a database" in str(error):
            raise _not_a_ledger(location, "it is not a SQLite file") from None
        raise


async def prepare(database: Database, *, migrate: bool = True) -> None:
    """Make the database ready for use. Raises Refused, or SourceUnavailable if trying again may help.

    Without `migrate` it writes nothing, and refuses a database that is not yet in the newest format.
    """
    location, revision = database.location, await read_revision(database)
    if revision != tables.REVISION and not migrate:
        state = f"a ledger of the older format {revision}" if revision else "empty"
        raise Refused(f"{location} is {state}: run `gitops-gateway serve` with it first")
    if revision != tables.REVISION:
        await database.write(lambda connection: migrate_in_transaction(connection, location))
    if location.file and migrate:
        await _use_write_ahead_log(location.file)
