"""One subscription. A background task follows the change feed and queues events, and never waits for the client."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from typing import NamedTuple

from gateway.access.policy import Rights
from gateway.app_sets import Evaluation
from gateway.errors import GatewayError
from gateway.fleet.view import APP_TYPES, FleetView, parse_id
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.search.matches import Search
from gateway.subscriptions.change_feed import Backlog, ChangedApps, ChangeFeed
from gateway.subscriptions.matcher import CHUNK_SIZE, Matcher, SubscriptionRequest
from gateway.subscriptions.pending_events import Event, EventType, PendingEvents

MAX_LAG_SECONDS = 3  # a subscriber that is further behind is told so
_MAX_WARNINGS = 5  # in one event


class _PlaneAccess(NamedTuple):
    """What decides the client's view of one plane, apart from its records and the external sources."""

    installed: bool | None
    denial: str | None = None  # the error's message, if the caller is denied the whole plane
    rights: Rights | None = None
    stale: bool = False  # always False unless the client selected `stale`


class Subscriber:
    def __init__(
        self, request: SubscriptionRequest, feed: ChangeFeed, new_search: Callable[[], Search], max_queued_events: int
    ) -> None:
        """`new_search` gives joins on a new view of the fleet, so that each step sees the caller's current rights."""
        self._request = request
        self._feed = feed
        self._new_search = new_search
        self._budget = feed.budget
        self._changes: deque[ChangedApps] = deque()  # batches from the feed, which all subscribers share
        self._related: dict[str, App] = {}  # by id: apps to evaluate again, since a related object changed
        self._applying: ChangedApps | None = None
        self._pending = PendingEvents(max_queued_events, initial=request.initial)
        self._matcher = Matcher(request, feed, new_search, self._pending, self._spawn)
        self._access: dict[str, _PlaneAccess] = {}  # by plane name
        self._access_check_due = False
        self._recheck_due = False
        self._work_due = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._task_error: BaseException | None = None
        self._view: FleetView | None = None
        self._view_version = -1  # of the feed, when `_view` was made

    # Called by the change feed

    def apps_changed(self, changed: ChangedApps, *, only_reconciled: bool) -> None:
        if self._request.selected.reconciled_at or not only_reconciled:
            self._changes.append(changed)
            self._work_due.set()

    def parameters_changed(self, changed: ChangedApps, app_set: AppSet, evaluation: Evaluation) -> None:
        """Pass on the change for the apps whose parameters the caller may see. An event would tell of the others."""
        gate = self._new_search().joins.gate
        try:
            gate.require_generators(app_set, evaluation)
        except GatewayError:
            return
        changed = changed._replace(apps=[app for app in changed.apps if gate.shows_parameters(app)])
        if changed.apps:
            self.apps_changed(changed, only_reconciled=False)

    def related_changed(self, apps: Sequence[App]) -> None:
        if self._request.selected.related:
            self._related.update((app.id, app) for app in apps)
            self._work_due.set()

    def recheck(self, *, sources_changed: bool) -> None:
        request = self._request
        if sources_changed and (request.depends_on_sources or request.selected.related):
            self._recheck_due = True
        else:
            self._access_check_due = True  # not now, since the feed calls every subscriber in one step
        self._work_due.set()

    def changes_lost(self) -> None:
        self._pending.reset()
        self._recheck_due = True
        self._work_due.set()

    def backlog(self) -> Backlog:
        size = len(self._changes) + len(self._matcher.changes_awaiting_sources) + self._pending.size
        return Backlog(size, self._lag_seconds())

    def _lag_seconds(self) -> float:
        """Return the age of the oldest change that the client has not been sent, at whichever stage it waits."""
        now = time.monotonic()
        awaiting_sources = self._matcher.changes_awaiting_sources
        oldest = min(
            self._feed.oldest_change_at or now,
            self._changes[0].changed_at if self._changes else now,
            self._applying.changed_at if self._applying else now,
            next(iter(awaiting_sources.values())) if awaiting_sources else now,
            self._pending.oldest_change_at or now,
        )
        return now - oldest

    # Sending events

    async def events(self) -> AsyncGenerator[Event, None]:
        self._start()
        try:
            while True:
                if self._task_error or not self._pending:
                    await self._wait_for_event()
                # Equal shares keep subscribers at the same event, so that they can share its reply even when behind.
                await self._budget.wait(equal_share=True)
                if not self._pending:
                    continue  # an app was added and removed again during that wait
                if event := self._recheck_access(self._pending.take()):
                    yield self._attach_lag(self._attach_warnings(event))
        finally:
            self._feed.leave(self)
            for task in self._tasks:
                task.cancel()

    def _start(self) -> None:
        """List the apps and join the feed with no await in between, so that no change is missed."""
        view = self._new_view()
        where = self._request.where
        apps = view.apps(where.planes, where.within, marks_stale=False).items
        self._access = self._access_by_plane(view)
        self._pending.warnings.update(view.warnings)
        stale_planes = view.stale_planes()
        self._feed.join(self)
        self._spawn(self._run(apps, stale_planes))

    async def _wait_for_event(self) -> None:
        """Return when an event is pending. Raise the error of any background task that has failed."""
        while not (self._pending or self._task_error):
            self._pending.changed.clear()
            await self._pending.changed.wait()
        if self._task_error:
            raise self._task_error

    def _recheck_access(self, event: Event) -> Event | None:
        """Withhold the event's app if the caller has lost the right to see it since the event was queued."""
        view = self._current_view()
        if event.app and not ((latest := view.current(event.app)) and (latest is event.app or view.sees(event.app))):
            self._matcher.forget(event.app.id)
            if event.type is EventType.ADDED:
                return None
            event = Event(EventType.REMOVED, event.app_id)
        if event.type is EventType.REMOVED:
            locator = parse_id(event.app_id or "", APP_TYPES)
            if locator and (error := view.why_withheld(locator)):
                self._pending.warnings[str(error)] = error
        return event

    def _attach_warnings(self, event: Event) -> Event:
        """Move the pending warnings onto the event. During a snapshot they wait for SNAPSHOT_END."""
        if not self._pending.warnings or self._pending.in_snapshot:
            return event
        warnings = list(self._pending.warnings.values())[:_MAX_WARNINGS]
        self._pending.warnings.clear()
        error_type = type(warnings[0])
        return event._replace(warning=error_type("; ".join(map(str, warnings))))

    def _attach_lag(self, event: Event) -> Event:
        lag = self._lag_seconds()
        return event._replace(lag_seconds=round(lag, 1)) if lag > MAX_LAG_SECONDS else event

    # Following changes

    def _spawn(self, job: Coroutine[None, None, None]) -> None:
        """Run a background task for at most as long as the subscription. If it fails, so does the subscription."""
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self._task_error = task.exception()
            self._pending.changed.set()

    async def _run(self, apps_at_start: list[App], stale_planes: list[str]) -> None:
        await self._feed.prepared()
        await self._budget.wait()
        await self._matcher.start(apps_at_start, stale_planes)
        del apps_at_start  # otherwise these records would stay in memory for as long as the subscription
        while True:
            await self._work_due.wait()
            self._work_due.clear()
            if self._access_check_due:
                await self._check_access()
            if self._recheck_due:
                await self._recheck_all_apps()
            while self._changes:
                await self._budget.wait()
                self._applying = self._take_changes()
                await self._apply_changes(self._applying)
                self._applying = None
            if self._related:
                await self._recheck_related_apps()

    def _take_changes(self) -> ChangedApps:
        """Take the oldest batch, merged with as many later ones as fit in a chunk, so that a backlog costs less."""
        first = self._changes.popleft()
        if not self._changes or len(first.apps) >= CHUNK_SIZE:
            return first
        merged = {app.id: app for app in first.apps}
        while self._changes and len(merged) + len(self._changes[0].apps) <= CHUNK_SIZE:
            for app in self._changes.popleft().apps:
                merged[app.id] = app
        return ChangedApps(list(merged.values()), first.changed_at)

    async def _apply_changes(self, changed: ChangedApps) -> None:
        for start in range(0, len(changed.apps), CHUNK_SIZE):
            await self._budget.wait()
            view = self._current_view()
            visible = []
            for app in changed.apps[start : start + CHUNK_SIZE]:
                if current := view.current(app):
                    visible.append(current)
                else:
                    self._matcher.remove(app.id, changed.changed_at)
            await self._matcher.match(visible, changed.changed_at)

    async def _recheck_related_apps(self) -> None:
        """Evaluate the apps whose parent, children or rollout changed. Only those that now differ get an event."""
        await self._budget.wait()
        apps = self._related.values()
        self._related = {}
        view = self._new_view()
        await self._matcher.match(list(filter(None, map(view.current, apps))))

    async def _check_access(self) -> None:
        """Ask for a recheck of every app if the caller's rights or a plane's state have changed."""
        await self._budget.wait()
        self._access_check_due = False
        if self._access_by_plane(self._new_view()) != self._access:
            self._recheck_due = True

    async def _recheck_all_apps(self) -> None:
        """Evaluate every app again, after a change to the caller's rights, a plane's state or an external source."""
        await self._budget.wait()
        await self._new_view().warm_visibility_cache()
        self._recheck_due = False
        view = self._new_view()
        where = self._request.where
        try:
            apps = view.apps(where.planes, where.within).items
        except GatewayError:
            apps = []
        gone = self._matcher.tracked_ids() - {app.id for app in apps}
        newly_denied = self._update_access(view)
        if newly_denied and not (gone or self._pending):
            self._pending.reset()  # no other event is coming that could carry the warning
        for id in sorted(gone):
            self._matcher.remove(id)
            await self._budget.wait()
        await self._matcher.match(apps)

    def _update_access(self, view: FleetView) -> bool:
        """Store the caller's access, and keep the warnings in step with it. Return whether a plane is newly denied."""
        before = self._access
        self._access = self._access_by_plane(view)
        denials = {access.denial for access in self._access.values()}
        for access in before.values():
            if access.denial and access.denial not in denials:
                self._pending.warnings.pop(access.denial, None)
        newly_denied = False
        for plane, access in self._access.items():
            if access.denial and access != before.get(plane) and (error := view.access_error(plane)):
                self._pending.warnings[access.denial] = error
                newly_denied = True
        return newly_denied

    def _access_by_plane(self, view: FleetView) -> dict[str, _PlaneAccess]:
        wanted = self._request.where.planes
        access = {}
        for plane in view.planes:
            if wanted is not None and plane.name not in wanted:
                continue
            stale = self._request.selected.stale and plane.stale
            if not plane.installed:
                access[plane.name] = _PlaneAccess(plane.installed, stale=stale)
            elif error := view.access_error(plane.name):
                access[plane.name] = _PlaneAccess(plane.installed, denial=str(error))
            else:
                access[plane.name] = _PlaneAccess(plane.installed, rights=view.rights(plane.name), stale=stale)
        return access

    def _current_view(self) -> FleetView:
        """Return a view with the caller's current rights. It is kept until anything in the fleet changes."""
        if self._view is None or self._view_version != self._feed.version:
            self._view, self._view_version = self._new_view(), self._feed.version
        return self._view

    def _new_view(self) -> FleetView:
        return self._new_search().joins.view
