"""Turns changes to any record, and to git, into lists of changed apps. The work is done once for all subscribers."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import msgspec

from gateway.app_sets import Evaluation
from gateway.fleet.plane import SET_UP_KINDS, TARGET_KINDS, Plane, RecordChange
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.joins.joins import OpenJoins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.runtime.tasks import BackgroundTasks
from gateway.runtime.yielding import LoopYielder
from gateway.subscriptions.app_set_invalidation import ParameterChanges
from gateway.subscriptions.findings_cache import Findings, FindingsCache
from gateway.subscriptions.palette_invalidation import PaletteChanges
from gateway.subscriptions.related import WindowTimer, apps_in_rollout, parents_and_children
from gateway.subscriptions.work_budget import WorkBudget

log = logging.getLogger(__name__)

# A regular recheck keeps branch heads polled, and notices changes in the Palette API, which has no watch.
RECHECK_SECONDS = 30


class ChangedApps(NamedTuple):
    apps: Sequence[App]
    changed_at: float  # monotonic time


class Backlog(NamedTuple):
    """What one subscriber has yet to be sent, apart from its snapshot."""

    changes: int
    lag_seconds: float  # the age of the oldest


class ChangeListener(Protocol):
    def apps_changed(self, changed: ChangedApps, *, only_reconciled: bool) -> None:
        """Take note that these apps, or objects joined to them, have changed. Some may have been deleted."""

    def parameters_changed(self, changed: ChangedApps, app_set: AppSet, evaluation: Evaluation) -> None:
        """Take note that nothing but the parameters that the set generates for these apps has changed."""

    def related_changed(self, apps: Sequence[App]) -> None:
        """Take note that the parent, a child or the rollout of these apps has changed."""

    def recheck(self, *, sources_changed: bool) -> None:
        """Take note that rights or staleness may have changed and, with `sources_changed`, values and findings too."""

    def changes_lost(self) -> None:
        """Take note that an error has kept some changes from being reported."""

    def backlog(self) -> Backlog: ...


class _Update(NamedTuple):
    """One notification from the fleet. `changes` is empty when only the kind's availability changed."""

    plane: Plane
    kind: Kind
    changes: Sequence[RecordChange]
    received_at: float  # monotonic time


def _only_reconciled(change: RecordChange) -> bool:
    """Tell whether nothing but the app's `reconciledAt` changed, as it does every few minutes."""
    old, new = change
    return bool(old and new and msgspec.structs.replace(old, reconciled_at=new.reconciled_at) == new)


def _spec_changed(change: RecordChange) -> bool:
    old, new = change
    return old is None or new is None or old.spec != new.spec


