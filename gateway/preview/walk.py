"""Follows changes downwards: from an app to the Applications and ApplicationSets that it renders, and on to theirs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gateway.errors import LimitExceeded
from gateway.joins.proposals import ProposalJoins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import Project
from gateway.preview.children import (
    MAX_APPS,
    Children,
    ProjectKey,
    children_of_apps,
    children_of_set,
    record_in_fleet,
    too_many_apps,
    would_see,
)
from gateway.preview.declarations import APPLICATION, Change, Declaration, Key
from gateway.preview.revisions import Revisions
from gateway.preview.sides import SideMaker

MAX_DEPTH = 10  # of the apps and sets below a root
_MAX_ROUNDS = 3 * MAX_DEPTH  # A change that turns up late can replace one that was already followed.

_Sides = tuple[Declaration | None, Declaration | None]


class Walked(NamedTuple):
    changes: list[Change]  # of the roots, and of all that they lead to
    projects: dict[ProjectKey, Project]  # those that the changed parents would declare
    reasons: list[str]  # why changes may be missing


async def declared_by(joins: ProposalJoins, roots: Sequence[App | AppSet]) -> Walked:
    """Walk one state: find all that the operator's own apps and sets would create, with each source at its head."""
    maker = SideMaker(joins, Revisions(), Revisions(), limits_trust=False)
    return await Walk(maker, joins_fleet=False).run([Change(None, Declaration(root)) for root in roots])


class Walk:
    """Goes in rounds. Each follows the changes that are new, and the walk ends when a round alters nothing.

    An app may be a root, since its files change, and later turn out to get another spec from its parent as well.
    What was found below it is then dropped, and it is followed again.
    """

    def __init__(self, maker: SideMaker, *, joins_fleet: bool = True) -> None:
        """With `joins_fleet`, a new declaration of an object that the fleet has is a change of that object."""
        self._maker, self._view, self._joins_fleet = maker, maker.joins.view, joins_fleet
        self._children: dict[_Sides, Children] = {}
        self._cycles: dict[tuple[Key, Key], str] = {}  # by owner and child
        self._in_fleet: dict[Key, Declaration | None] = {}

    async def run(self, roots: Sequence[Change]) -> Walked:
        """Follow the roots. Raises LimitExceeded if the changes are too many, or nested too deeply."""
        by_key = {change.key: change for change in roots}
        changes = by_key
        for _ in range(_MAX_ROUNDS):
            if len(changes) > MAX_APPS:
                raise too_many_apps()
            await self._follow([each for each in changes.values() if _sides(each) not in self._children])
            edits, reasons = self._edits(changes.values())
            last, changes = changes, by_key | edits
            if list(map(_sides, last.values())) == list(map(_sides, changes.values())):
                found = [self._children[_sides(change)] for change in changes.values()]
                reasons += (*self._cycles.values(), *(reason for each in found for reason in each.reasons))
                projects = {key: project for each in found for key, project in each.projects.items()}
                dropped = sorted({key for each in found for key in each.dropped_projects} - projects.keys())
                reasons += (
                    f"AppProject {name} is removed, and its apps are not listed for that" for _, name in dropped
                )
                return Walked(list(changes.values()), projects, list(dict.fromkeys(reasons)))
        raise LimitExceeded(f"the apps that declare each other do not settle within {_MAX_ROUNDS} rounds")

    async def _follow(self, changes: list[Change]) -> None:
        apps = [change for change in changes if change.key.kind == APPLICATION]
        self._children.update(zip(map(_sides, apps), await children_of_apps(self._maker, apps), strict=True))
        for change in changes:
            if change.key.kind != APPLICATION:
                self._children[_sides(change)] = await children_of_set(self._maker, change)

    def _edits(self, changes: Iterable[Change]) -> tuple[dict[Key, Change], list[str]]:
        """Gather the changes that these lead to, one for each app or set."""
        edits: dict[Key, Change] = {}
        reasons = []
        for owner in changes:
            for child in self._children[_sides(owner)].changes:
                if (edit := self._without_cycle(owner, child)) is None:
                    continue
                other = edits.get(edit.key)
                if other and other.after and edit.after and not other.after.is_same_as(edit.after):
                    reasons += [f"{edit.key} is declared twice, in different ways"] if self._sees(edit.after) else []
                edits[edit.key] = _joined(other, edit) if other else edit
        shown = {key: self._as_shown(edit) for key, edit in sorted(edits.items())}
        return {key: edit for key, edit in shown.items() if edit}, reasons

    def _without_cycle(self, owner: Change, child: Change) -> Change | None:
        """Return the child's change, or None if it declares its own owner. An app may well declare itself."""
        above = [each.key for each in owner.lineage()]
        if child.key == owner.key:
            return owner if owner.key in above[1:] else child
        if child.key in above:
            cycle = [*reversed(above[: above.index(child.key) + 1]), child.key]
            message = f"a cycle is not followed: {' declares '.join(map(str, cycle))}"
            self._cycles.setdefault((owner.key, child.key), message)
        if (owner.key, child.key) in self._cycles:
            return None
        if len(above) > MAX_DEPTH:
            raise LimitExceeded(f"{above[-1]} declares apps and sets more than {MAX_DEPTH} levels deep, the limit")
        return child

    def _as_shown(self, change: Change) -> Change | None:
        """Return the change as the caller may know it. Nothing is followed below what they may not see."""
        if change.before and not (change.in_use or self._sees(change.before)):
            change = replace(change, before=None) if change.after else change
        if change.before is None and self._joins_fleet and (in_fleet := self._declaration_in_fleet(change.key)):
            change = _taking_over(change, in_fleet)
        is_seen = change.in_use or any(self._sees(side) for side in _sides(change) if side)
        return change if is_seen else None

    def _declaration_in_fleet(self, key: Key) -> Declaration | None:
        if key not in self._in_fleet:
            record = record_in_fleet(self._view, key)
            self._in_fleet[key] = Declaration(record) if record else None
        return self._in_fleet[key]

    def _sees(self, declaration: Declaration) -> bool:
        return would_see(self._view, declaration)


def _sides(change: Change) -> _Sides:
    return change.before, change.after


def _taking_over(change: Change, in_fleet: Declaration) -> Change:
    """Return the change of an object that exists already. A set does not get an app that another set keeps."""
    owner, record = change.owner and change.owner.newest.record, in_fleet.record
    if isinstance(owner, AppSet) and isinstance(record, App) and record.app_set_name not in (None, owner.name):
        refusal = "an Application of this name belongs to another ApplicationSet"
        return replace(change, before=in_fleet, is_automatic=False, refusal=change.refusal or refusal)
    return replace(change, before=in_fleet)


def _joined(one: Change, other: Change) -> Change:
    """Join two changes of one object, as when it moves from one owner to another."""
    later = other if other.after else one if one.after else other
    earlier = later if later.before else one if one.before else other
    return replace(later, before=earlier.before, in_use=earlier.in_use)
