"""One subscription: which apps match it, kept current by a task that never waits for the reader."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from gateway.errors import GatewayError
from gateway.fleet.filters import AppFilter
from gateway.fleet.joins import Joins
from gateway.fleet.view import APP_TYPES, FleetView, parse_id
from gateway.model.application import App
from gateway.runtime.yielding import LoopYielder
from gateway.subscriptions.change_feed import ChangeFeed
from gateway.subscriptions.pending_events import Event, EventType, PendingEvents
from gateway.subscriptions.source_queues import Batch, SourceQueues

__all__ = ["Event", "EventType", "Prefetch", "SelectedFields", "Subscriber"]

Prefetch = Callable[[Joins, Sequence[App]], Awaitable[object]]

_SLICE = 250
_FEW = 5  # so few apps are judged at once, without waiting for a turn
_MAX_CAVEATS = 5
_LEFT = object()  # equal to no app's extras


@dataclass(frozen=True)
class SelectedFields:
    """What the reader selected. The flags are fields that change often, or with no change of a record."""

    reconciled_at: bool = False
    findings: bool = False
    stale: bool = False
    prefetches: tuple[Prefetch, ...] = ()  # read in batches before the events go out, so that no event waits for git


class Subscriber:
    def __init__(
        self,
        changes: ChangeFeed,
        fresh_lookups: Callable[[], Joins],
        where: AppFilter,
        selected_fields: SelectedFields,
        max_queue: int,
        *,
        initial: bool,
    ) -> None:
        self._changes, self._fresh_lookups = changes, fresh_lookups
        self._where, self._selected_fields, self._initial = where, selected_fields, initial
        self._follows_upstream = where.reads_upstream or selected_fields.findings
        self._matching: dict[str, object] = {}  # by app id: what the reader follows, besides the record
        self._unjudged: set[str] = set()  # of the apps that were there at the start
        self._inbox: deque[Sequence[App]] = deque()  # batches, which all subscribers share
        self._pending = PendingEvents(max_queue, initial=initial)
        self._queues = SourceQueues(self._match_with_sources, self._spawn)
        self._standing: dict[str, object] = {}
        self._stale_at_start: list[str] = []
        self._caveats: dict[object, GatewayError] = {}  # for the next event that can carry them
        self._review_due = False
        self._work_due = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        # It lasts, so it is overdue after any pause: subscribers that are woken together take turns from the start.
        self._yielder = LoopYielder()

    def apps_changed(self, apps: Sequence[App], *, only_reconciled: bool) -> None:
        if self._selected_fields.reconciled_at or not only_reconciled:
            self._inbox.append(apps)
            self._work_due.set()

    def recheck(self, *, upstream: bool) -> None:
        if (upstream and self._follows_upstream) or self._access_state(self._fresh_lookups().view) != self._standing:
            self._review_due = True
            self._work_due.set()

    async def events(self) -> AsyncGenerator[Event, None]:
        view = self._fresh_lookups().view
        self._spawn(self._run(view.apps(self._where.planes, self._where.within, marks_stale=False).items))
        self._standing, self._stale_at_start = self._access_state(view), view.stale_planes()
        self._caveats.update(view.warnings.items())
        self._changes.join(self)
        pending, yielder = self._pending, LoopYielder()
        try:
            while True:
                while not (pending or self._failure):
                    pending.changed.clear()
                    await pending.changed.wait()
                if self._failure:
                    raise self._failure
                if event := self._recheck_access(pending.take()):
                    yield event
                if pending:
                    await yielder.yield_if_due()  # writing to a socket with room never pauses
        finally:
            self._changes.leave(self)
            for task in self._tasks:
                task.cancel()

    def _recheck_access(self, event: Event) -> Event | None:
        """The last check before an event leaves: the right to its app may have gone since it was judged."""
        view = self._fresh_lookups().view
        if event.app and not (view.current(event.app) and view.sees(event.app)):
            self._matching.pop(event.app.id, None)
            if event.type is EventType.ADDED:
                return None
            event = Event(EventType.REMOVED, event.app_id)
        if event.type is EventType.REMOVED and (place := parse_id(event.app_id or "", APP_TYPES)):
            refusal = view.access_error(place.plane or "")
            if refusal:
                self._caveats[str(refusal)] = refusal
        if not self._caveats or self._pending.in_snapshot:  # SNAPSHOT_END says what the snapshot lacks
            return event
        caveats, self._caveats = list(self._caveats.values())[:_MAX_CAVEATS], {}
        return event._replace(caveat=type(caveats[0])("; ".join(map(str, caveats))))

    def _spawn(self, job: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                self._failure = task.exception()
                self._pending.changed.set()

        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(ended)

    def _access_state(self, view: FleetView) -> dict[str, object]:
        """For each plane, all that decides what the reader has of it, besides records and upstream sources."""
        return {
            plane.name: str(refusal)
            if plane.installed and (refusal := view.access_error(plane.name))
            else (plane.installed and (view.rights(plane.name),), self._selected_fields.stale and plane.stale)
            for plane in view.planes
            if self._where.planes is None or plane.name in self._where.planes
        }

    async def _run(self, apps: list[App]) -> None:
        await self._changes.prepared()
        await self._yielder.yield_if_due()
        self._unjudged = {app.id for app in apps}
        if not apps:
            self._pending.end_snapshot()
        await self._match(apps, changed=False)
        del apps  # or every record of that moment would live as long as the subscription
        while True:
            await self._work_due.wait()
            self._work_due.clear()
            if self._review_due:
                await self._review()
            while self._inbox:
                await self._apply_changes(self._inbox.popleft())

    async def _apply_changes(self, changed: Sequence[App]) -> None:
        for start in range(0, len(changed), _SLICE):
            if len(changed) > _FEW or len(self._inbox) > _FEW:
                await self._yielder.yield_if_due()
            view, present = self._fresh_lookups().view, []
            for app in changed[start : start + _SLICE]:
                if current := view.current(app):
                    present.append(current)
                else:
                    self._drop(app.id)
            await self._match(present, changed=True)

    async def _review(self) -> None:
        await self._yielder.yield_if_due()
        await self._fresh_lookups().view.warm_visibility_cache()
        self._review_due = False
        view = self._fresh_lookups().view
        before, self._standing = self._standing, self._access_state(view)
        for withdrawn in before.values():
            if withdrawn not in self._standing.values():
                self._caveats.pop(withdrawn, None)
        try:
            apps = view.apps(self._where.planes, self._where.within).items
        except GatewayError:
            apps = []
        gone = (self._matching.keys() | self._queues.ids()) - {app.id for app in apps}
        for plane, standing in self._standing.items():
            if standing != before.get(plane) and isinstance(standing, str) and (refusal := view.access_error(plane)):
                self._caveats[standing] = refusal
                if not (gone or self._pending):
                    self._pending.reset()  # there is no other event to say why
        for id in sorted(gone):
            self._drop(id)
            await self._yielder.yield_if_due()
        await self._match(apps, changed=False)

    async def _match(self, apps: list[App], *, changed: bool) -> None:
        """Settle what memory alone can, and hand the rest to the lanes."""
        for start in range(0, len(apps), _SLICE):
            if len(apps) > _FEW:
                await self._yielder.yield_if_due()
            joins, chunk = self._fresh_lookups(), apps[start : start + _SLICE]
            passed = chunk if self._where.reads_upstream else (await self._where.evaluate(joins, chunk)).possible
            if len(passed) < len(chunk):
                for id in {app.id for app in chunk} - {app.id for app in passed}:
                    self._drop(id)
            for app in passed:
                stale = self._selected_fields.stale and joins.view.is_stale(app.plane)
                moved = changed or self._staleness_changed_since_start(app, stale=stale)
                if self._follows_upstream or (
                    self._selected_fields.prefetches and self._needs_event(app.id, stale, changed=moved)
                ):
                    if app.id in self._unjudged and not self._initial:
                        self._matching.setdefault(app.id, None)  # the reader may have it, from a query
                    await self._queues.add(app, changed=moved)
                else:
                    self._record_match(app.id, app, stale, changed=moved)

    def _staleness_changed_since_start(self, app: App, *, stale: bool) -> bool:
        """Whether its plane was lost or found between the start and the app's first judgement."""
        return self._selected_fields.stale and app.id in self._unjudged and stale != (app.plane in self._stale_at_start)

    async def _match_with_sources(self, batch: Batch) -> None:
        joins = self._fresh_lookups()
        apps, doubts = await self._where.evaluate(joins, [waiting.app for waiting in batch.values()])
        await self._yield_if_large(batch)
        # An app in doubt stays as the reader has it: git being down is no reason to say that it left.
        apps = [
            app for app in apps if app.id not in doubts or (app.id in self._matching and app.id not in self._unjudged)
        ]
        findings = await self._changes.findings(apps) if self._selected_fields.findings else [None] * len(apps)
        await self._yield_if_large(batch)
        kept = {app.id: found for app, found in zip(apps, findings, strict=True)}

        def extras(app: App) -> object:
            stale = self._selected_fields.stale and joins.view.is_stale(app.plane)
            return (stale, kept.get(app.id)) if self._selected_fields.findings else stale

        news = [
            app
            for id, (app, changed) in batch.items()
            if id in kept and self._needs_event(id, extras(app), changed=changed)
        ]
        for join in self._selected_fields.prefetches if news else ():
            await join(joins, news)
            await self._yield_if_large(batch)
        if doubted := next((id for id in doubts if id in batch), None):
            error = doubts[doubted]
            self._caveats["doubt"] = type(error)(f"where: some apps could not be judged, such as {doubted}: {error}")
        for id, (app, changed) in batch.items():
            self._record_match(id, app if id in kept else None, extras(app), changed=changed)

    async def _yield_if_large(self, batch: Batch) -> None:
        """One read of git ends for all the subscribers that shared it at the same moment."""
        if len(batch) > _FEW:
            await self._yielder.yield_if_due()

    def _needs_event(self, id: str, extras: object, *, changed: bool) -> bool:
        if not (changed or self._initial) and id in self._unjudged:
            return False
        return changed or id not in self._matching or self._matching[id] != extras

    def _drop(self, id: str) -> None:
        self._queues.discard(id)
        if id in self._matching or id in self._unjudged:
            self._record_match(id, None, None, changed=True)

    def _record_match(self, id: str, app: App | None, extras: object, *, changed: bool) -> None:
        """`app` is None when it does not match."""
        matched_before = id in self._matching
        if (app or matched_before) and self._needs_event(id, extras if app else _LEFT, changed=changed):
            self._pending.put(id, app, matched_before=matched_before)
        if app:
            self._matching[id] = extras
        elif matched_before:
            del self._matching[id]
        if id in self._unjudged:
            self._unjudged.remove(id)
            if not self._unjudged:
                self._unjudged = set()  # an emptied set keeps its memory
                self._pending.end_snapshot()
