"""Opens the ledger, records into it, and says whether it can be read."""

import asyncio
import logging
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from gateway.errors import SourceUnavailable, StartupError
from gateway.fleet.store import Fleet
from gateway.ledger import metrics
from gateway.ledger.change_queue import Budget, ChangeQueue
from gateway.ledger.cluster_identity import ClusterIdentity, Transactions
from gateway.ledger.health import Health
from gateway.ledger.location import CHOICES, MEMORY, Location, default_location
from gateway.ledger.metadata import MetadataReader
from gateway.ledger.observations import Observation
from gateway.ledger.redaction import Redactor
from gateway.model.application import App
from gateway.model.palette import PaletteApp
from gateway.runtime.retry import backoff
from gateway.runtime.tasks import BackgroundTasks
from gateway.sources.kubernetes.source import ClusterHandle
from gateway.values.masking import Masker

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.ledger.counterpart_recorder import CounterpartRecorder
    from gateway.ledger.recorder import Recorder
    from gateway.ledger.snapshot import Snapshot
    from gateway.ledger.sql.database import Database

log = logging.getLogger(__name__)
T = TypeVar("T")

_FIRST_OPEN_SECONDS = 3  # A database that is slower than this to answer does not hold up the start.
_SILENT_SECONDS = 15  # A database that takes longer than this over one write counts as down until it answers.
_OBSERVATIONS_AT_ONCE = 200
_NO_ANSWER = "the ledger is unavailable: no answer in time"


class Mode(Enum):
    RECORD = "record"  # `serve` on a cluster
    READ = "read"  # a one-shot command, on a ledger that a server records
    SNAPSHOT = "snapshot"  # a temporary ledger, filled from the fleet with the apps that it is asked about


@dataclass(frozen=True)
class LedgerOptions:
    mode: Mode = Mode.SNAPSHOT
    location: Location | None = None  # None for the default
    is_temporary: bool = False  # a server records into a file that is removed when it stops
    retention_days: int = 400
    queue_bytes: int = 32 * 2**20
    read_seconds: float = 20
    # For a snapshot: what happened before the fleet's present state, oldest first. It is called in a thread.
    past: Callable[[], Iterable[Observation]] | None = None
    palette_past: Sequence[tuple[int, PaletteApp]] = ()  # the same for Palette Applications, each with its time


