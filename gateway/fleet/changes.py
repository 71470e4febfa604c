"""Turns changes of any record, and of git, into "this app changed", for all subscribers at once."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Protocol

import msgspec

from gateway.fleet.lookups import Upstreams
from gateway.fleet.palette_matching import candidates_for
from gateway.fleet.palette_references import resolve_target
from gateway.fleet.plane import SET_UP_KINDS, TARGET_KINDS, Change, Plane
from gateway.fleet.store import Fleet
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.errors import GatewayError
from gateway.model.installation import Installation
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp, PaletteTarget
from gateway.sources.pacing import Breather
from gateway.values.app_sets import Evaluation

log = logging.getLogger(__name__)

REVIEW_SECONDS = 30  # keeps branch heads polled, and notices the Palette API, which has no watch


class Audience(Protocol):
    def app_changed(self, app: App, *, only_reconciled: bool) -> None: ...

    def review(self, *, rights_changed: bool) -> None:
        """No record changed, yet which apps are seen, match or have findings may have."""


def _only_reconciled(old: App | None, new: App | None) -> bool:
    return bool(old and new and msgspec.structs.replace(old, reconciled_at=new.reconciled_at) == new)


def _outcome(evaluation: Evaluation, app: App) -> object:
    values = evaluation.values_for(app)
    return str(values) if isinstance(values, GatewayError) else msgspec.json.encode(values)


class ChangeFeed:
    def __init__(self, fleet: Fleet, upstreams: Upstreams) -> None:
        self._fleet, self._upstreams = fleet, upstreams
        self.audience: set[Audience] = set()
        self._targets: dict[tuple[str, Kind], PaletteTarget | None] = {}  # by Palette Application id
        self._evaluations: dict[str, Evaluation] = {}  # by ApplicationSet id
        self._installations: dict[str, Installation] = {}
        self._stale: dict[str, bool] = {}
        self._values_due = asyncio.Event()
        fleet.listeners.append(self._record_changed)
        upstreams.git.on_heads_moved(self._git_changed)

    def join(self, member: Audience) -> None:
        if not self.audience:
            self._take_stock()
        self.audience.add(member)

    def leave(self, member: Audience) -> None:
        self.audience.discard(member)
        if not self.audience:
            self._targets.clear()
            self._evaluations.clear()

    async def run(self) -> None:
        """While anyone listens, evaluate the ApplicationSets again whenever their inputs change."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._values_due.wait(), REVIEW_SECONDS)
            if not self._values_due.is_set():
                self._review(rights_changed=False)
            self._values_due.clear()
            planes = self._fleet.planes.values() if self.audience else ()
            comparisons = [self._compare_values(plane, item) for plane in planes for item in plane.app_sets.values()]
            for failure in filter(None, await asyncio.gather(*comparisons, return_exceptions=True)):
                log.error("comparing an ApplicationSet's values failed", exc_info=failure)

    def _take_stock(self) -> None:
        """Note what the joins give now, so that a later change can be told from no change."""
        for plane in self._fleet.planes.values():
            self._installations[plane.name], self._stale[plane.name] = plane.installation, plane.stale
            for item in plane.palette_apps.values():
                self._retarget(plane, item, TARGET_KINDS)
            for app_set in plane.app_sets.values():
                if evaluation := self._upstreams.app_sets.peek(app_set, plane.installation):
                    self._evaluations[app_set.id] = evaluation
        self._values_due.set()

    def _publish(self, apps: Iterable[App], *, only_reconciled: bool = False) -> None:
        for app in apps:
            for member in self.audience:
                member.app_changed(app, only_reconciled=only_reconciled)

    def _review(self, *, rights_changed: bool) -> None:
        for member in self.audience:
            member.review(rights_changed=rights_changed)

    def _git_changed(self) -> None:
        self._values_due.set()
        self._review(rights_changed=False)

    def _record_changed(self, plane: Plane, kind: Kind, changes: Sequence[Change]) -> None:
        if kind is Kind.APP_SET:
            for old, new in changes:
                if new is None:
                    self._upstreams.app_sets.forget(old.id)
                    self._evaluations.pop(old.id, None)
        elif kind is Kind.APPLICATION:
            self._notice_commits(plane, changes)
        if not self.audience:
            return
        if kind in SET_UP_KINDS and self._installations.get(plane.name) is not plane.installation:
            self._installations[plane.name] = plane.installation
            self._values_due.set()
            self._review(rights_changed=True)
        if self._stale.get(plane.name) != plane.stale:
            self._stale[plane.name] = plane.stale
            self._review(rights_changed=True)  # a plane that has just loaded brings its apps into view
        if kind in TARGET_KINDS and changes:
            for item in plane.palette_apps.values():
                if self._retarget(plane, item, (kind,)):
                    self._publish(candidates_for(plane, item))
        for old, new in changes:
            if kind is Kind.APPLICATION:
                self._publish([new or old], only_reconciled=_only_reconciled(old, new))
            elif kind is Kind.PALETTE_APP:
                self._palette_app_changed(plane, old, new)
            elif kind is Kind.APP_SET:
                self._app_set_changed(plane, old, new)

    def _notice_commits(self, plane: Plane, changes: Sequence[Change]) -> None:
        """CD has often seen a commit before our next poll would."""
        git = self._upstreams.git
        for old, new in changes:
            if old and new and old.compared != new.compared:
                for pinned in new.compared:
                    if pinned.revision and pinned.source.is_git:
                        with suppress(GatewayError):  # a remote that may not be read is not being polled
                            remote = git.remote(pinned.source.written_url, new.effective_project, plane.installation)
                            git.saw_commit(remote, pinned.revision)

    def _retarget(self, plane: Plane, item: PaletteApp, kinds: Iterable[Kind]) -> bool:
        changed = False
        for kind in kinds:
            target = None
            with suppress(GatewayError):
                target = resolve_target(plane, item, kind)
            changed |= self._targets.get((item.id, kind)) != target
            self._targets[item.id, kind] = target
        return changed

    def _palette_app_changed(self, plane: Plane, old: PaletteApp | None, new: PaletteApp | None) -> None:
        if new:
            self._retarget(plane, new, TARGET_KINDS)
        elif old:
            for kind in TARGET_KINDS:
                self._targets.pop((old.id, kind), None)
        for item in filter(None, (old, new)):
            self._publish(candidates_for(plane, item))

    def _app_set_changed(self, plane: Plane, old: AppSet | None, new: AppSet | None) -> None:
        if old and new and old.spec == new.spec:
            return
        self._values_due.set()
        self._review(rights_changed=False)
        changed = new or old
        if changed and changed.id not in self._evaluations:  # there is nothing to compare with
            self._publish(filter(changed.owns, plane.app_index.find("app_set", changed.name)))

    async def _compare_values(self, plane: Plane, app_set: AppSet) -> None:
        now = await self._upstreams.app_sets.evaluate(app_set, plane.installation)
        if not self.audience or (app_set.namespace, app_set.name) not in plane.app_sets:
            return
        before, self._evaluations[app_set.id] = self._evaluations.get(app_set.id), now
        if before is None or before is now:
            return
        breather = Breather()
        for app in list(filter(app_set.owns, plane.app_index.find("app_set", app_set.name))):
            if _outcome(before, app) != _outcome(now, app):
                self._publish([app])
            await breather.breathe()
