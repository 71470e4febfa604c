"""Turns changes of any record, and of git, into "these apps changed", once for all subscribers."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import msgspec
from cachetools import FIFOCache

from gateway.errors import GatewayError
from gateway.fleet.findings import findings_of
from gateway.fleet.joins import ExternalSources, Joins
from gateway.fleet.plane import SET_UP_KINDS, Plane, RecordChange
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.runtime.cache import BatchCache
from gateway.runtime.yielding import LoopYielder
from gateway.subscriptions.app_set_invalidation import ParameterChanges
from gateway.subscriptions.palette_invalidation import PaletteChanges

log = logging.getLogger(__name__)

REVIEW_SECONDS = 30  # keeps branch heads polled, and notices the Palette API, which has no watch
_MAX_FINDINGS = 200_000


class ChangeListener(Protocol):
    def apps_changed(self, apps: Sequence[App], *, only_reconciled: bool) -> None:
        """They, or what joins to them, changed. Some may be gone."""

    def recheck(self, *, upstream: bool) -> None:
        """No app changed, yet rights or freshness may have; with `upstream`, values and findings too."""


def _only_reconciled(old: App | None, new: App | None) -> bool:
    return bool(old and new and msgspec.structs.replace(old, reconciled_at=new.reconciled_at) == new)


class _SharedFindings:
    """Findings are the same for all who see the app, so one review works them out once."""

    def __init__(self, fleet: Fleet, external: ExternalSources) -> None:
        self._fleet, self._external = fleet, external
        self.versions: Counter[str] = Counter()  # by app id
        self._latest: dict[str, App] = {}
        self._cache: BatchCache[tuple[str, int], object] = BatchCache(self._compute, FIFOCache(_MAX_FINDINGS))

    async def of(self, apps: Sequence[App]) -> list[object]:
        self._latest.update((app.id, app) for app in apps)
        return await self._cache.get_many([(app.id, self.versions.get(app.id, 0)) for app in apps])

    async def _compute(self, keys: list[tuple[str, int]]) -> list[object]:
        view = FleetView(self._fleet)
        apps = [view.current(app) or app for app in (self._latest[id] for id, _ in keys)]
        # That they cannot be read is one state, whatever the wording of the error.
        found = await findings_of(Joins(view, self._external), apps)
        return [None if isinstance(each, GatewayError) else tuple(each) for each in found]


class _ChangeTracker:
    """All that is kept only while someone listens."""

    def __init__(self, fleet: Fleet, external: ExternalSources, audience: set[ChangeListener]) -> None:
        self._fleet, self._external, self._audience = fleet, external, audience
        planes = fleet.planes.items()
        self._palette = {name: PaletteChanges(plane) for name, plane in planes}
        self._parameters = {name: ParameterChanges(plane, external.app_sets, self._publish) for name, plane in planes}
        self._installations = {name: plane.installation for name, plane in planes}
        self._yielder = LoopYielder()
        self.findings = _SharedFindings(fleet, external)
        self._backlog: asyncio.Queue[tuple[Plane, Kind, Sequence[RecordChange]]] = asyncio.Queue()
        self.prepared = asyncio.Event()
        self._task = asyncio.create_task(self._run())
        for parameters in self._parameters.values():
            parameters.check_all()

    def enqueue(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        if not self.prepared.is_set():
            self._palette[plane.name].mark_changed_during_snapshot(kind)
        self._backlog.put_nowait((plane, kind, changes))

    def close(self) -> None:
        self._task.cancel()
        for parameters in self._parameters.values():
            parameters.close()

    def upstream_changed(self) -> None:
        for parameters in self._parameters.values():
            parameters.check_all()
        self._review(upstream=True)

    def _review(self, *, upstream: bool) -> None:
        if upstream:
            self.findings = _SharedFindings(self._fleet, self._external)
        for member in self._audience:
            member.recheck(upstream=upstream)

    def _publish(self, apps: Sequence[App], *, only_reconciled: bool = False) -> None:
        if not apps:
            return
        by_id = {app.id: app for app in apps}
        if not only_reconciled:
            self.findings.versions.update(by_id.keys())
        distinct = list(by_id.values())
        for member in self._audience:
            member.apps_changed(distinct, only_reconciled=only_reconciled)

    async def _run(self) -> None:
        for palette in self._palette.values():
            for _ in palette.snapshot_targets():
                await self._yielder.yield_if_due()
        self.prepared.set()
        while True:
            try:
                await self._process_changes(*await self._backlog.get())
            except Exception:
                log.exception("working out which apps changed failed")

    async def _process_changes(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        changed: list[App] = []
        reconciled: list[App] = []
        for old, new in changes:
            if kind is Kind.APPLICATION:
                (reconciled if _only_reconciled(old, new) else changed).append(new or old)
            elif kind is Kind.APP_SET:
                self._parameters[plane.name].set_changed(old, new)
            if len(changes) > 1:
                await self._yielder.yield_if_due()
        for apps in self._palette[plane.name].affected(kind, changes):
            changed += apps
            await self._yielder.yield_if_due()
        self._publish(changed)
        self._publish(reconciled, only_reconciled=True)
        if kind in SET_UP_KINDS and self._installations[plane.name] is not plane.installation:
            self._installations[plane.name] = plane.installation
            self.upstream_changed()
        elif kind is Kind.APP_SET and any(not (old and new and old.spec == new.spec) for old, new in changes):
            self._review(upstream=True)
        elif not changes:
            self._review(upstream=kind in (Kind.APP_SET, Kind.PALETTE_APP))


class ChangeFeed:
    def __init__(self, fleet: Fleet, external: ExternalSources) -> None:
        self._fleet, self._external = fleet, external
        self.audience: set[ChangeListener] = set()
        self._watch: _ChangeTracker | None = None
        fleet.listeners.append(self._record_changed)
        external.git.on_heads_moved(self._upstream_changed)

    def join(self, member: ChangeListener) -> None:
        self.audience.add(member)
        self._watch = self._watch or _ChangeTracker(self._fleet, self._external, self.audience)

    def leave(self, member: ChangeListener) -> None:
        self.audience.discard(member)
        if self._watch and not self.audience:
            self._watch.close()
            self._watch = None

    async def prepared(self) -> None:
        """Returns once every later change of a join is sure to be noticed."""
        assert self._watch
        await self._watch.prepared.wait()

    async def findings(self, apps: Sequence[App]) -> list[object]:
        """For each app, something that compares equal for as long as its findings are the same."""
        assert self._watch
        return await self._watch.findings.of(apps)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            self._upstream_changed()

    def _upstream_changed(self) -> None:
        if self._watch:
            self._watch.upstream_changed()

    def _record_changed(self, plane: Plane, kind: Kind, changes: Sequence[RecordChange]) -> None:
        if kind is Kind.APP_SET:
            for old, new in changes:
                if new is None:
                    self._external.app_sets.forget(old.id)
        elif kind is Kind.APPLICATION:
            self._notice_commits(plane, changes)
        if self._watch:
            self._watch.enqueue(plane, kind, changes)

    def _notice_commits(self, plane: Plane, changes: Sequence[RecordChange]) -> None:
        """CD has often seen a commit before our next poll would."""
        git = self._external.git
        seen = {
            (pinned.source.url_with_credentials, new.effective_project, pinned.revision)
            for old, new in changes
            if old and new and old.compared != new.compared
            for pinned in new.compared
            if pinned.revision and pinned.source.is_git
        }
        for url, project, revision in seen:
            with suppress(GatewayError):  # a remote that may not be read is not being polled
                git.saw_commit(git.remote(url, project, plane.installation), revision)
