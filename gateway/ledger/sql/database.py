"""Runs functions on the ledger's database, each in one transaction, in threads of its own.

The event loop thus never waits for the database, nor for building statements and reading rows. SQLite needs only
SQLAlchemy's synchronous core. PostgreSQL's driver is asynchronous, so each thread gives it a private event loop.
"""

import asyncio
import itertools
import json
import sqlite3
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import msgspec
import uvloop
from sqlalchemy import (
    ColumnElement,
    Connection,
    SelectBase,
    Table,
    Text,
    any_,
    bindparam,
    cast,
    create_engine,
    func,
    select,
)
from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.pool import NullPool
from sqlalchemy.types import ARRAY

from gateway.errors import SourceUnavailable, StartupError
from gateway.ledger.location import Location
from gateway.ledger.postgres_url import read_postgres_url
from gateway.ledger.sql.files import HeldFile

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

T = TypeVar("T")
Work = Callable[[Connection], T]

_READERS = 3
_CONNECT_SECONDS = 5
_STATEMENT_SECONDS = 60
_LOCK_SECONDS = 30
_SHORT_LIST = 100
_CORRUPT = ("XX001", "XX002")  # SQLSTATEs: of data, of an index
_REFUSED_SETTING = ("22023", "42501", "42704", "55P02")  # SQLSTATEs: a bad value, no right, unknown, unchangeable
_TRANSACTION_SETTINGS = (
    f"SET LOCAL idle_in_transaction_session_timeout = '{_LOCK_SECONDS}s';"  # A replica may hang with the lock.
    "SET LOCAL plan_cache_mode = force_custom_plan;"  # A plan for unknown values would misestimate a scope.
    "SET LOCAL jit = off;"  # Compiling a statement can take longer than running it.
    "SET LOCAL random_page_cost = 1.1"  # With the default, for spinning disks, a join of 14,000 rows scans a million.
)


class _InvalidParameter(Exception):
    """The driver or the server refuses a parameter of the URL, so trying again will not help."""


class _ConnectionLost(ConnectionError):
    """The server closed the connection since its last use, as on a restart. None of the work has run."""


class _Session(Protocol):
    """One thread's connection. A thread either writes or only reads."""

    def run(self, work: Work[T]) -> T: ...

    def interrupt(self) -> None:
        """Make the work in progress fail soon. It is the only method that another thread may call."""

    def close(self) -> None: ...


