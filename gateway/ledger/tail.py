"""Notices what any replica records, with one poll of the ledger for all of this replica's subscribers."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from gateway.errors import SourceUnavailable
from gateway.ledger.cursors import Position
from gateway.ledger.records import Event
from gateway.ledger.service import Ledger, Mode

_POLL_SECONDS = 0.2
_RECENT_BATCHES = 16  # A subscriber that is further behind reads the database itself.
_RECORDS_NOTHING = (
    "the ledger records no new events on --files or --demo, so there are none to wait for. Query gitOpsEvents, or "
    "subscribe to gitOpsAppChanged"
)


class EventBatch(NamedTuple):
    """All the events between two positions, whoever may see them."""

    after_seq: int
    end: Position
    events: list[Event]
    cluster_numbers: Mapping[str, int]  # which of the ledger's clusters each plane is, if there are events
    has_more: bool


async def _read_batch(ledger: Ledger, position: Position) -> EventBatch:
    from gateway.ledger.sql.recorded_order import read_following  # It loads SQLAlchemy.

    found = await ledger.read(partial(read_following, position=position))
    cluster_numbers = await ledger.cluster_numbers() if found.events else {}
    return EventBatch(position.seq, found.end, found.events, cluster_numbers, found.has_more)


class _Poller:
    """Reads on from a position until it is cancelled or a read fails, and keeps the latest batches."""

    def __init__(self, ledger: Ledger, position: Position) -> None:
        self._ledger, self._position = ledger, position
        self._recent: deque[EventBatch] = deque(maxlen=_RECENT_BATCHES)
        self._moved = asyncio.Event()
        self.subscribers = 0
        self.task = ledger.tasks.share(self._poll())
        self.task.add_done_callback(lambda _: self._moved.set())

    async def _poll(self) -> None:
        while True:
            batch = await _read_batch(self._ledger, self._position)
            if batch.end != self._position:
                self._position = batch.end
                self._recent.append(batch)
                self._moved.set()
                self._moved.clear()
            if not batch.has_more:
                await asyncio.sleep(_POLL_SECONDS)

    async def batch_after(self, position: Position) -> EventBatch:
        """Wait until something follows the position, and return it. Raises the error that ended the polling."""
        while position.seq >= self._position.seq:
            if self.task.cancelled():
                raise SourceUnavailable("the ledger is unavailable: it is being closed")
            if self.task.done():
                self.task.result()
            await self._moved.wait()
        for batch in reversed(self._recent):
            if batch.after_seq <= position.seq:
                later = [event for event in batch.events if event.seq > position.seq]
                return batch._replace(after_seq=position.seq, events=later)
        return await _read_batch(self._ledger, position)


class LedgerTail:
    """Gives each subscriber the batches after its own position. It polls only while there are subscribers."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._poller: _Poller | None = None

    async def follow(self, cursor: str | None) -> AsyncGenerator[tuple[EventBatch, bytes], None]:
        """Yield each batch after the cursor, or from now, with the key for its cursors. It ends only by an error."""
        from gateway.ledger.sql.recorded_order import read_start  # It loads SQLAlchemy.

        position, head = await self._ledger.read(partial(read_start, cursor=cursor))
        with self._polling(head.position) as poller:
            while True:
                if self._ledger.mode is Mode.SNAPSHOT and position.seq >= head.position.seq:
                    raise SourceUnavailable(_RECORDS_NOTHING)
                batch = await poller.batch_after(position)
                yield batch, head.cursor_key
                position = batch.end

    @contextmanager
    def _polling(self, head: Position) -> Iterator[_Poller]:
        if self._poller is None or self._poller.task.done() or not self._poller.subscribers:
            self._poller = _Poller(self._ledger, head)
        poller = self._poller
        poller.subscribers += 1
        try:
            yield poller
        finally:
            poller.subscribers -= 1
            if not poller.subscribers:
                poller.task.cancel()
