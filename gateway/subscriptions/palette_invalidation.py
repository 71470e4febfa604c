"""Finds the apps affected by a change to a Palette object."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from gateway.errors import GatewayError
from gateway.fleet.palette.matching import candidates_for
from gateway.fleet.palette.references import resolve_target
from gateway.fleet.plane import TARGET_KINDS, Plane, RecordChange
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp

AppChunks = Iterator[Sequence[App]]  # the affected apps, a few at a time, so that the caller can yield in between


def _apps_of(plane: Plane, item: PaletteApp) -> list[App]:
    """Find the apps that this version of the object matches. A bare name that several apps share matches none."""
    if item.annotated_app and len(plane.app_index.find("name", item.annotated_app)) > 1:
        item = msgspec.structs.replace(item, annotated_app=None)
    return candidates_for(plane, item)


def _served_target(plane: Plane, item: PaletteApp, kind: Kind) -> object:
    """Return what a client sees of the object's profile, cluster group or cluster, in a form that can be compared."""
    try:
        target = resolve_target(plane, item, kind)
    except GatewayError as error:
        return type(error)
    if target is None:
        return None
    status = (target.observed_version, target.conditions) if kind is Kind.PALETTE_PROFILE else None
    return target.name, target.uid, target.version, target.tags, status


class PaletteChanges:
    """Follows one plane. It remembers what each reference resolves to, and reports apps only when that differs."""

    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._targets: dict[tuple[str, Kind], object] = {}  # by Palette Application id
        self._distrusted: set[Kind] = set()
        self._complete = not plane.availability[Kind.PALETTE_APP].never_loaded_reason

    def snapshot_targets(self) -> Iterator[bool]:
        return (self._refresh_targets(item, TARGET_KINDS) for item in self._plane.palette_index.ordered())

    def distrust_snapshot(self, kind: Kind) -> None:
        """Report every app at this kind's next change, since the stored targets may be too new or missing."""
        self._distrusted.add(kind)

    def affected(self, kind: Kind, changes: Sequence[RecordChange]) -> AppChunks:
        plane = self._plane
        if kind is Kind.APPLICATION:
            yield from self._apps_with_same_name(changes)
        elif kind is Kind.PALETTE_APP:
            yield from self._apps_matching(changes)
        elif kind in TARGET_KINDS:
            report_all = kind in self._distrusted
            self._distrusted.discard(kind)
            for item in plane.palette_index.ordered():
                target_changed = self._refresh_targets(item, (kind,))
                yield _apps_of(plane, item) if target_changed or report_all else ()

    def _apps_matching(self, changes: Sequence[RecordChange]) -> AppChunks:
        plane = self._plane
        for old, new in changes:
            if new:
                self._refresh_targets(new, TARGET_KINDS)
            else:
                for kind in TARGET_KINDS:
                    self._targets.pop((old.id, kind), None)
            yield [app for item in (old, new) if item for app in _apps_of(plane, item)]
        was_complete = self._complete
        self._complete = not plane.availability[Kind.PALETTE_APP].never_loaded_reason
        if self._complete and not was_complete:  # the join was an error until this list arrived
            yield from (_apps_of(plane, item) for item in plane.palette_index.ordered())

    def _apps_with_same_name(self, changes: Sequence[RecordChange]) -> AppChunks:
        """Find apps that gain or lose a match because an annotation's bare name holds only while one app has it."""
        for old, new in changes:
            app = new or old
            if not (old and new) and self._plane.palette_index.find("annotation", app.name):
                others = [other for other in self._plane.app_index.find("name", app.name) if other.id != app.id]
                yield others if len(others) == 1 or len(changes) > 1 else ()

    def _refresh_targets(self, item: PaletteApp, kinds: Iterable[Kind]) -> bool:
        """Store what the object's references resolve to, and return whether any of them changed."""
        changed = False
        for kind in kinds:
            target = _served_target(self._plane, item, kind)
            changed |= self._targets.pop((item.id, kind), None) != target
            if target:
                self._targets[item.id, kind] = target
        return changed