class _SqliteSession:
    def __init__(self, file: Path, *, writes: bool) -> None:
        def connect() -> sqlite3.Connection:
            # mode=rw keeps a file that was removed from coming back empty.
            connection = sqlite3.connect(
                f"{file.as_uri()}?mode=rw", _LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            # A power cut may undo the last transactions. The position goes back with them, so they are read again.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA journal_size_limit = 67108864")
            return connection

        self._connection = create_engine("sqlite://", creator=connect, poolclass=NullPool).connect()
        self._begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
        self._log = HeldFile(Path(f"{file.resolve()}-wal"))  # SQLite removes it only after the last connection

    def run(self, work: Work[T]) -> T:
        with self._connection.begin():
            self._connection.exec_driver_sql(self._begin)
            result = work(self._connection)
            self._log.check()
            return result

    def interrupt(self) -> None:
        """Do nothing, since a local file always answers."""

    def close(self) -> None:
        self._connection.close()


class _PostgresSession:
    def __init__(self, url: str, *, writes: bool) -> None:
        import asyncpg

        self._url = read_postgres_url(url)
        self._driver_errors = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
        self._driver_connection: asyncpg.Connection | None = None
        self._connection: AsyncConnection | None = None
        self._is_interrupted = False
        self._loop = uvloop.new_event_loop()
        isolation = "READ COMMITTED" if writes else "REPEATABLE READ"
        self._begin = f"BEGIN ISOLATION LEVEL {isolation}; {_TRANSACTION_SETTINGS}"
        for name, value in self._url.settings.items():
            self._begin += f"; SELECT set_config({_literal(name)}, {_literal(value)}, true)"

    async def _connect(self) -> "AsyncConnection":
        """Connect, and keep prepared statements unless a pooler may give the next transaction another connection."""
        from sqlalchemy.ext.asyncio import create_async_engine

        driver = await self._connect_driver()
        try:
            # A pooler makes up the process id that it announces.
            is_direct = await driver.fetchval("SELECT pg_backend_pid()") == driver.get_server_pid()
        except BaseException:
            self._abort()
            raise

        async def give_driver() -> Any:
            return driver

        names = (f"ledger_{number}" for number in itertools.count())
        direct = {"prepared_statement_name_func": lambda: next(names)}
        pooled = {"prepared_statement_cache_size": 0}
        engine = create_async_engine(
            "postgresql+asyncpg://",
            connect_args={"async_creator_fn": give_driver, **(direct if is_direct else pooled)},
            poolclass=NullPool,
            # The session begins its own transactions, so that they and their settings take one round trip.
            isolation_level="AUTOCOMMIT",
        )
        return await engine.connect()

    async def _connect_driver(self) -> Any:
        import asyncpg

        if not self._is_interrupted:
            try:
                # asyncpg reads the URL itself, and so knows libpq's parameters, such as sslmode, and variables.
                self._driver_connection = await asyncpg.connect(
                    self._url.driver_url,
                    timeout=self._url.connect_seconds or _CONNECT_SECONDS,
                    command_timeout=_STATEMENT_SECONDS,
                    statement_cache_size=0,  # It then names no statement by itself.
                )
            except asyncpg.ClientConfigurationError as error:
                raise _InvalidParameter(str(error).partition("\n")[0]) from None
            except ValueError as error:
                if isinstance(error, OSError | asyncpg.InterfaceError):
                    raise
                raise _InvalidParameter("the URL or a PG variable has a value that is not valid") from None
        if self._is_interrupted:
            self._abort()
            raise ConnectionError("it is being closed")
        return self._driver_connection

    def _abort(self) -> None:
        """Close the socket without waiting for the server, which may never answer."""
        if self._driver_connection:
            self._driver_connection.terminate()

    def interrupt(self) -> None:
        self._is_interrupted = True
        with suppress(RuntimeError):  # Its own thread has just closed it.
            self._loop.call_soon_threadsafe(self._abort)

    def run(self, work: Work[T]) -> T:
        try:
            try:
                return self._loop.run_until_complete(self._run(work))
            except _ConnectionLost:  # A ping before each transaction would cost another round trip.
                return self._loop.run_until_complete(self._run(work))
        except self._driver_errors as error:  # SQLAlchemy does not wrap those of connecting.
            raise ConnectionError(str(error)) from None

    async def _run(self, work: Work[T]) -> T:
        self._connection = self._connection or await self._connect()
        driver = self._driver_connection
        assert driver
        try:
            await driver.execute(self._begin)
        except (*self._driver_errors, ConnectionError) as error:
            await self._disconnect()
            if getattr(error, "sqlstate", None) in _REFUSED_SETTING:
                raise _InvalidParameter(str(error).partition("\n")[0]) from None
            raise _ConnectionLost(str(error)) from None
        try:
            result = await self._connection.run_sync(work)
        except BaseException:
            if not driver.is_closed():
                await driver.execute("ROLLBACK")
            raise
        await driver.execute("COMMIT")
        return result

    async def _disconnect(self) -> None:
        self._abort()
        connection, self._connection = self._connection, None
        if connection:
            await connection.invalidate()
            await connection.close()

    def close(self) -> None:
        try:
            self._loop.run_until_complete(asyncio.wait_for(self._disconnect(), _CONNECT_SECONDS))
        finally:
            self._loop.close()


def _literal(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "''")
    return f"E'{escaped}'"


class Misconfigured(SourceUnavailable):
    """The database cannot be used with this URL. At the start, that stops the gateway."""


class Damaged(SourceUnavailable):
    """Some of the database's pages are corrupt, though others may still be read and written."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the ledger is damaged: {cause}. Restore a backup, and restart the gateway on it")


class Database:
    """`read` and `write` raise SourceUnavailable if the database fails. Its message holds no statement or value."""

    def __init__(self, location: Location) -> None:
        if not location.file:
            try:
                import asyncpg  # noqa: F401
            except ImportError:
                raise StartupError("A ledger in PostgreSQL needs the gateway's `postgres` extra") from None
        self.location = location
        self._file = HeldFile(location.file) if location.file else None
        self._writer = ThreadPoolExecutor(1, "ledger-writer")
        self._readers = ThreadPoolExecutor(_READERS, "ledger-reader")
        self._sessions: dict[int, _Session] = {}  # by thread

    async def read(self, work: Work[T]) -> T:
        """Run `work` on one snapshot of the database."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, work, False)

    async def write(self, work: Work[T]) -> T:
        """Run `work` and commit. It must take the lock first: see `writing.locked`."""
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._run, work, True)

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        for threads in (self._writer, self._readers):
            threads.shutdown(wait=False, cancel_futures=True)
        for session in list(self._sessions.values()):
            session.interrupt()
        for threads in (self._writer, self._readers):
            threads.shutdown()
        for thread in list(self._sessions):
            self._drop(thread)

    def _run(self, work: Work[T], writes: bool) -> T:
        thread = threading.get_ident()
        try:
            if self._file:
                self._file.check()
            if thread not in self._sessions:
                self._sessions[thread] = self._open(writes)
            return self._sessions[thread].run(work)
        except _InvalidParameter as error:
            self._drop(thread)
            raise Misconfigured(f"the ledger's URL cannot be used: {error}") from None
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            self._drop(thread)
            raise as_unavailable(error) from None

    def _open(self, writes: bool) -> _Session:
        if self.location.file:
            return _SqliteSession(self.location.file, writes=writes)
        return _PostgresSession(self.location.url, writes=writes)

    def _drop(self, thread: int) -> None:
        if session := self._sessions.pop(thread, None):
            try:
                session.close()
            except (SQLAlchemyError, sqlite3.Error, OSError):
                return  # The connection is already broken.


