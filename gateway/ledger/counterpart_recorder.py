"""Records the Palette counterparts of the apps of one watch.

A counterpart depends on several objects, so its changes cannot be replayed from the server as an Application's are.
They are taken from the fleet as they happen. After a break, every counterpart is compared with the recorded one.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from gateway.errors import SourceUnavailable
from gateway.fleet.palette.matching import best_match, candidates_for, matches_of
from gateway.fleet.plane import Plane, RecordChange
from gateway.ledger import metrics
from gateway.ledger.cluster_identity import Transactions
from gateway.ledger.counterparts import NO_COUNTERPART, CounterpartObservation
from gateway.ledger.recorder import Recorder
from gateway.ledger.records import EventKind
from gateway.ledger.sql import counterparts
from gateway.ledger.sql.streams import Stream
from gateway.ledger.stored import StoredCounterpart
from gateway.model.application import App
from gateway.model.kinds import FeedState, Key, Kind
from gateway.runtime.retry import backoff
from gateway.runtime.yielding import in_chunks

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 30  # how often a quiet watch is marked as recorded up to now
MAX_QUEUED = 20_000  # While the database is down, further changes are dropped, and their apps get a gap.
_FEW_CHANGES = 100  # More than this at once are left to a comparison of all apps, which pauses for other work.
_BATCH_OBSERVATIONS = 200
_BATCH_SECONDS = 0.05
_SOURCE_KINDS = (Kind.APPLICATION, Kind.PALETTE_APP, Kind.PALETTE_PROFILE)


class CounterpartRecorder:
    def __init__(self, plane: Plane, recorder: Recorder, write: Transactions) -> None:
        self.key = recorder.key.of_counterparts()
        self._plane, self._recorder, self._write = plane, recorder, write
        self._queue: deque[CounterpartObservation] = deque()
        self._last_seen: dict[Key, tuple[str, StoredCounterpart]] = {}  # with the app's uid; only apps that have one
        self._put_off: dict[Key, CounterpartObservation] = {}
        self._has_gap = True  # changes may have been missed since all apps were last compared
        self._gap_count = 0
        self._needs_comparing = True
        self._stream: Stream | None = None
        self._noted = 1  # counts the times that there was new work
        self._finished = 0  # how many of those are done
        self._has_work, self._progress = asyncio.Event(), asyncio.Event()

    @property
    def is_current(self) -> bool:
        """Whether it has every change so far, written or queued."""
        return self._is_watching and not self._has_gap

    @property
    def _is_watching(self) -> bool:
        known = self._plane.availability
        profiles = known[Kind.PALETTE_PROFILE]  # If they are forbidden, the rest can still be recorded.
        is_stale = known[Kind.APPLICATION].stale or known[Kind.PALETTE_APP].stale or profiles.stale_reason
        return self._recorder.state is FeedState.LIVE and not (is_stale or profiles.loading)

    def fleet_changed(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        if plane is not self._plane or kind not in _SOURCE_KINDS:
            return
        if not self._is_watching or len(self._queue) >= MAX_QUEUED:
            self._note_gap()
        elif not (plane.palette_apps or self._last_seen or self._has_gap):
            return
        elif kind is Kind.PALETTE_PROFILE or not 0 < len(changes) <= _FEW_CHANGES:
            self._needs_comparing = True
            self._note_work()
        else:
            for app in self._affected(kind, changes):
                self._observe(app)

    async def wait_until_written(self) -> None:
        """Wait until the counterparts that the fleet shows now are in the ledger, unless they are not watched."""
        wanted = self._noted
        while self._finished < wanted and self._is_watching:
            await self._progress.wait()

    async def run(self) -> None:
        delays = backoff(0.2, 4)
        while True:
            self._has_work.clear()
            try:
                await self._record()
            except SourceUnavailable as error:
                log.debug("Plane %s: the ledger waits: %s", self.key.plane, error)
            except Exception:
                log.exception("Plane %s: recording Palette counterparts in the ledger failed", self.key.plane)
            else:
                delays = backoff(0.2, 4)
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._has_work.wait()
                await asyncio.sleep(_BATCH_SECONDS)
                continue
            await asyncio.sleep(next(delays))

    def _note_work(self) -> None:
        self._noted += 1
        self._has_work.set()

    def _note_gap(self) -> None:
        self._has_gap = self._needs_comparing = True
        self._gap_count += 1
        self._note_work()

    def _affected(self, kind: Kind, changes: Sequence[RecordChange]) -> Iterable[App]:
        for old, new in changes:
            if kind is Kind.PALETTE_APP:
                yield from (app for item in (old, new) if item for app in candidates_for(self._plane, item))
            elif old and new:
                yield new
            else:  # An annotation's bare name holds only while one app has it.
                self._last_seen.pop(((old or new).namespace, (old or new).name), None)
                yield from self._plane.app_index.find("name", (old or new).name)

    def _observation(self, app: App) -> CounterpartObservation:
        return CounterpartObservation.of(self._plane, app, best_match(matches_of(self._plane, app)), time.time())

    def _observe(self, app: App, *, even_if_unchanged: bool = False) -> None:
        if self.key.namespace not in ("", app.namespace):
            return
        observation, key = self._observation(app), (app.namespace, app.name)
        state = (observation.uid, observation.counterpart)
        if state == self._last_seen.get(key, (observation.uid, NO_COUNTERPART)) and not even_if_unchanged:
            return
        if observation.counterpart.id:
            self._last_seen[key] = state
        else:
            self._last_seen.pop(key, None)
        self._put_off.pop(key, None)
        self._queue.append(observation._replace(follows_gap=self._has_gap))
        self._note_work()

    async def _record(self) -> None:
        """Write all that has been seen so far, and then mark the time up to which that is so."""
        noted = self._noted
        if self._is_watching or (self._queue and self._recorder.stream):
            stream = await self._wait_for_apps()
            if self._needs_comparing:
                await self._write_queue(stream)  # So the queue stays bounded while writes fail.
            if self._is_watching and self._needs_comparing:
                await self._compare_all(stream)
            self._confirm_put_off()
            noted, now, is_current = self._noted, int(time.time()), self.is_current
            if self._needs_comparing and self._is_watching:
                noted = self._finished  # More has changed meanwhile, which the next round compares.
            await self._write_queue(stream, now if is_current else None)
        self._finished = noted
        progress, self._progress = self._progress, asyncio.Event()
        progress.set()

    async def _wait_for_apps(self) -> Stream:
        """Wait until the ledger has the apps, since a counterpart's rows belong to one."""
        await self._recorder.wait_until_written()
        stream = await self._recorder.wait_for_stream()
        if self._stream and (self._stream.id, self._stream.epoch) != (stream.id, stream.epoch):
            self._note_gap()
        self._stream = stream
        return stream

    async def _compare_all(self, stream: Stream) -> None:
        gap_count = self._gap_count
        # An app that has no counterpart now may have one in the ledger.
        recorded = await self._write(partial(counterparts.recorded_apps, stream=stream)) if self._has_gap else set()
        self._needs_comparing = gap_count != self._gap_count
        if self._plane.palette_apps or self._last_seen or recorded:
            async for keys in in_chunks(list(self._plane.apps)):
                for key in keys:
                    if self._is_watching and (app := self._plane.apps.get(key)):
                        is_unsure = self._has_gap and (key in recorded or key in self._last_seen)
                        self._observe(app, even_if_unchanged=is_unsure)
        if gap_count == self._gap_count:
            self._has_gap = False

    def _confirm_put_off(self) -> None:
        """Queue again what was put off and has not changed since. No replica is that far ahead of this one."""
        now = time.time()
        for key, observation in list(self._put_off.items()):
            if now - observation.seen_at >= HEARTBEAT_SECONDS and self.is_current:
                del self._put_off[key]
                if app := self._plane.apps.get(key):
                    self._queue.append(self._observation(app)._replace(is_confirmed=True))

    async def _write_queue(self, stream: Stream, watched_until: int | None = None) -> None:
        """Write what is queued now. What comes during the wait is left for later, since its app may not be written."""
        remaining = len(self._queue)
        await self._recorder.wait_until_written()
        while remaining or watched_until:
            batch = list(islice(self._queue, min(remaining, _BATCH_OBSERVATIONS)))
            remaining -= len(batch)
            mark = None if remaining else watched_until
            recorded = await self._write(
                partial(counterparts.record, stream=stream, observations=batch, watched_until=mark)
            )
            for _ in batch:
                self._queue.popleft()
            self._put_off |= {(each.namespace, each.name): each for each in recorded.put_off}
            if recorded.events:
                metrics.EVENTS.labels(EventKind.PALETTE_CHANGED.name).inc(recorded.events)
            if not remaining:
                return
