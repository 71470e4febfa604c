"""Tracks which apps match one subscription, and queues an event whenever the client's copy of one is out of date."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.fleet.view import FleetView
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.search.filters import AppFilter
from gateway.search.matches import Search
from gateway.subscriptions.change_feed import ChangeFeed
from gateway.subscriptions.findings_cache import Findings, read_findings
from gateway.subscriptions.pending_events import PendingEvents
from gateway.subscriptions.related import RelatedField, related_state
from gateway.subscriptions.source_queues import Batch, SourceQueues, Spawn

Prefetch = Callable[[Joins, Sequence[App]], Awaitable[object]]

CHUNK_SIZE = 250  # the apps that are evaluated in one step


@dataclass(frozen=True)
class SelectedFields:
    """What the client selected. The flags are for fields that change often, or without a change to the app's record."""

    reconciled_at: bool = False
    findings: bool = False
    stale: bool = False
    related: tuple[RelatedField, ...] = ()  # those that depend on other objects or on the time
    prefetches: tuple[Prefetch, ...] = ()  # run in batches before events are queued, so that no event waits for git


@dataclass(frozen=True)
class SubscriptionRequest:
    where: AppFilter
    selected: SelectedFields
    initial: bool  # whether the client asked for a snapshot

    @property
    def depends_on_sources(self) -> bool:
        """Whether a change in git or the Palette API alone can call for an event."""
        return self.where.reads_upstream or self.selected.findings


class _DerivedState(NamedTuple):
    """The selected values that are not in an app's record. A field that was not selected keeps its default."""

    stale: bool = False
    findings: Findings = None
    related: tuple[object, ...] = ()


# Most apps are in one of these states. Sharing them saves a tuple for each app of each subscription.
_FRESH = _DerivedState(stale=False)
_STALE = _DerivedState(stale=True)


