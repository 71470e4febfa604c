"""Decides when old events and unmasked text are removed. `sql.retention` decides which rows go."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from gateway.errors import SourceUnavailable
from gateway.ledger.cluster_identity import Transactions
from gateway.ledger.recorder import Recorder
from gateway.ledger.sql.database import Database
from gateway.ledger.sql.remasking import erase_old_text
from gateway.ledger.sql.retention import remove_before
from gateway.ledger.sql.tables import DAY

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 3_600
_FIRST_RETRY_SECONDS = 60


class Retention:
    def __init__(self, write: Transactions, days: int) -> None:
        self._write, self._days = write, days
        self._lock = asyncio.Lock()  # so that a recorder's write waits for one of these transactions at most

    async def run(self, recorder: Recorder) -> None:
        """Remove one watch's old events every hour. Each has its own loop, so one that is stuck delays no other."""
        await _hourly("Removing old events from the ledger", partial(self._remove_old_events, recorder))

    async def _remove_old_events(self, recorder: Recorder) -> None:
        stream = await recorder.wait_for_stream()
        cutoff = int(time.time()) - self._days * DAY
        last_app: int | None = 0
        async with self._lock:
            while last_app is not None:
                last_app = await self._write(partial(remove_before, stream=stream, cutoff=cutoff, after_app=last_app))


async def retry_erasing(database: Database) -> None:
    """Erase text from before the ledger's masking, in case that failed when the ledger was opened."""
    await asyncio.sleep(_FIRST_RETRY_SECONDS)
    await _hourly("Erasing unmasked text from the ledger", partial(erase_old_text, database))


async def _hourly(description: str, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except SourceUnavailable:
            pass  # The ledger's own checks report an outage, and the next round starts over.
        except Exception:  # It must not stop the recorders, which share its task group.
            log.exception("%s failed", description)
        await asyncio.sleep(_INTERVAL_SECONDS)
