"""Finds the edits by which one setting came to differ between two environments."""

from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Assignment(NamedTuple, Generic[T]):
    """One value that a setting has had, and the edit that gave it."""

    value: Hashable  # None while the setting is absent
    order: tuple[int, ...]  # greater for a newer edit
    edit: T | None  # None for the value before the oldest known edit


class Divergence(NamedTuple, Generic[T]):
    earlier: list[T]
    later: list[T]
    is_certain: bool  # False if the answer may lie in history that was not read


def divergence(earlier: Sequence[Assignment[T]], later: Sequence[Assignment[T]], *, is_cut: bool) -> Divergence[T]:
    """List each side's edits since the newest value that both have had, as git lists the commits since a merge base.

    So an edit that the other side has since copied is left out. Where the sides have never had the same value, only
    the edit that gave each its present one counts. Give each side newest first, ending with an assignment by no edit.
    """
    positions = {each.value: position for position, each in reversed(list(enumerate(earlier)))}
    shared = [(positions[each.value], position) for position, each in enumerate(later) if each.value in positions]
    old, new = max(shared, key=lambda pair: min(earlier[pair[0]].order, later[pair[1]].order), default=(0, 0))
    is_only_absence = bool(old and new) and earlier[old].edit is None and earlier[old].value is None
    has_base = bool(shared) and not (is_only_absence and later[new].edit is None)
    if not has_base:
        old, new = 1, 1
    return Divergence(_edits(earlier[:old]), _edits(later[:new]), is_certain=has_base or not is_cut)


def _edits(assignments: Sequence[Assignment[T]]) -> list[T]:
    return [each.edit for each in assignments if each.edit is not None]