class Matcher:
    def __init__(
        self,
        request: SubscriptionRequest,
        feed: ChangeFeed,
        new_search: Callable[[], Search],
        pending: PendingEvents,
        spawn: Spawn,
    ) -> None:
        self._request = request
        self._feed = feed
        self._new_search = new_search
        self._pending = pending
        self._budget = feed.budget
        self._source_queues = SourceQueues(self._match_with_sources, spawn, feed.budget)
        self._matching: dict[str, _DerivedState | None] = {}  # by app id; None until the app has been evaluated
        self._unevaluated: set[str] = set()  # ids of the apps that existed at the start and are yet to be evaluated
        self._stale_at_start: list[str] = []  # plane names

    @property
    def changes_awaiting_sources(self) -> Mapping[str, float]:
        """The times of the changes that wait for git, by app id, oldest first."""
        return self._source_queues.change_times

    def tracked_ids(self) -> set[str]:
        """Return the ids of the apps that match, or are waiting for git to say whether they do."""
        return self._matching.keys() | self._source_queues.ids()

    async def start(self, apps: list[App], stale_planes: list[str]) -> None:
        """Evaluate the apps that existed when the subscription began. The snapshot ends with the last of them."""
        self._unevaluated = {app.id for app in apps}
        self._stale_at_start = stale_planes
        if not apps:
            self._pending.end_snapshot()
        await self.match(apps)

    async def match(self, apps: list[App], changed_at: float | None = None) -> None:
        """Evaluate the apps that memory alone decides, and queue the others to wait for their sources.

        `changed_at` is the monotonic time at which the apps changed, or None if they are only being evaluated again.
        """
        where = self._request.where
        for start in range(0, len(apps), CHUNK_SIZE):
            await self._budget.wait()
            search = self._new_search()
            chunk = apps[start : start + CHUNK_SIZE]
            candidates = chunk
            if not where.reads_upstream:
                candidates = (await where.evaluate(search, chunk)).possible
            if len(candidates) < len(chunk):
                for id in {app.id for app in chunk} - {app.id for app in candidates}:
                    self.remove(id, changed_at)
            for app in candidates:
                await self._match_candidate(search.joins.view, app, changed_at)

    def remove(self, id: str, changed_at: float | None = None) -> None:
        """Record that an app does not match. If it did before, the client gets REMOVED."""
        self._source_queues.discard(id)
        if id in self._matching or id in self._unevaluated:
            self._record(id, None, None, changed_at or time.monotonic())

    def forget(self, id: str) -> None:
        """Record that the client does not have this app, without queueing an event."""
        self._matching.pop(id, None)

    async def _match_candidate(self, view: FleetView, app: App, changed_at: float | None) -> None:
        request = self._request
        state = self._derived_state(view, app)
        if request.selected.stale and app.id in self._unevaluated:
            was_stale = app.plane in self._stale_at_start
            if state.stale != was_stale:
                changed_at = changed_at or time.monotonic()
        needs_prefetch = request.selected.prefetches and self._needs_event(app.id, state, changed_at)
        if not (request.depends_on_sources or needs_prefetch):
            self._record(app.id, app, state, changed_at)
            return
        if app.id in self._unevaluated and not request.initial:
            self._matching.setdefault(app.id, None)  # the client may already have the app, from a query
        await self._source_queues.add(app, changed_at)

    async def _match_with_sources(self, batch: Batch) -> None:
        """Evaluate apps that share their sources. Apps can leave `batch` at any await, so each step reads it anew."""
        selected = self._request.selected
        search = self._new_search()
        joins = search.joins
        result = await self._request.where.evaluate(search, [queued.app for queued in batch.values()])
        errors = result.errors_by_app
        await self._budget.wait()  # a read of git resumes every subscriber that shared it at the same moment

        # An app that cannot be evaluated stays as the client has it: an outage of git does not mean that it left.
        matches = [app for app in result.possible if app.id not in errors or self._is_known_match(app.id)]
        findings = await self._findings(joins, matches) if selected.findings else [None] * len(matches)
        await self._budget.wait()
        findings_by_id = {app.id: found for app, found in zip(matches, findings, strict=True)}

        def state_of(app: App) -> _DerivedState:
            return self._derived_state(joins.view, app, findings_by_id.get(app.id))

        to_send = [
            queued.app
            for id, queued in batch.items()
            if id in findings_by_id and self._needs_event(id, state_of(queued.app), queued.changed_at)
        ]
        if to_send:
            for prefetch in selected.prefetches:
                await prefetch(joins, to_send)
                await self._budget.wait()

        self._warn_of_filter_errors(batch, errors)
        for id, queued in batch.items():
            if id in findings_by_id:
                self._record(id, queued.app, state_of(queued.app), queued.changed_at)
            else:
                self._record(id, None, None, queued.changed_at)

    async def _findings(self, joins: Joins, apps: list[App]) -> list[Findings]:
        """Return the findings as this caller sees them, so that a change to a hidden one brings no event."""
        planes = {app.plane for app in apps}
        if any(not joins.view.access_error(plane) and joins.gate.may_withhold(plane) for plane in planes):
            return await read_findings(joins, apps)
        return await self._feed.findings(apps)

    def _warn_of_filter_errors(self, batch: Batch, errors: dict[str, GatewayError]) -> None:
        for id, error in errors.items():
            if id in batch:
                message = f"where: some apps could not be judged, such as {id}: {error}"
                self._pending.warnings["where"] = type(error)(message)
                return

    def _derived_state(self, view: FleetView, app: App, findings: Findings = None) -> _DerivedState:
        stale = self._request.selected.stale and view.is_stale(app.plane)
        fields = self._request.selected.related
        related = related_state(fields, view, app) if fields else ()
        if findings is None and not related:
            return _STALE if stale else _FRESH
        return _DerivedState(stale, findings, related)

    def _is_known_match(self, id: str) -> bool:
        return id in self._matching and id not in self._unevaluated

    def _needs_event(self, id: str, state: _DerivedState | None, changed_at: float | None) -> bool:
        """Tell whether the client's copy of the app is out of date. `state` is None for an app that does not match."""
        if changed_at:
            return True
        if id in self._unevaluated and not self._request.initial:
            return False
        return state is None or self._matching.get(id) != state

    def _record(self, id: str, app: App | None, state: _DerivedState | None, changed_at: float | None) -> None:
        """Store the result for one app, and queue its event. `app` and `state` are None when it does not match."""
        matched_before = id in self._matching
        if (app or matched_before) and self._needs_event(id, state, changed_at):
            self._pending.put(id, app, matched_before=matched_before, changed_at=changed_at)
        if app:
            self._matching[id] = state
        elif matched_before:
            del self._matching[id]
        if id in self._unevaluated:
            self._unevaluated.remove(id)
            if not self._unevaluated:
                self._unevaluated = set()  # an emptied set would keep its memory
                self._pending.end_snapshot()