class _ChangeTracker:
    """The state and the task that find the changed apps. It exists only while the feed has a listener."""

    def __init__(
        self,
        fleet: Fleet,
        open_joins: OpenJoins,
        listeners: set[ChangeListener],
        window_timer: WindowTimer,
        tasks: BackgroundTasks,
    ) -> None:
        self._fleet = fleet
        self._open_joins = open_joins
        self._listeners = listeners
        self._window_timer = window_timer
        window_timer.restart(fleet.planes.values())
        planes = fleet.planes.items()
        self._palette = {name: PaletteChanges(plane) for name, plane in planes}
        self._parameters = {
            name: ParameterChanges(
                plane, lambda: open_joins(FleetView(fleet)), tasks, self._publish, self._publish_parameters
            )
            for name, plane in planes
        }
        self._installations = {name: plane.installation for name, plane in planes}
        self._yielder = LoopYielder()
        self.updates: deque[_Update] = deque()  # the first one stays here until it has been published
        self._has_updates = asyncio.Event()
        self.findings = FindingsCache(fleet, open_joins)
        self.prepared = asyncio.Event()
        self._task = tasks.start("finding the changed apps", self._run())
        self._check_app_sets()

    def enqueue(self, update: _Update) -> None:
        if not self.prepared.is_set():
            self._palette[update.plane.name].distrust_snapshot(update.kind)
        self.updates.append(update)
        self._has_updates.set()

    def close(self) -> None:
        self._task.cancel()
        self._window_timer.cancel()
        for parameters in self._parameters.values():
            parameters.close()

    def sources_changed(self) -> None:
        self._window_timer.restart(self._fleet.planes.values())
        self._check_app_sets()
        self._recheck(sources_changed=True)

    def _check_app_sets(self) -> None:
        for parameters in self._parameters.values():
            try:
                parameters.check_all()
            except Exception:
                log.exception("looking for changed ApplicationSets failed")
                self._report_lost_changes()

    def _report_lost_changes(self) -> None:
        self.findings = FindingsCache(self._fleet, self._open_joins)
        for listener in self._listeners:
            listener.changes_lost()

    def _notify(self, call: Callable[[ChangeListener], None]) -> None:
        """Make the call on every listener. An error in one loses the change for that listener alone."""
        for listener in self._listeners:
            try:
                call(listener)
            except Exception:
                log.exception("passing a change to a subscriber failed")
                listener.changes_lost()

    def _recheck(self, *, sources_changed: bool) -> None:
        if sources_changed:
            self.findings = FindingsCache(self._fleet, self._open_joins)
        self._notify(lambda listener: listener.recheck(sources_changed=sources_changed))

    def _publish(self, apps: Sequence[App], changed_at: float | None = None, *, only_reconciled: bool = False) -> None:
        if not apps:
            return
        by_id = {app.id: app for app in apps}
        if not only_reconciled:
            self.findings.invalidate(by_id.keys())
        changed = ChangedApps(list(by_id.values()), changed_at or time.monotonic())
        self._notify(lambda listener: listener.apps_changed(changed, only_reconciled=only_reconciled))

    def _publish_parameters(self, apps: Sequence[App], app_set: AppSet, evaluation: Evaluation) -> None:
        self.findings.invalidate(app.id for app in apps)
        changed = ChangedApps(apps, time.monotonic())
        self._notify(lambda listener: listener.parameters_changed(changed, app_set, evaluation))

    async def _run(self) -> None:
        for palette in self._palette.values():
            await self._snapshot_targets(palette)
        self.prepared.set()
        while True:
            await self._has_updates.wait()
            self._has_updates.clear()
            while self.updates:
                await self._process(self.updates[0])
                self.updates.popleft()

    async def _snapshot_targets(self, palette: PaletteChanges) -> None:
        try:
            for _ in palette.snapshot_targets():
                await self._yielder.yield_if_due()
        except Exception:
            log.exception("resolving Palette references failed")
            for kind in TARGET_KINDS:
                palette.distrust_snapshot(kind)

    async def _process(self, update: _Update) -> None:
        try:
            await self._publish_changed_apps(update)
            self._recheck_if_needed(update)
        except Exception:
            log.exception("working out which apps changed failed")
            self._report_lost_changes()

    async def _publish_changed_apps(self, update: _Update) -> None:
        plane, kind, changes, received_at = update
        changed: list[App] = []
        reconciled: list[App] = []
        related: list[App] = []
        for change in changes:
            if kind is Kind.APP_SET:
                self._parameters[plane.name].set_changed(change.old, change.new)
                related += apps_in_rollout(plane, change.old, change.new)
            elif kind is Kind.APPLICATION and _only_reconciled(change):
                reconciled.append(change.new)
            elif kind is Kind.APPLICATION:
                changed.append(change.new or change.old)
                related += parents_and_children(plane, change)
            if len(changes) > 1:
                await self._yielder.yield_if_due()
        for apps in self._palette[plane.name].affected(kind, changes):
            changed += apps
            await self._yielder.yield_if_due()
        self._publish(changed, received_at)
        self._publish(reconciled, received_at, only_reconciled=True)
        if related:
            self._notify(lambda listener: listener.related_changed(related))

    def _recheck_if_needed(self, update: _Update) -> None:
        """Have the listeners look at every app again, if the update can affect apps that it does not name."""
        plane, kind, changes, _ = update
        if kind in SET_UP_KINDS and self._installations[plane.name] is not plane.installation:
            self._installations[plane.name] = plane.installation
            self.sources_changed()
        elif kind is Kind.APP_SET and any(map(_spec_changed, changes)):
            self._recheck(sources_changed=True)
        elif not changes:
            self._recheck(sources_changed=kind in (Kind.APP_SET, Kind.PALETTE_APP))


class ChangeFeed:
    def __init__(self, fleet: Fleet, open_joins: OpenJoins, tasks: BackgroundTasks) -> None:
        self._fleet = fleet
        self._tasks = tasks
        self._open_joins = open_joins
        self.listeners: set[ChangeListener] = set()
        self.budget = WorkBudget()
        self.version = 0  # rises with every change to a record or an external source, and with the sync windows
        self._tracker: _ChangeTracker | None = None
        fleet.listeners.append(self._records_changed)

    @property
    def oldest_change_at(self) -> float | None:
        """The time of the oldest change that the listeners have not been given yet."""
        if self._tracker and self._tracker.updates:
            return self._tracker.updates[0].received_at
        return None

    def join(self, listener: ChangeListener) -> None:
        if self._tracker is None:
            window_timer = WindowTimer(self.sources_changed)
            self._tracker = _ChangeTracker(self._fleet, self._open_joins, self.listeners, window_timer, self._tasks)
        self.listeners.add(listener)

    def leave(self, listener: ChangeListener) -> None:
        self.listeners.discard(listener)
        if self._tracker and not self.listeners:
            self._tracker.close()
            self._tracker = None

    async def prepared(self) -> None:
        """Wait until the feed is sure to notice every later change to an object that is joined to an app."""
        assert self._tracker
        await self._tracker.prepared.wait()

    async def findings(self, apps: Sequence[App]) -> list[Findings]:
        assert self._tracker
        return await self._tracker.findings.get(apps)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            self.sources_changed()

    def sources_changed(self) -> None:
        """Take note that anything that is read from a repository or from Palette may have changed."""
        self.version += 1
        if self._tracker:
            self._tracker.sources_changed()

    def _records_changed(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        self.version += 1
        if self._tracker:
            self._tracker.enqueue(_Update(plane, kind, changes, time.monotonic()))