class Ledger:
    """Use it with `async with`. Entering raises StartupError for a database that is refused."""

    def __init__(
        self,
        options: LedgerOptions,
        fleet: Fleet,
        clusters: Mapping[str, ClusterHandle],
        masker: Masker,
        parent_tasks: BackgroundTasks,
    ) -> None:
        self.tasks = BackgroundTasks(parent_tasks)  # those that must end before the database is closed
        self.options, self.mode = options, options.mode
        self.recorders: list[Recorder] = []
        self.counterpart_recorders: list[CounterpartRecorder] = []
        self.snapshot: Snapshot | None = None  # of a temporary ledger, once that is open
        self.started_at = int(time.time())
        self._health = Health()
        self._fleet, self._clusters, self._redactor = fleet, clusters, Redactor(masker)
        self._cluster_identities = {name: ClusterIdentity(name, cluster) for name, cluster in clusters.items()}
        self._stack = AsyncExitStack()
        self._database: Database | None = None
        self._opening: asyncio.Task[None] | None = None
        self._is_open = False
        self._has_tried_opening = asyncio.Event()

    @property
    def location(self) -> Location | None:
        return self._database.location if self._database else None

    @property
    def knows_more_than_fleet(self) -> bool:
        return self.mode is not Mode.SNAPSHOT or self.options.past is not None

    @property
    def lacks_apps(self) -> bool:
        """Whether it is an open temporary ledger that has not been asked about every app."""
        return bool(self.snapshot and self.snapshot.unrecorded)

    async def __aenter__(self) -> Self:
        metrics.UP.set(self.mode is not Mode.RECORD)
        async with AsyncExitStack() as undo:
            undo.push_async_callback(self._close)
            if self.mode is Mode.RECORD:
                await self._start_recording()
            undo.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    async def _close(self) -> None:
        await self.tasks.close()
        await self._stack.aclose()

    # Reading and writing

    async def require_available(self) -> None:
        """Raise SourceUnavailable unless the ledger is open and takes writes, since it would otherwise fall behind."""
        if self._opening is None:
            self._opening = self.tasks.share(self._open_on_demand())
        if self.mode is not Mode.RECORD:
            await asyncio.shield(self._opening)
        if self._health.failure or not self._is_open:
            raise SourceUnavailable(self._health.failure or "the ledger is unavailable: it is still being opened")

    async def require_apps(self, apps: Iterable[App]) -> None:
        """Have a temporary ledger record these apps. Call it before looking for an app's rows."""
        await self.require_available()
        if self.snapshot and (missing := {app.id: None for app in apps if app.id in self.snapshot.unrecorded}):
            await asyncio.shield(self.tasks.share(self.snapshot.record(missing)))

    async def read(self, work: Callable[["Connection"], T]) -> T:
        await self.require_available()
        try:
            async with asyncio.timeout(self.options.read_seconds):
                return await self._read(work)
        except TimeoutError:
            raise SourceUnavailable(_NO_ANSWER) from None

    async def _read(self, work: Callable[["Connection"], T]) -> T:
        """Read. After a failure, check whether the ledger is at fault, so that one bad query stops no other."""
        from gateway.ledger.sql.database import Damaged
        from gateway.ledger.sql.integrity import try_reading

        try:
            return await self._opened.read(work)
        except SourceUnavailable as error:
            if self.mode is Mode.RECORD and isinstance(error, Damaged):
                self._health.fail(error)
            elif self.mode is Mode.RECORD and not self._health.failure:
                await self.write(try_reading)
            raise

    async def write(self, work: Callable[["Connection"], T]) -> T:
        """Run `work` in a transaction. It must hold `sql.writing.locked` while it writes."""
        alarm = asyncio.get_running_loop().call_later(_SILENT_SECONDS, self._note_silence)
        try:
            return await self._opened.write(work)
        except SourceUnavailable as error:
            metrics.WRITE_FAILURES.inc()
            self._health.fail(error)
            raise
        finally:
            alarm.cancel()

    async def cluster_numbers(self) -> dict[str, int]:
        """Return which of the ledger's clusters each plane is. A plane that it does not have is left out."""
        if self.mode is Mode.SNAPSHOT:
            return dict.fromkeys(self._fleet.planes, 0)
        return await self.find_clusters(self.read)

    async def find_clusters(self, read: Transactions) -> dict[str, int]:
        """Return the same as `cluster_numbers`, for the ledger that `read` reads."""
        numbers = await asyncio.gather(*(each.find(read) for each in self._cluster_identities.values()))
        return {
            name: number for name, number in zip(self._cluster_identities, numbers, strict=True) if number is not None
        }

    async def wait_until_written(self, seconds: float) -> bool:
        """Wait for the changes that the fleet already shows. Returns whether they are all in the ledger."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for recorder in self.recorders:
                    await recorder.wait_until_written()
                for counterpart_recorder in self.counterpart_recorders:
                    await counterpart_recorder.wait_until_written()
            return True
        return False

    async def record(self, observations: Iterable[Observation]) -> None:
        """Record observations that come from no watch, each at its own `seen_at`. Give them oldest first."""
        from gateway.ledger.sql.streams import StreamKey, StreamWriter, open_stream

        remaining = iter(observations)
        clusters = {name: plane.installation.clusters for name, plane in self._fleet.planes.items()}

        def write_some(connection: "Connection") -> bool:
            some = list(islice(remaining, _OBSERVATIONS_AT_ONCE))
            for plane, group in groupby(some, lambda observation: observation.app.plane):
                stream = open_stream(connection, StreamKey(plane))
                writer = StreamWriter(stream, self._redactor, MetadataReader(self._redactor, clusters.get(plane, ())))
                writer.add_unversioned(connection, list(group))
            return bool(some)

        while await self.write(write_some):
            pass

    @property
    def _opened(self) -> "Database":
        if self._database is None:
            raise SourceUnavailable("the ledger is unavailable: it is not open")
        return self._database

    def _note_silence(self) -> None:
        """Let queries fail at once, where each would otherwise wait for the database until its own limit."""
        if self.mode is Mode.RECORD:
            self._health.fail(SourceUnavailable(_NO_ANSWER))

    # Opening

    def _connect(self, location: Location) -> "Database":
        from gateway.ledger.sql.database import Database

        self._database = Database(location)
        self._stack.push_async_callback(self._database.close)
        return self._database

    def _temporary_location(self) -> Location:
        from gateway.ledger.sql.schema import create_file

        file = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="gateway-ledger-"))) / "ledger.db"
        create_file(file)
        return Location(file=file)

    def _recording_location(self) -> Location:
        from gateway.ledger.sql.schema import create_file

        if self.options.is_temporary:
            log.warning("With --ledger %s, the history is lost when the gateway stops", MEMORY)
            try:
                return self._temporary_location()
            except OSError as error:
                raise StartupError(f"--ledger {MEMORY}: cannot make a temporary file: {error.strerror}") from None
        location = self.options.location or default_location()
        try:
            if location.file:
                create_file(location.file)
        except OSError as error:
            if self.options.location:
                raise StartupError(f"--ledger: cannot write {location}: {error.strerror}") from None
            raise StartupError(f"The ledger cannot be kept in {location}: {error.strerror}. {CHOICES}") from None
        log.info("The ledger is kept in %s", location)
        return location

    async def _open_on_demand(self) -> None:
        from gateway.ledger.sql.remasking import has_rows_to_mask, mask_stored_rows
        from gateway.ledger.sql.schema import prepare

        try:
            if self.mode is Mode.READ and self.options.location:
                await prepare(self._connect(self.options.location), migrate=False)
                if await self._opened.read(has_rows_to_mask):
                    raise SourceUnavailable("the ledger is unavailable: `serve` has not finished upgrading it")
            else:
                await prepare(self._connect(self.options.location or self._temporary_location()))
                await mask_stored_rows(self._opened, self._redactor)
                await self._take_snapshot()
            self._is_open = True
        except (SourceUnavailable, StartupError) as error:
            self._health.failure = str(error)
        except OSError as error:
            self._health.failure = f"the ledger is unavailable: no temporary file can be made: {error.strerror}"

    async def _take_snapshot(self) -> None:
        from gateway.ledger.snapshot import Snapshot

        self.snapshot = Snapshot(self._fleet, self.started_at, self._redactor, self.record, self.write)
        if self.options.past:  # It has apps that the fleet lacks, so the fleet cannot tell which a scope matches.
            await self.record(await asyncio.to_thread(self.options.past))
            await self.snapshot.record_all(self.options.palette_past)
        else:
            await self.snapshot.start_empty()

    async def _start_recording(self) -> None:
        from gateway.ledger.counterpart_recorder import CounterpartRecorder
        from gateway.ledger.recorder import Recorder
        from gateway.ledger.sql.schema import prepare

        budget = Budget(self.options.queue_bytes)
        for name, cluster in self._clusters.items():
            plane = self._fleet.planes[name]
            cluster_identity = self._cluster_identities[name]
            watchers = cluster.source.application_watchers
            queues = [ChangeQueue(name, budget) for _ in watchers]
            for watcher, queue in zip(watchers, queues, strict=True):
                watcher.listen(queue)
                recorder = Recorder(
                    plane, watcher, queue, cluster_identity, self.write, self._redactor, self.tasks.pacer
                )
                counterpart_recorder = CounterpartRecorder(plane, recorder, self.write)
                self.recorders.append(recorder)
                self.counterpart_recorders.append(counterpart_recorder)
                self._fleet.listeners.append(counterpart_recorder.fleet_changed)
            for counter in (metrics.GAPS, metrics.DROPPED):
                counter.labels(name)  # Prometheus sees a first increase only if the series was there at 0.
            metrics.QUEUED_BYTES.labels(name).set_function(partial(_held_bytes, queues))
            metrics.LAG.labels(name).set_function(partial(_lag_seconds, queues))
        database = self._connect(self._recording_location())
        first_try = self.tasks.share(prepare(database))
        self._opening = self.tasks.start("recording the ledger", self._open_and_record(first_try))
        await asyncio.wait([first_try], timeout=None if database.location.file else _FIRST_OPEN_SECONDS)
        if first_try.done() and isinstance(error := first_try.exception(), StartupError):
            raise StartupError(f"--ledger: {error}")
        if first_try.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_tried_opening.wait(), _FIRST_OPEN_SECONDS)

    async def _open_and_record(self, first_try: asyncio.Task[None]) -> None:
        from gateway.ledger.retention import Retention, retry_erasing
        from gateway.ledger.sql.remasking import mask_stored_rows
        from gateway.ledger.sql.schema import prepare

        attempt = first_try
        for delay in backoff(0.5, 5):
            try:
                await attempt
                await mask_stored_rows(self._opened, self._redactor)
                break
            except SourceUnavailable as error:
                self._health.fail(error)
            except StartupError as error:
                await asyncio.sleep(delay)  # If this was the first try, the gateway stops with that error meanwhile.
                self._health.fail(SourceUnavailable(f"the ledger is unavailable: {error}"))
            self._has_tried_opening.set()
            await asyncio.sleep(delay)
            attempt = self.tasks.share(prepare(self._opened))
        self._is_open = True
        self._health.recover()
        self._has_tried_opening.set()
        await self._fleet.wait_until_settled()  # An import would slow the first lists down.
        retention = Retention(self.write, self.options.retention_days)
        async with asyncio.TaskGroup() as tasks:
            for recorder in self.recorders:
                tasks.create_task(recorder.run())
                tasks.create_task(retention.run(recorder))
            for counterpart_recorder in self.counterpart_recorders:
                tasks.create_task(counterpart_recorder.run())
            tasks.create_task(retry_erasing(self._opened))
            tasks.create_task(self._health.try_transactions(self.write))
            tasks.create_task(self._health.check_for_damage(self._opened))


def _held_bytes(queues: list[ChangeQueue]) -> float:
    return sum(queue.held_bytes for queue in queues)


def _lag_seconds(queues: list[ChangeQueue]) -> float:
    return max((queue.lag_seconds for queue in queues), default=0)