def as_unavailable(error: Exception) -> SourceUnavailable:
    """Return the error to raise for a fault of the database or its driver."""
    original = error.orig if isinstance(error, DBAPIError) else error
    sqlite_code = getattr(original, "sqlite_errorcode", 0) & 0xFF  # The other bits give details.
    if (
        sqlite_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or getattr(original, "sqlstate", None) in _CORRUPT
    ):
        return Damaged(_cause(error))
    return SourceUnavailable(f"the ledger is unavailable: {_cause(error)}")


def _cause(error: Exception) -> str:
    if isinstance(error, DBAPIError):
        return str(error.orig).partition("\n")[0].rpartition("'>: ")[2]
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return str(error).partition("\n")[0] if isinstance(error, OSError | sqlite3.Error) else type(error).__name__


def among(connection: Connection, column: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """Do as `column.in_(values)` with one parameter, so that the list may be of any length."""
    if connection.dialect.name == "postgresql" and len(values) == 1:
        return column.in_(values)  # With an array, even of one, PostgreSQL sorts rows that an index has in order.
    if connection.dialect.name == "postgresql":
        return column == any_(bindparam(None, list(values), type_=ARRAY(column.type)))
    if len(values) <= _SHORT_LIST:
        return column.in_(values)  # SQLite plans better for a list whose length it knows.
    return column.in_(select(func.json_each(json.dumps(list(values))).table_valued("value").c.value))


def read_numbers(connection: Connection, query: SelectBase) -> list[list[int]]:
    """Run a query whose columns are integers and never null. The rows come in any order.

    The database joins them into one text, since a thread that fetches rows waits for Python's lock after each.
    """
    columns: list[ColumnElement[str]] = [cast(column, Text) for column in query.subquery().c]
    row = reduce(lambda text, column: text + "," + column, columns)
    joined = connection.scalar(select(func.aggregate_strings("[" + row + "]", ",")))
    return msgspec.json.decode(f"[{joined or ''}]", type=list[list[int]])


def upsert(connection: Connection, table: Table) -> Any:
    """Return an INSERT that has `on_conflict_do_update`. The two dialects' have the same form."""
    if connection.dialect.name == "postgresql":
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    from sqlalchemy.dialects import sqlite

    return sqlite.insert(table)
