"""Keeps the reason why the ledger is unavailable, and checks the database so that the reason stays true."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from gateway.errors import SourceUnavailable
from gateway.ledger import metrics
from gateway.ledger.cluster_identity import Transactions

if TYPE_CHECKING:
    from gateway.ledger.sql.database import Database

log = logging.getLogger(__name__)

_READ_INTERVAL_SECONDS = 5
_PAGES_INTERVAL_SECONDS = 3_600
_REST_PER_SECOND_OF_CHECKING = 20  # between checks of a damaged ledger


class Health:
    def __init__(self) -> None:
        self.failure: str | None = None
        self._is_damaged = False  # A write that succeeds does not end this failure.

    def fail(self, error: SourceUnavailable) -> None:
        from gateway.ledger.sql.database import Damaged

        if self._is_damaged:
            return
        self._is_damaged = isinstance(error, Damaged)
        if not self.failure or self._is_damaged:
            log.warning("%s%s. Live queries go on", str(error)[0].upper(), str(error)[1:])
        self.failure = str(error)
        metrics.UP.set(0)

    def recover(self) -> None:
        self._is_damaged = False
        if self.failure:
            log.info("The ledger is available again")
        self.failure = None
        metrics.UP.set(1)

    async def try_transactions(self, write: Transactions) -> None:
        """Read each table regularly. After a failure, also try a write of some size: a full disk still allows reads.

        `write` must report its own failure to `fail`.
        """
        from gateway.ledger.sql.integrity import try_reading
        from gateway.ledger.sql.writing import try_writing

        read_at = time.monotonic()
        while True:
            await asyncio.sleep(1)
            with suppress(SourceUnavailable):
                if self.failure and not self._is_damaged:
                    await write(try_reading)
                    await write(try_writing)
                    if not self._is_damaged:
                        self.recover()
                elif time.monotonic() > read_at + _READ_INTERVAL_SECONDS:
                    read_at = time.monotonic()
                    await write(try_reading)

    async def check_for_damage(self, database: "Database") -> None:
        """Check a file's pages at the start and every hour, and those of any damaged ledger until they are whole."""
        from gateway.ledger.sql.database import Damaged
        from gateway.ledger.sql.integrity import check_pages

        due_at = 0.0
        while True:
            started, was_damaged = time.monotonic(), self._is_damaged
            if was_damaged or (database.location.file and started >= due_at):
                due_at = started + _PAGES_INTERVAL_SECONDS
                try:
                    await check_pages(database, with_indexes=was_damaged)
                    if was_damaged:
                        self._is_damaged = False
                except Damaged as error:
                    self.fail(error)
                except SourceUnavailable:
                    pass  # `try_transactions` meets an outage too.
            await asyncio.sleep(_READ_INTERVAL_SECONDS + (time.monotonic() - started) * _REST_PER_SECOND_OF_CHECKING)
