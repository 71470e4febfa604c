"""Records one watch of Applications.

It writes the queue's changes as they come. Where they do not join on to the stored position, as after a start, a new
list or a full queue, it first catches up: from the server's own record of the changes, or else from a list.
"""

import asyncio
import dataclasses
import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from functools import partial

import msgspec
from sqlalchemy import Connection

from gateway.errors import SourceUnavailable
from gateway.fleet.plane import Plane
from gateway.ledger import metrics
from gateway.ledger.change_queue import Change, ChangeQueue
from gateway.ledger.cluster_identity import ClusterIdentity, Transactions
from gateway.ledger.metadata import MetadataReader
from gateway.ledger.observations import Arrival, Observation, observe_any
from gateway.ledger.recall import Recall, amended
from gateway.ledger.redaction import Redactor
from gateway.ledger.sql import streams
from gateway.ledger.sql.streams import Stream, StreamKey, StreamWriter, Superseded, Written
from gateway.model.kinds import FeedState, Kind
from gateway.runtime.pacing import Pacer
from gateway.runtime.retry import backoff
from gateway.sources.kubernetes.list_watch import Collection, RelistRequired
from gateway.sources.kubernetes.replay import list_pages, read_uid, replay
from gateway.sources.kubernetes.watcher import Watcher

log = logging.getLogger(__name__)

_PACED_SECONDS = 60  # of a list, since Kubernetes may refuse to continue it after five minutes
_BATCH_CHANGES = 200
_BATCH_SECONDS = 0.05  # Changes are gathered for this long, so that a busy fleet takes few transactions.


def _observe_changes(changes: Iterable[Change], plane: str) -> list[Observation]:
    observations = []
    for change in changes:
        if change.data:
            arrival = Arrival.LIVE if change.is_current else Arrival.LATE
            observations.append(observe_any(change.json(), plane, change.seen_at, arrival, deleted=change.is_deletion))
    return observations


