"""Checks that a ledger can be read. A write alone does not show that, since it touches few pages."""

import sqlite3

from sqlalchemy import Connection, func, select

from gateway.ledger.sql import tables
from gateway.ledger.sql.database import Damaged, Database, as_unavailable
from gateway.ledger.sql.files import run_on_file


def try_reading(connection: Connection) -> None:
    """Read one row of each table."""
    for table in tables.metadata.sorted_tables:
        connection.execute(select(table).limit(1)).all()


def _scan_tables(connection: Connection) -> None:
    for plan in ("indexscan", "indexonlyscan", "bitmapscan"):
        connection.exec_driver_sql(f"SET LOCAL enable_{plan} = off")
    for table in tables.metadata.sorted_tables:
        connection.scalar(select(func.count()).select_from(table))


async def check_pages(database: Database, *, with_indexes: bool) -> None:
    """Read every page. Raise Damaged, or SourceUnavailable if they cannot be read for another reason.

    `with_indexes` also compares a file's indexes with its tables, which takes several times as long.
    """
    if not database.location.file:
        await database.read(_scan_tables)
        return
    try:
        check = "integrity_check" if with_indexes else "quick_check"
        finding = (await run_on_file(database.location.file, f"PRAGMA {check}(1)"))[0][0]
    except sqlite3.Error as error:
        raise as_unavailable(error) from None
    if finding != "ok":
        raise Damaged(finding.rpartition("\n")[2])
