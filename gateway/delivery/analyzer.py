"""Analyzes the ledger's deploys in the background, so that a query for an outcome or a metric rarely waits for git."""

import asyncio
import logging
import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client import Counter

from gateway.compare import Comparer
from gateway.delivery.records import Rules
from gateway.errors import SourceUnavailable
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.joins.joins import OpenJoins
from gateway.ledger.joins import LedgerJoins
from gateway.ledger.records import AnalysisStatus
from gateway.ledger.service import Ledger, Mode
from gateway.runtime.batches import Batches

if TYPE_CHECKING:
    from gateway.delivery.sql.analyses import Entry

log = logging.getLogger(__name__)

_ANALYZED = Counter("gateway_ledger_judgements", "Attempts by this replica to judge a deploy", ("verdict",))

_DEPLOYS_AT_ONCE = 1_000  # Git reads a commit's files once for each batch.
_MOST_ASKED_APPS = 50
_ASKED_SECONDS = 1
_IDLE_SECONDS = 2
_IMPORT_WAIT_SECONDS = 30


async def _wait_for(work: asyncio.Task[None], seconds: float) -> None:
    """Wait for shared work, which goes on if it takes longer. Raises what it has raised."""
    done, _ = await asyncio.wait([work], timeout=seconds)
    for task in done:
        task.result()


class DeployAnalyzer:
    """Analyzes the deploys that are due, in batches.

    A server on a cluster does so all the time, and first for the apps that a query asks about. A temporary ledger is
    analyzed only as far as queries need it.
    """

    def __init__(self, ledger: Ledger, fleet: Fleet, open_joins: OpenJoins, rules: Rules) -> None:
        self.rules = rules
        self._ledger, self._fleet, self._open_joins = ledger, fleet, open_joins
        self._only_pass: asyncio.Task[None] | None = None
        self._asked_apps: set[int] = set()
        self._asked_pass: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._ledger.mode is Mode.RECORD:
            self._ledger.tasks.start("judging deploys", self._run())

    async def prepare(self) -> None:
        """Wait for a temporary ledger's deploys to be analyzed. Those that take too long count as `unjudged`."""
        if self._ledger.mode is Mode.SNAPSHOT:
            await self._ledger.require_available()
            self._only_pass = self._only_pass or self._ledger.tasks.share(self.analyze_all())
            await _wait_for(self._only_pass, self._ledger.options.read_seconds)

    async def prepare_apps(self, app_ids: Sequence[int]) -> None:
        """Analyze these apps' deploys ahead of all others, and wait for that. A server does so for a few, briefly."""
        if self._ledger.mode is Mode.SNAPSHOT:
            seconds = self._ledger.options.read_seconds
        elif self._ledger.mode is Mode.RECORD and self._fleet.settled:
            app_ids, seconds = app_ids[:_MOST_ASKED_APPS], _ASKED_SECONDS
        else:
            return
        self._asked_apps.update(app_ids)
        if self._asked_pass is None or self._asked_pass.done():
            self._asked_pass = self._ledger.tasks.share(self._analyze_asked())
        await _wait_for(self._asked_pass, seconds)

    async def _analyze_asked(self) -> None:
        while self._asked_apps:
            app_ids, self._asked_apps = self._asked_apps, set()
            await self.analyze_all(app_ids)

    async def analyze_all(self, app_ids: Collection[int] | None = None) -> None:
        """Analyze every deploy that is due now, or those of some apps, without resting between batches."""
        now = int(time.time())
        while await self._analyze_some(now, app_ids):
            pass

    async def _run(self) -> None:
        while True:
            await self._ledger.wait_until_written(_IMPORT_WAIT_SECONDS)  # Until then, the newest deploys are unknown.
            count = 0
            if self._fleet.settled:  # Until then, the credentials for a repository may be unknown.
                try:
                    async with self._ledger.tasks.pacer.turn():
                        count = await self._analyze_some(int(time.time()))
                except SourceUnavailable:
                    pass  # The ledger's own log and metrics report the outage.
                except Exception:
                    log.exception("Judging the ledger's deploys failed")
            if count < _DEPLOYS_AT_ONCE:
                await asyncio.sleep(_IDLE_SECONDS)

    async def _analyze_some(self, now: int, app_ids: Collection[int] | None = None) -> int:
        from gateway.delivery.sql.analyses import read_due  # It loads SQLAlchemy.

        # This gateway can read the repositories of its own clusters only.
        clusters = await self._ledger.cluster_numbers()
        read = partial(read_due, clusters=clusters, now=now, limit=_DEPLOYS_AT_ONCE, app_ids=app_ids)
        due = await self._ledger.read(read)
        if due:
            await self._analyze(due, now)
        return len(due)

    async def _analyze(self, due: Sequence["Entry"], now: int) -> None:
        """Analyze a batch. If that fails, halve the batch until one deploy is left, so that it holds up no other."""
        from gateway.delivery.batch import AnalysisBatch
        from gateway.delivery.sql.analyses import write_results

        view, batches = FleetView(self._fleet), Batches()
        comparer = Comparer(self._open_joins(view), batches)
        batch = AnalysisBatch(comparer, LedgerJoins(self._ledger, view, batches), self.rules, now)
        try:
            with batches:
                results = await batch.run(due)
        except SourceUnavailable:
            raise
        except Exception:
            if len(due) > 1:
                middle = len(due) // 2
                await self._analyze(due[:middle], now)
                await self._analyze(due[middle:], now)
                return
            log.exception("Judging a deploy failed, so it counts as unjudged")
            results = [batch.unreadable(due[0])]
        await self._ledger.write(partial(write_results, results=results))
        for result in results:
            status = result.analysis.status if result.analysis else AnalysisStatus.UNREADABLE
            _ANALYZED.labels(status.name).inc()