class Recorder:
    def __init__(
        self,
        plane: Plane,
        watcher: Watcher,
        queue: ChangeQueue,
        cluster_identity: ClusterIdentity,
        write: Transactions,
        redactor: Redactor,
        pacer: Pacer,
    ) -> None:
        self.key = StreamKey(plane.name, watcher.target.group, watcher.target.namespace or "")
        self.is_catching_up = True
        self._plane, self._watcher, self._queue = plane, watcher, queue
        self._cluster_identity, self._write, self._redactor = cluster_identity, write, redactor
        self._pacer = pacer
        self._stream: Stream | None = None  # None while it has to catch up
        self._written_version = 0
        self._progress = asyncio.Event()

    @property
    def state(self) -> FeedState:
        return self._watcher.state

    @property
    def stream(self) -> Stream | None:
        """The stream that it writes, or None while it has to catch up."""
        return self._stream

    async def wait_until_written(self) -> None:
        """Wait until the changes that the fleet shows now are in the ledger."""
        wanted = self._queue.latest_version
        while wanted is not None and self._queue.changes and (self.is_catching_up or self._written_version < wanted):
            await self._progress.wait()

    async def wait_for_stream(self) -> Stream:
        """Wait until the recorder has caught up, and return the stream that it writes."""
        while self._stream is None:
            await self._progress.wait()
        return self._stream

    async def run(self) -> None:
        """Record until cancelled. After any failure it tries again from what is stored."""
        delays = backoff(0.2, 4)
        while True:
            await self._queue.filled.wait()
            try:
                await self._write_next()
                delays = backoff(0.2, 4)
                continue
            except Superseded:
                self._stream = None
            except SourceUnavailable as error:
                log.debug("Plane %s: the ledger waits: %s", self.key.plane, error)  # The source has logged its outage.
            except Exception:
                log.exception("Plane %s: recording in the ledger failed", self.key.plane)
            await asyncio.sleep(next(delays))

    async def _write_next(self) -> None:
        first = self._queue.changes[0]
        if self._stream is None or first.follows_jump:
            self.is_catching_up, self._stream = True, None
            self._stream = await self._catch_up(first.after)
            first.follows_jump = False
            if self._stream is None:
                self._queue.remove(len(self._queue.first_run(len(self._queue.changes))))
                return
            self._note_progress()
        elif len(self._queue.changes) < _BATCH_CHANGES:
            await asyncio.sleep(_BATCH_SECONDS)
        run = self._queue.first_run(_BATCH_CHANGES)
        await self._append(self._stream, run)
        self._queue.remove(len(run))
        self.is_catching_up, self._written_version = False, run[-1].version
        self._note_progress()

    def _note_progress(self) -> None:
        progress, self._progress = self._progress, asyncio.Event()
        progress.set()

    def _writer(self, stream: Stream) -> StreamWriter:
        return StreamWriter(stream, self._redactor, MetadataReader(self._redactor, self._plane.installation.clusters))

    async def _append(self, stream: Stream, run: Sequence[Change]) -> None:
        writer = self._writer(stream)
        watched_until = max((change.seen_at for change in run if change.is_current), default=None)

        def append(connection: Connection) -> Written:
            observations = _observe_changes(run, self.key.plane)
            span = {"after": run[0].after, "through": run[-1].version}
            return writer.append(connection, observations, watched_until=watched_until, **span)

        self._note(await self._write(append))

    async def _catch_up(self, target: int) -> Stream | None:
        """Bring the stored position to `target` or beyond. Returns None if the server is no longer that far."""
        collection = self._watcher.collection
        if collection is None:
            return None
        while self._plane.loading:  # The destination clusters' labels come from Secrets.
            await asyncio.sleep(0.05)
        server_version = await collection.current_version()
        if target > server_version:
            return None
        cluster_number = await self._cluster_identity.register(self._write)
        stream = await self._write(partial(streams.open_stream, key=self.key, cluster_number=cluster_number))
        if stream.position is not None and stream.position > server_version:
            server_version = await collection.current_version()  # Another replica may have recorded since it was read.
        if stream.position is not None and stream.position > server_version:
            log.warning("Plane %s has gone back to an earlier state than the ledger has recorded", self.key.plane)
            await self._write(self._writer(stream).forget_versions)
            raise Superseded
        if stream.needs_list or not await self._replay(collection, stream, target):
            stream = await self._recover(collection, stream)
        if stream.needs_comparing:
            await self._compare_again(collection, stream)
        self._recall(await self._write(partial(streams.read_recalls, stream=stream)))
        return stream

    async def _replay(self, collection: Collection, stream: Stream, target: int) -> bool:
        """Record the changes that the server still has. Returns False if it has not all of them."""
        position = stream.position or 0
        if position >= target:
            return True
        run: list[Change] = []
        with suppress(RelistRequired):
            async with aclosing(replay(collection, position, target)) as events:
                async for event in events:
                    run.append(Change.of(position, event, is_current=False))
                    position = run[-1].version
                    if len(run) == _BATCH_CHANGES:
                        await self._append(stream, run)
                        run = []
            run.append(Change(position, max(position, target), int(time.time()), is_current=False))
            await self._append(stream, run)
            return True
        return False

    async def _recover(self, collection: Collection, stream: Stream) -> Stream:
        """Record what a list tells: Argo CD's own history, the last operation, and the present state."""
        stored = await self._write(partial(streams.read_again, stream=stream))
        if stored.position != stream.position:
            raise Superseded  # Another replica is still watching, or the replay got part of the way.
        writer, listed_at = self._writer(stream), 0
        uids: set[str] = set()

        def add(connection: Connection, items: list[msgspec.Raw], seen_at: int) -> Written:
            uids.update(map(read_uid, items))
            listed = [observe_any(bytes(item), self.key.plane, seen_at, Arrival.LISTED) for item in items]
            return writer.add_listed(connection, listed, seen_at)

        paced_until = time.monotonic() + _PACED_SECONDS
        async for page in list_pages(collection):
            listed_at = listed_at or int(time.time())
            async with self._pacer.turn(paced_until):
                self._note(await self._write(partial(add, items=page.items, seen_at=listed_at)))
        lag = math.ceil(collection.options.max_backlog + collection.options.probe_interval)
        finish = partial(writer.finish_list, uids=uids, version=page.version, listed_at=listed_at, lag=lag)
        self._note(await self._write(finish))
        if stream.watched_until:
            metrics.GAPS.labels(self.key.plane).inc()
            log.warning("Plane %s: the watch could not be resumed, so the ledger has a gap", self.key.plane)
        else:
            log.info("Plane %s: the ledger has imported the history of %d apps", self.key.plane, len(uids))
        return dataclasses.replace(stream, epoch=stream.epoch + 1)

    async def _compare_again(self, collection: Collection, stream: Stream) -> None:
        """Compare each app with the ledger after a migration. The watch is unbroken, so the plane gets no gap."""
        writer = self._writer(stream)

        def compare(connection: Connection, items: list[msgspec.Raw]) -> Written:
            listed = [observe_any(bytes(item), self.key.plane, int(time.time()), Arrival.LISTED) for item in items]
            return writer.compare_again(connection, listed)

        paced_until = time.monotonic() + _PACED_SECONDS
        async for page in list_pages(collection):
            async with self._pacer.turn(paced_until):
                self._note(await self._write(partial(compare, items=page.items)))
        await self._write(writer.finish_comparing)

    def _note(self, written: Written) -> None:
        for kind, count in written.events.items():
            metrics.EVENTS.labels(kind.name).inc(count)
        metrics.GAPS.labels(self.key.plane).inc(written.app_gaps)
        self._recall(written.recalls)

    def _recall(self, recalls: Iterable[Recall]) -> None:
        for recall in recalls:
            key = (recall.namespace, recall.name)
            for feed in self._plane.feeds[Kind.APPLICATION]:
                app = feed.records.get(key)
                if app and recall.applies_to(app) and (better := amended(app, recall.last_known)) is not app:
                    feed.amend(key, better)
