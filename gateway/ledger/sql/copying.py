"""Copies a ledger as it is at one moment, while servers go on writing to it.

The target appears whole or not at all: a database is filled in one transaction, and a file under another name.
"""

import asyncio
import os
import sqlite3
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from queue import Empty, Full, Queue
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, delete, func, insert, select

from gateway.errors import SourceUnavailable, StartupError
from gateway.ledger.location import Location
from gateway.ledger.records import STATE
from gateway.ledger.sql import schema, tables
from gateway.ledger.sql.database import Database
from gateway.ledger.sql.files import run_on_file
from gateway.ledger.sql.writing import locked

_ROWS_AT_ONCE = 1_000
_POLL_SECONDS = 0.1

Progress = Callable[[int, int], None]  # is given the rows written so far, and the rows in all


class _Rows(NamedTuple):
    table: Table
    values: list[dict[str, Any]]
    total: int  # the rows of all tables


class _Stopped(Exception):
    """The other side has failed, or the copy was interrupted."""


class _Pipe:
    """Passes rows from the source's thread to the target's. None marks the end."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self._queue: Queue[_Rows | None] = Queue(2)

    def put(self, rows: _Rows | None) -> None:
        while not self.stopped.is_set():
            with suppress(Full):
                return self._queue.put(rows, timeout=_POLL_SECONDS)
        raise _Stopped

    def get(self) -> _Rows | None:
        while not self.stopped.is_set():
            with suppress(Empty):
                return self._queue.get(timeout=_POLL_SECONDS)
        raise _Stopped


def _count(connection: Connection, table: Table) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()


def _count_listed_events(connection: Connection) -> int:
    """Count as `gitOpsEvents` does, which leaves out the rows that only tell an app's state."""
    return connection.execute(select(func.count()).where(tables.events.c.kind > STATE)).scalar_one()


def _send(connection: Connection, pipe: _Pipe) -> None:
    total = sum(_count(connection, table) for table in tables.metadata.sorted_tables)
    for table in tables.metadata.sorted_tables:
        in_order = select(table).order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
        with connection.execute(in_order) as result:
            for rows in result.mappings().partitions():
                pipe.put(_Rows(table, list(map(dict, rows)), total))
    pipe.put(None)


def _receive(connection: Connection, target: Location, pipe: _Pipe, progress: Progress) -> None:
    schema.migrate_in_transaction(connection, target)
    with locked(connection):
        if _count(connection, tables.streams):  # A server has started on it since it was checked.
            raise _not_empty(target)
    connection.execute(delete(tables.ledger))
    written = 0
    while rows := pipe.get():
        connection.execute(insert(rows.table), rows.values)
        written += len(rows.values)
        progress(written, rows.total)
    if connection.dialect.name == "postgresql":
        # Without statistics, the first queries would be planned as for empty tables.
        for table in tables.metadata.sorted_tables:
            connection.exec_driver_sql(f'ANALYZE "{table.name}"')


def _not_empty(target: Location) -> StartupError:
    return StartupError(
        f"{target} is not empty, and was left as it is. Copy to a new database, before a server uses it"
    )


@contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    """Turn a fault of a database or a disk into one line, which says on which side it happened."""
    try:
        yield
    except OSError as error:
        raise StartupError(f"{failure}: {error.strerror}") from None
    except (SourceUnavailable, sqlite3.Error) as error:
        raise StartupError(f"{failure}: {str(error).removeprefix('the ledger is unavailable: ')}") from None


@asynccontextmanager
async def _connected(location: Location) -> AsyncIterator[Database]:
    database = Database(location)
    try:
        yield database
    finally:
        await database.close()


async def _copy_rows(source: Database, target: Database, progress: Progress) -> None:
    pipe = _Pipe()

    async def send() -> None:
        with _failing_as(f"cannot read {source.location}"):
            await source.read(lambda connection: _send(connection, pipe))

    try:
        await asyncio.gather(
            send(), target.write(lambda connection: _receive(connection, target.location, pipe, progress))
        )
    finally:
        pipe.stopped.set()


def _refuse_existing(file: Path) -> None:
    # SQLite would apply a log that an earlier file of this name left behind to the new one.
    for path in (str(file), f"{file}-wal", f"{file}-journal"):
        if os.path.lexists(path):
            raise StartupError(f"{path} exists, and was left as it is. Give a new file's name")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _new_file(file: Path) -> Iterator[Path]:
    """Yield an empty file that only its user can read. It takes the name `file` once it is complete and on disk."""
    _refuse_existing(file)
    with tempfile.TemporaryDirectory(prefix=".unfinished-ledger-", dir=file.parent) as folder:
        draft = Path(folder) / "ledger.db"
        schema.create_file(draft)
        yield draft
        _flush(draft)
        _refuse_existing(file)
        draft.rename(file)
    _flush(file.parent)


async def _fill(source: Database, target: Location, progress: Progress) -> int:
    async with _connected(target) as database:
        if source.location.file and target.file:
            # SQLite writes a compact copy. That is quicker than copying rows, and works for older formats too.
            await run_on_file(source.location.file, "VACUUM INTO ?", str(target.file))
        else:
            try:
                is_empty = await schema.read_revision(database) is None
            except schema.Refused:
                is_empty = False
            if not is_empty:
                raise _not_empty(target)
            await _copy_rows(source, database, progress)
        return await database.read(_count_listed_events)


async def copy_ledger(source: Location, target: Location, progress: Progress) -> int:
    """Copy to a new file or an empty database, and return the number of events. Raises StartupError."""
    async with _connected(source) as database:
        with _failing_as(f"cannot read {source}"):
            if await schema.read_revision(database) is None:
                raise StartupError(f"{source} is empty, so there is no ledger to copy")
            if not (source.file and target.file):
                await schema.prepare(database, migrate=False)
        with _failing_as(f"cannot copy to {target}"):
            if not target.file:
                return await _fill(database, target, progress)
            with _new_file(target.file) as draft:
                return await _fill(database, Location(file=draft), progress)
