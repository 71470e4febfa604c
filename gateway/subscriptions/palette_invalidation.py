"""Which apps a change on the Palette side is a change of."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from gateway.errors import GatewayError
from gateway.fleet.palette.matching import candidates_for
from gateway.fleet.palette.references import resolve_target
from gateway.fleet.plane import TARGET_KINDS, Plane, RecordChange
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp

Steps = Iterator[Sequence[App]]  # the changed apps, a few at a time, so that the caller can pause between


def _apps_of(plane: Plane, item: PaletteApp) -> list[App]:
    """Those that it matches, or did before it changed. A bare name that several apps share matches none."""
    if item.annotated_app and len(plane.app_index.find("name", item.annotated_app)) > 1:
        item = msgspec.structs.replace(item, annotated_app=None)
    return candidates_for(plane, item)


def _served_target(plane: Plane, item: PaletteApp, kind: Kind) -> object:
    try:
        target = resolve_target(plane, item, kind)
    except GatewayError as error:
        return type(error)
    return target and (target.name, target.uid, target.version, target.tags)


class PaletteChanges:
    """Of one plane. It notes what each reference gives, so that a later change can be told from no change."""

    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._targets: dict[tuple[str, Kind], object] = {}  # by Palette Application id
        self._unsure: set[Kind] = set()  # changed while stock was being taken, so the notes may be too new
        self._complete = not plane.availability[Kind.PALETTE_APP].never_loaded_reason

    def snapshot_targets(self) -> Iterator[bool]:
        return (self._refresh_targets(item, TARGET_KINDS) for item in self._plane.palette_index.ordered())

    def mark_changed_during_snapshot(self, kind: Kind) -> None:
        self._unsure.add(kind)

    def affected(self, kind: Kind, changes: Sequence[RecordChange]) -> Steps:
        plane = self._plane
        if kind is Kind.APPLICATION:
            yield from self._apps_with_same_name(changes)
        elif kind is Kind.PALETTE_APP:
            yield from self._counterparts(changes)
        elif kind in TARGET_KINDS:
            unsure = kind in self._unsure
            self._unsure.discard(kind)
            for item in plane.palette_index.ordered():
                yield _apps_of(plane, item) if self._refresh_targets(item, (kind,)) or unsure else ()

    def _counterparts(self, changes: Sequence[RecordChange]) -> Steps:
        plane = self._plane
        for old, new in changes:
            if new:
                self._refresh_targets(new, TARGET_KINDS)
            else:
                for kind in TARGET_KINDS:
                    self._targets.pop((old.id, kind), None)
            yield [app for item in (old, new) if item for app in _apps_of(plane, item)]
        was_complete, self._complete = self._complete, not plane.availability[Kind.PALETTE_APP].never_loaded_reason
        if self._complete and not was_complete:  # until now the join was an error
            yield from (_apps_of(plane, item) for item in plane.palette_index.ordered())

    def _apps_with_same_name(self, changes: Sequence[RecordChange]) -> Steps:
        """An annotation with a bare name holds only while one app has that name."""
        for old, new in changes:
            app = new or old
            if not (old and new) and self._plane.palette_index.find("annotation", app.name):
                others = [other for other in self._plane.app_index.find("name", app.name) if other.id != app.id]
                yield others if len(others) == 1 or len(changes) > 1 else ()

    def _refresh_targets(self, item: PaletteApp, kinds: Iterable[Kind]) -> bool:
        changed = False
        for kind in kinds:
            target = _served_target(self._plane, item, kind)
            changed |= self._targets.pop((item.id, kind), None) != target
            if target:
                self._targets[item.id, kind] = target
        return changed
